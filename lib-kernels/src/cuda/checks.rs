//! The words in which kernels leave what was wrong with their data.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::work::{Data, View, Work};
use crate::error::{Error, Result};
use crate::ir::dtype::DType;

/// A word, and what to say of it.
pub struct Check {
    found: View,
    verdict: Box<dyn Fn(i64) -> Result<()> + Send + Sync>,
}

/// Tells the host that a kernel set a word, where that alone is no error.
#[derive(Clone, Default)]
pub struct Signal(Arc<AtomicBool>);

impl Signal {
    pub fn verdict(&self) -> impl Fn(i64) -> Result<()> + Send + Sync + use<> {
        let is_raised = self.0.clone();
        move |found| {
            is_raised.fetch_or(found != 0, Ordering::Relaxed);
            Ok(())
        }
    }

    /// Whether it was raised since the last call.
    pub fn take(&self) -> bool {
        self.0.swap(false, Ordering::Relaxed)
    }
}

impl Work {
    /// A word that starts as zero, in which a kernel keeps the largest bad index, taken as unsigned.
    pub fn index_check(&mut self, axis: usize, len: usize) -> Result<View> {
        // On an empty axis even zero is out of range.
        self.check(move |index| {
            if index != 0 || len == 0 { Err(Error::index(index, axis, len)) } else { Ok(()) }
        })
    }

    /// A word that starts as zero, and is judged once the launches have run.
    pub fn check(
        &mut self,
        verdict: impl Fn(i64) -> Result<()> + Send + Sync + 'static,
    ) -> Result<View> {
        let found = self.hold(DType::I64, &[1])?;
        self.checks.push(Check { found: found.clone(), verdict: Box::new(verdict) });
        Ok(found)
    }

    /// Has the errors of the checks from this one on name an operation.
    pub fn name_checks(&mut self, first: usize, operation: impl Display) {
        for Check { found, verdict } in self.checks.split_off(first) {
            let name = operation.to_string();
            let verdict = Box::new(move |word| verdict(word).map_err(|error| error.during(&name)));
            self.checks.push(Check { found, verdict });
        }
    }

    /// Comes before the launches. A run that found nothing has left the words zero, and saves the next a launch.
    pub fn clear_checks(&self) -> Result<()> {
        if self.checks.is_empty() || self.are_checks_clear.replace(false) {
            return Ok(());
        }
        let zero = |Check { found, .. }: &Check| {
            (View { data: Data::Value(0), ..found.clone() }, found.clone())
        };
        let mut work = Work::new(self.gpu);
        work.copy_all(self.checks.iter().map(zero).collect())?;
        work.finish()
    }

    /// Waits for the launches, if any of them checks its data, to report a bad index or matrix.
    pub fn judge_checks(&self) -> Result<()> {
        if self.checks.is_empty() {
            return Ok(());
        }
        let mut found = vec![0_i64; self.checks.len()];
        let copies: Vec<_> = self
            .checks
            .iter()
            .zip(&mut found)
            .map(|(check, index)| (&check.found, std::ptr::from_mut(index).cast()))
            .collect();
        // SAFETY: each view is one `i64`.
        unsafe { self.gpu.read(&copies) }?;
        self.are_checks_clear.set(found.iter().all(|&word| word == 0));
        self.checks.iter().zip(found).try_for_each(|(check, word)| (check.verdict)(word))
    }
}

//! The list of all that a file uses and Luxel lacks, so that one error can give it.

use std::collections::BTreeMap;

use luxel_core::{Error, ErrorKind, Result};

use super::element::{OnnxType, type_name};

/// How often each thing occurs.
#[derive(Default)]
pub struct Unsupported(BTreeMap<String, usize>);

impl Unsupported {
    pub fn add(&mut self, what: String) {
        *self.0.entry(what).or_default() += 1;
    }

    /// The element type of a code. One that is not supported joins the list.
    pub fn element(&mut self, code: i64) -> Option<OnnxType> {
        let element = OnnxType::from_code(code);
        if element.is_none() {
            self.add(format!("the element type {}", type_name(code)));
        }
        element
    }

    pub fn check(self) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let mut message = String::from("the model uses what is not supported:");
        for (what, count) in self.0 {
            message += &format!("\n  {what}");
            if count > 1 {
                message += &format!(" ({count} times)");
            }
        }
        Err(Error::new(ErrorKind::Format, message))
    }
}

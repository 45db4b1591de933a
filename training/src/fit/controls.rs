//! What a program sets before a run, and which of it overrules a checkpoint.

use luxel_core::internal::{marks, with_frozen};
use luxel_core::{Result, Tensor, Tree, TreePath};

use crate::{Outcome, Trainer};

/// The rates, the schedule and the freezes. A checkpoint keeps those with which its run was started.
#[derive(Clone, Tree)]
pub struct Controls {
    optimiser: [Tensor; 4],
    frozen: Tensor,
}

impl<B: Tree + 'static, R: Outcome, P: Tree + Send + Sync + 'static, S: Tree + 'static>
    Trainer<B, R, P, S>
{
    pub(super) fn controls(&self) -> Controls {
        let mut frozen = Vec::new();
        self.params().visit(&TreePath::ROOT, &mut |path, _| frozen.push(path.is_frozen()));
        Controls { optimiser: self.optimiser().controls(), frozen: Tensor::from(frozen) }
    }

    /// Takes from the program's trainer each control that is not as the saved run's was at its start.
    /// The others stay as that run left them.
    pub(super) fn follow_changes(&mut self, program: &Self, saved_start: &Controls) -> Result<()> {
        let wanted = program.controls();
        let has_changed = std::array::from_fn(|i| wanted.optimiser[i] != saved_start.optimiser[i]);
        self.optimiser_mut().adopt_controls(program.optimiser(), has_changed);
        if wanted.frozen != saved_start.frozen {
            self.set_params(with_frozen(self.params(), &marks(program.params()).frozen))?;
        }
        Ok(())
    }
}

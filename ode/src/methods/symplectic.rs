//! A method that keeps a Hamiltonian system's energy from drifting.

use luxel_core::extend::ensure;
use luxel_core::{Result, Tensor};

use crate::{OdeStep, StepStart, Stepper};

/// The Störmer-Verlet or leapfrog method, of order 2, for fixed steps.
///
/// The state is a pair of positions and momenta, with equally many leaves. The positions' slope must
/// not depend on the positions, nor the momenta's on the momenta, as with an energy T(p) + V(q). The
/// method is then symplectic and reversible; otherwise it is only of order 1.
#[derive(Clone, Copy, Debug)]
#[doc(alias = "Leapfrog")]
pub struct Verlet;

impl Stepper for Verlet {
    fn step(&self, start: &StepStart) -> Result<OdeStep> {
        let leaves = start.state().len();
        ensure!(
            leaves.is_multiple_of(2),
            Structure,
            "Verlet: the state must be a pair (positions, momenta), but its number of tensors is {leaves}"
        );
        let advance = |x: &[Tensor], share: f64, slopes: &[Tensor]| -> Vec<_> {
            x.iter().zip(slopes).map(|(x, slope)| x + (share * start.size()) * slope).collect()
        };
        let (half, (q, p)) = (leaves / 2, start.state().split_at(leaves / 2));
        let p = advance(p, 0.5, &start.slope()[half..]);
        let q = advance(q, 1.0, &start.field(0.5, &[q, &p].concat())?[..half]);
        let p = advance(&p, 0.5, &start.field(1.0, &[&q[..], &p].concat())?[half..]);
        Ok(OdeStep::new([q, p].concat()))
    }

    fn is_partitioned(&self) -> bool {
        true
    }
}

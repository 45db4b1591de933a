//! An update outside any transform: one pass over each parameter, into its own memory.

use std::cell::Cell;
use std::sync::OnceLock;

use luxel_compile::{Compiled, compile};
use luxel_core::internal::{Formula, trace_formula};
use luxel_core::{Result, Tensor};

use super::layout::Layout;
use super::rule::Coefficients;
use super::{Counters, Optimiser};

type Inputs = (Optimiser, [Vec<Tensor>; 2]);

/// The update of one set of trained parameters, split into scalars and elementwise work.
pub struct InPlace {
    pub is_trained: Vec<bool>,
    /// From the optimiser, the parameters and the gradients to each parameter's coefficients.
    scalars: Compiled<Inputs, (Vec<Vec<Tensor>>, Counters)>,
    /// `None` where a rule is not elementwise.
    formulas: Vec<OnceLock<Option<Formula>>>,
}

impl InPlace {
    pub fn new(is_trained: Vec<bool>) -> Self {
        let (mask, formulas) = (is_trained.clone(), vec![OnceLock::new(); is_trained.len()]);
        // The compiler drops all of the update that the coefficients do not need.
        let scalars = compile(move |(optimiser, [ps, gradients]): &Inputs| {
            let mut optimiser = optimiser.clone();
            let coefficients = optimiser.advance(&mut ps.clone(), gradients, &mask)?;
            Ok((coefficients, optimiser.counters))
        });
        Self { is_trained, scalars, formulas }
    }

    /// The coefficients of the next update, and the counters after it.
    pub fn scalars(
        &self,
        optimiser: &Optimiser,
        ps: Vec<Tensor>,
        gradients: &[Tensor],
    ) -> Result<(Vec<Vec<Tensor>>, Counters)> {
        // The plan keeps its argument, which must not own the plan in turn.
        let optimiser = Optimiser { in_place: None, ..optimiser.clone() };
        self.scalars.call(&(optimiser, [ps, gradients.to_vec()]))
    }

    /// Updates one parameter and its state.
    pub fn apply(
        &self,
        layout: &Layout,
        leaf: usize,
        (p, slots): (&mut Tensor, &mut [Tensor]),
        g: &Tensor,
        coefficients: &[Tensor],
    ) -> Result<()> {
        let advance = |[p, g]: [&Tensor; 2], slots: &[Tensor], coefficients: &[Tensor]| {
            layout.advance(
                leaf,
                [p, g],
                slots,
                &Coefficients::Given { values: coefficients, taken: Cell::new(0) },
            )
        };
        let are_alike = slots.iter().all(|slot| slot.spec() == p.spec());
        let trace = || {
            let end = 1 + slots.len();
            let function = |x: &[Tensor]| advance([&x[0], &x[end]], &x[1..end], &x[end + 1..]);
            trace_formula(&p.spec().owned(), end + 1 + coefficients.len(), function).ok()
        };
        if are_alike && let Some(formula) = self.formulas[leaf].get_or_init(trace) {
            let spread: Vec<_> = coefficients.iter().map(|x| x.broadcast_to(p.shape())).collect();
            let others: Vec<_> = [g].into_iter().chain(&spread).collect();
            return Tensor::update_in_place(
                formula,
                &mut [p].into_iter().chain(slots).collect::<Vec<_>>(),
                &others,
            );
        }
        let new = advance([p, g], slots, coefficients)?;
        [p].into_iter().chain(slots).zip(new).for_each(|(old, new)| *old = new);
        Ok(())
    }
}

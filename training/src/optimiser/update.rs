//! One step of an optimiser.

use std::sync::Arc;

use luxel_core::internal::{TensorInternals, check_same_leaves, describe_leaf};
use luxel_core::{DType, Device, Result, Tensor, Tree, TreePath, ensure};

use super::Optimiser;
use super::clipping::{clipping, split_factor};
use super::in_place::{InPlace, Scalars};
use super::overflow::Watched;
use super::rule::{Clock, Coefficients};

type ForEachLeaf<'a> = &'a mut dyn FnMut(&mut dyn FnMut(&mut Tensor));

/// What an update in tensor operations gives beside the new values.
pub(super) struct Effects {
    /// Those that each parameter asked for.
    pub coefficients: Vec<Vec<Tensor>>,
    /// In the order of the slots.
    pub watched: Watched,
}

impl Optimiser {
    /// Takes one step. Frozen leaves, and those that are not floats, stay as they are.
    ///
    /// A chain of elementwise rules reads each parameter's state once to check the step, and then
    /// takes it in one pass. That reuses the memory, unless something else holds it, which keeps its
    /// values.
    ///
    /// # Errors
    ///
    /// If an option is impossible, if a rule gives a tensor of another shape or type, if the
    /// parameters, the gradients and the tree given to `setup` differ in a path, a shape or a type,
    /// or if finite gradients would overflow the optimiser's state. Nothing has changed then.
    ///
    /// An overflow is no error inside `compile` or `vmap`, where the values are not known, nor on a
    /// GPU, which an update never waits for. It makes those elements of the parameter NaN.
    pub fn update<P: Tree>(&mut self, ps: &mut P, gradients: &P) -> Result<()> {
        self.update_tree(ps, gradients, self.counters.steps.device() == Device::Cpu)
    }

    /// `update` for a caller that keeps the old values and checks the new parameters, in which an
    /// overflow shows as NaN.
    pub(crate) fn update_unguarded<P: Tree>(&mut self, ps: &mut P, gradients: &P) -> Result<()> {
        self.update_tree(ps, gradients, false)
    }

    fn update_tree<P: Tree>(&mut self, ps: &mut P, gradients: &P, is_guarded: bool) -> Result<()> {
        let (leaves, is_trained) = (ps.named_leaves(), self.trained(ps));
        self.update_leaves(
            leaves,
            gradients.named_leaves(),
            is_trained,
            is_guarded,
            &mut |change| {
                ps.visit_mut(&TreePath::ROOT, &mut |_, p| change(p));
            },
        )
    }

    fn update_leaves(
        &mut self,
        ps: Vec<(String, Tensor)>,
        gradients: Vec<(String, Tensor)>,
        is_trained: Vec<bool>,
        is_guarded: bool,
        for_each_parameter: ForEachLeaf,
    ) -> Result<()> {
        self.layout.validity.clone()?;
        check_same_leaves(("the parameters", &ps), ("the gradients", &gradients))?;
        self.check_fit(&ps)?;
        // Half precision is updated in `f32`, and then rounded.
        let widened = |((_, x), &is_trained): ((String, Tensor), &bool)| {
            if is_trained { x.widened() } else { x }
        };
        let [mut ps, gradients] = [ps, gradients]
            .map(|x| x.into_iter().zip(&is_trained).map(widened).collect::<Vec<_>>());
        if !ps.iter().chain(&gradients).chain(&self.leaves()).any(Tensor::is_traced) {
            return self.update_in_place(
                ps,
                &gradients,
                is_trained,
                is_guarded,
                for_each_parameter,
            );
        }
        let mut next = self.clone();
        let state = next.advance(&mut ps, &gradients, &is_trained)?.watched;
        if is_guarded && state.iter().map(|(_, x)| x).chain(&gradients).all(Tensor::has_values) {
            self.check_state(state, &gradients, &is_trained)?;
        }
        *self = next;
        let mut new = ps.into_iter();
        for_each_parameter(&mut |p| *p = new.next().expect("each leaf was listed").cast(p.dtype()));
        Ok(())
    }

    /// Whether an update changes each leaf.
    pub(crate) fn trained(&self, ps: &impl Tree) -> Vec<bool> {
        let (mut flags, mut own) =
            (Vec::new(), self.layout.parameters.iter().zip(&*self.choices.is_frozen));
        ps.visit(&TreePath::ROOT, &mut |path, _| {
            let is_open = own
                .next()
                .is_some_and(|(parameter, is_frozen)| !is_frozen && !parameter.stages.is_empty());
            flags.push(is_open && !path.is_frozen());
        });
        flags
    }

    pub(super) fn check_fit(&self, ps: &[(String, Tensor)]) -> Result<()> {
        let parameters = &self.layout.parameters;
        let expected = |(leaf, parameter): (usize, &super::layout::Parameter)| {
            let like = ps.get(leaf).map_or(&self.counters.steps, |(_, p)| p);
            (parameter.path.clone(), like.zeros_shaped(&parameter.shape))
        };
        let is_same = |((path, p), own): (&(String, Tensor), &super::layout::Parameter)| {
            *path == own.path && p.shape() == own.shape
        };
        if ps.len() != parameters.len() || !ps.iter().zip(parameters).all(is_same) {
            let own: Vec<_> = parameters.iter().enumerate().map(expected).collect();
            check_same_leaves(("the parameters", ps), ("the optimiser", &own))?;
        }
        let mut has_half = false;
        self.visit_numbers(&TreePath::ROOT, &mut |_, x| has_half |= x.dtype().is_half());
        ensure!(
            !has_half,
            DType,
            "an optimiser cannot work in half precision; cast only the parameters, and set it up for those"
        );
        for ((path, p), parameter) in ps.iter().zip(parameters) {
            let (path, device) = (|| describe_leaf(path), self.counters.steps.device());
            ensure!(
                p.device() == device,
                Device,
                "{} is on {} but the optimiser is on {device}",
                path(),
                p.device()
            );
            let mut dtypes = self.slots[parameter.slots.clone()]
                .iter()
                .filter(|x| x.shape() == p.shape() && x.dtype().is_float() && p.rank() > 0)
                .map(Tensor::dtype);
            let dtype = dtypes.next().unwrap_or(p.dtype().widened());
            ensure!(
                dtype == p.dtype().widened(),
                DType,
                "{} is {} in the parameters but {dtype} in the optimiser",
                path(),
                p.dtype()
            );
        }
        Ok(())
    }

    fn update_in_place(
        &mut self,
        ps: Vec<Tensor>,
        gradients: &[Tensor],
        is_trained: Vec<bool>,
        is_guarded: bool,
        for_each_parameter: ForEachLeaf,
    ) -> Result<()> {
        let fits =
            |plan: &Arc<InPlace>| plan.is_trained == is_trained && plan.is_guarded == is_guarded;
        let known = self.in_place.clone().filter(fits);
        let plan = known.unwrap_or_else(|| Arc::new(InPlace::new(is_trained, is_guarded)));
        let Scalars { coefficients, counters, witness } = plan.scalars(self, &ps, gradients)?;
        if let Some(witness) = witness
            && !witness.item()?.is_finite()
        {
            let state = self.next_state(&ps, gradients, &plan.is_trained)?;
            self.check_state(state, gradients, &plan.is_trained)?;
        }
        // Only its sole owner can write into a parameter.
        drop(ps);
        let (mut positions, mut outcome) = (0.., Ok(()));
        for_each_parameter(&mut |p| {
            let leaf = positions.next().expect("the range is endless");
            if plan.is_trained[leaf] && outcome.is_ok() {
                let slots = &mut self.slots[self.layout.parameters[leaf].slots.clone()];
                let dtype = p.dtype();
                *p = p.widened();
                outcome = plan.apply(
                    &self.layout,
                    leaf,
                    (p, slots),
                    &gradients[leaf],
                    &coefficients[leaf],
                );
                *p = p.cast(dtype);
            }
        });
        (self.counters, self.in_place) = (counters, Some(plan));
        outcome
    }

    /// The update in tensor operations.
    pub(super) fn advance(
        &mut self,
        ps: &mut [Tensor],
        gradients: &[Tensor],
        is_trained: &[bool],
    ) -> Result<Effects> {
        let clock = self.clock(gradients, is_trained)?;
        let mut effects = Effects { coefficients: vec![Vec::new(); ps.len()], watched: Vec::new() };
        for (leaf, p) in ps.iter_mut().enumerate().filter(|&(leaf, _)| is_trained[leaf]) {
            let source = Coefficients::Computed {
                clock: &clock,
                leaf,
                dtype: p.dtype(),
                log: Default::default(),
            };
            let slots = &mut self.slots[self.layout.parameters[leaf].slots.clone()];
            let step = self.layout.advance(leaf, [p, &gradients[leaf]], slots, &source)?;
            [p].into_iter().chain(slots).zip(step.new).for_each(|(old, new)| *old = new);
            effects.coefficients[leaf] = source.into_log();
            effects.watched.extend(step.watched);
        }
        let mut increments = Tensor::from(is_trained.to_vec())
            .cast(DType::I64)
            .moved(self.counters.steps.device())?;
        if let Some(is_due) = &clock.is_due {
            increments *= is_due.cast(DType::I64);
        }
        self.counters.updates += increments;
        self.counters.steps += 1.0;
        Ok(effects)
    }

    /// The updates made so far, as an `f64`, which has a fraction while gradients are accumulated.
    fn progress(&self, ahead: f64) -> Tensor {
        (self.counters.steps.cast(DType::F64) + ahead)
            / self.layout.recipe.accumulation.unwrap_or(1) as f64
    }

    pub(super) fn scheduled_rates(&self) -> Result<Tensor> {
        Ok(self.settings.rates.cast(DType::F64)
            * self.choices.schedule.at(&self.progress(0.0).floor())?)
    }

    fn clock(&self, gradients: &[Tensor], is_trained: &[bool]) -> Result<Clock> {
        let (layout, factors) = (&self.layout, self.settings.rate_factors.cast(DType::F64));
        let gathered = (0..gradients.len()).filter(|&leaf| is_trained[leaf]).map(|leaf| {
            layout.gathered(
                leaf,
                &gradients[leaf],
                &self.slots[layout.parameters[leaf].slots.clone()],
            )
        });
        Ok(Clock {
            rates: self.scheduled_rates()?.unstack(0).iter().map(|rate| rate * &factors).collect(),
            counts: self.counters.updates.cast(DType::F64) + 1.0,
            clipping: layout.recipe.max_norm.map(|limit| split_factor(&clipping(gathered, limit))),
            is_due: layout
                .recipe
                .accumulation
                .map(|_| self.progress(1.0).floor().greater(self.progress(0.0).floor())),
        })
    }
}

//! Chains of rules, and the options that concern a whole chain.

use std::fmt;
use std::sync::Arc;

use luxel_core::internal::marks;
use luxel_core::{Result, Tree, ensure};

use super::options::Domain;
use super::{Optimiser, Schedule, UpdateRule};

type Filter = dyn Fn(&str) -> bool + Send + Sync;

/// One rule of a chain.
#[derive(Clone)]
pub struct Stage {
    pub rule: Arc<dyn UpdateRule>,
    name: &'static str,
    filters: Vec<Arc<Filter>>,
}

impl Stage {
    pub fn applies_to(&self, path: &str) -> bool {
        self.filters.iter().all(|filter| filter(path))
    }

    /// The type's name, without its modules.
    pub fn name(&self) -> &'static str {
        let bare = self.name.split('<').next().unwrap_or(self.name);
        bare.rsplit("::").next().unwrap_or(bare)
    }
}

/// An optimiser before it has met any parameters. The methods of [`IntoRecipe`] build one.
#[derive(Clone)]
pub struct Recipe {
    pub(super) stages: Vec<Stage>,
    pub(super) schedule: Option<Schedule>,
    pub(super) max_norm: Option<f64>,
    pub(super) accumulation: Option<usize>,
    pub(super) averaging: Option<f64>,
    /// Whether an option of the whole was given to a part, which it cannot be limited to.
    is_misplaced: bool,
}

impl Recipe {
    fn options(&self) -> [bool; 4] {
        [
            self.schedule.is_some(),
            self.max_norm.is_some(),
            self.accumulation.is_some(),
            self.averaging.is_some(),
        ]
    }

    pub(super) fn check(&self) -> Result<()> {
        ensure!(
            !self.is_misplaced,
            Config,
            "schedule, clip_global_norm, accumulate and average concern all parameters; give each once, after every `only`"
        );
        for stage in &self.stages {
            stage.rule.check()?;
            let rate = stage.rule.learning_rate().unwrap_or_default();
            Domain::NotNegative
                .check("the learning rate", rate)
                .map_err(|error| error.during(stage.name()))?;
        }
        self.schedule.as_ref().map_or(Ok(()), Schedule::check)?;
        Domain::Positive.check("clip_global_norm: the limit", self.max_norm.unwrap_or(1.0))?;
        ensure!(self.accumulation != Some(0), Config, "accumulate: the count must be at least 1");
        Domain::Fraction.check("average: the decay", self.averaging.unwrap_or_default())
    }
}

/// Any [`UpdateRule`] or [`Recipe`], with the ways to combine them.
///
/// The options concern all parameters. In whatever order they are given, gradients are first accumulated, then clipped, then
/// passed along the chain, and the new parameters are averaged last.
///
/// ```
/// use luxel_core::{Params, Tensor};
/// use luxel_training::{Adam, IntoRecipe, Schedule, WeightDecay};
///
/// let recipe = Adam::new(1e-3)
///     .then(WeightDecay::decoupled(0.01).only(|path| path.ends_with("weight")))
///     .clip_global_norm(1.0)
///     .schedule(Schedule::cosine(900, 0.0).warm_up(100));
/// let optimiser = recipe.setup(&Params::new().with("weight", Tensor::from([1.0])));
/// assert_eq!(optimiser.learning_rate()?, 1e-5);
/// # Ok::<(), luxel_core::Error>(())
/// ```
pub trait IntoRecipe: Sized {
    /// This as a recipe, the one type that can hold any optimiser.
    fn into_recipe(self) -> Recipe;

    /// A chain in which `next` gets what this gives, in place of the gradient. Of the rules that take a
    /// parameter, only one may have a learning rate.
    #[doc(alias = "OptimiserChain")]
    fn then(self, next: impl IntoRecipe) -> Recipe {
        let (first, next) = (self.into_recipe(), next.into_recipe());
        Recipe {
            is_misplaced: first.is_misplaced
                || next.is_misplaced
                || first.options().iter().zip(next.options()).any(|(a, b)| *a && b),
            stages: [first.stages, next.stages].concat(),
            schedule: next.schedule.or(first.schedule),
            max_norm: next.max_norm.or(first.max_norm),
            accumulation: next.accumulation.or(first.accumulation),
            averaging: next.averaging.or(first.averaging),
        }
    }

    /// Limits the rules so far to the parameters whose paths pass a test. A parameter that no rule
    /// with a learning rate takes is not trained.
    fn only(self, test: impl Fn(&str) -> bool + Send + Sync + 'static) -> Recipe {
        let (mut recipe, test): (_, Arc<Filter>) = (self.into_recipe(), Arc::new(test));
        recipe.is_misplaced |= recipe.options().contains(&true);
        recipe.stages.iter_mut().for_each(|stage| stage.filters.push(test.clone()));
        recipe
    }

    /// Multiplies the learning rate by a schedule.
    fn schedule(self, schedule: Schedule) -> Recipe {
        Recipe { schedule: Some(schedule), ..self.into_recipe() }
    }

    /// Scales all gradients alike, so that their joint Euclidean norm is at most `limit`.
    fn clip_global_norm(self, limit: f64) -> Recipe {
        Recipe { max_norm: Some(limit), ..self.into_recipe() }
    }

    /// Updates only at every `count`-th step, with the mean of the gradients since the last time.
    /// Schedules count those updates.
    #[doc(alias = "AccumGrad")]
    fn accumulate(self, count: usize) -> Recipe {
        Recipe { accumulation: Some(count).filter(|&count| count != 1), ..self.into_recipe() }
    }

    /// Keeps a mean of the parameters after each update, for [`Optimiser::averaged`]. Each counts
    /// `decay` times as much as the next, so 1 gives the plain mean.
    #[doc(alias("EMA", "SWA", "Polyak"))]
    fn average(self, decay: f64) -> Recipe {
        Recipe { averaging: Some(decay), ..self.into_recipe() }
    }

    /// An optimiser for trees shaped like `ps`. An impossible option is an error of its updates.
    fn setup(self, ps: &impl Tree) -> Optimiser {
        Optimiser::new(self.into_recipe(), ps.named_leaves(), &marks(ps))
    }
}

impl IntoRecipe for Recipe {
    fn into_recipe(self) -> Self {
        self
    }
}

impl<R: UpdateRule> IntoRecipe for R {
    fn into_recipe(self) -> Recipe {
        let stage =
            Stage { rule: Arc::new(self), name: std::any::type_name::<R>(), filters: Vec::new() };
        Recipe {
            stages: vec![stage],
            schedule: None,
            max_norm: None,
            accumulation: None,
            averaging: None,
            is_misplaced: false,
        }
    }
}

impl fmt::Debug for Recipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recipe")
            .field("rules", &self.stages.iter().map(Stage::name).collect::<Vec<_>>())
            .field("schedule", &self.schedule)
            .field("max_norm", &self.max_norm)
            .field("accumulation", &self.accumulation)
            .field("averaging", &self.averaging)
            .finish()
    }
}

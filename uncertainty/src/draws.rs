//! What the sampler gives, and its summary.

use std::fmt;

use luxel_core::{DType, Result, Tensor, Tree, TreePath, concat};

use crate::diagnostics::Chains;

/// Vehtari and others' limits for trusting a run: on R-hat, and on the effective draws for each chain.
const MAX_R_HAT: f64 = 1.01;
const MIN_EFFECTIVE: f64 = 100.0;

/// The draws after warm-up. Each tensor's first axis is the chains, and but for `failures` its second is the draws.
#[derive(Clone, Debug, Tree)]
#[non_exhaustive]
pub struct Draws<X> {
    /// The parameters.
    pub values: X,
    /// What the log density gave for them.
    pub log_density: Tensor,
    /// Whether the draw's trajectory diverged, or met a failure. Draws are then missing from where that happens.
    pub is_divergent: Tensor,
    /// Whether the trajectory reached the limit on its depth.
    pub is_cut_short: Tensor,
    /// The trajectory's steps, each of which took one gradient, as `i64`.
    pub steps: Tensor,
    /// How often the density was not finite or a solve inside it failed, as `i64`.
    pub failures: Tensor,
    #[tree(skip)]
    pub(crate) names: Vec<String>,
}

impl Draws<Tensor> {
    pub(crate) fn with_values<X>(
        self,
        values: X,
        log_density: Tensor,
        names: Vec<String>,
    ) -> Draws<X> {
        let Self { is_divergent, is_cut_short, steps, failures, .. } = self;
        Draws { values, log_density, is_divergent, is_cut_short, steps, failures, names }
    }
}

fn count(flags: &Tensor) -> Result<usize> {
    Ok(flags.cast(DType::I64).sum(..).item()? as usize)
}

impl<X: Tree> Draws<X> {
    /// The [unknowns](luxel_solve::to_unknowns) of each draw, as `[chains, draws, unknowns]`.
    pub fn to_unknowns(&self) -> Tensor {
        let mut parts = Vec::new();
        self.values.visit(&TreePath::ROOT, &mut |path, leaf| {
            parts.extend(
                (leaf.dtype().is_float() && !path.is_frozen()).then(|| leaf.flatten_from(2)),
            );
        });
        concat(parts, 2)
    }

    /// Each unknown's estimates and diagnostics. It prints as a table, with a warning for each sign of trouble.
    ///
    /// # Errors
    ///
    /// If a chain has fewer than four draws.
    pub fn summary(&self) -> Result<Summary> {
        let marginal = |(chains, name): (Chains, &String)| {
            let [mean, deviation] = chains.moments();
            Marginal {
                name: name.clone(),
                mean,
                deviation,
                quantiles: chains.quantiles([0.05, 0.5, 0.95]),
                r_hat: chains.r_hat(),
                effective_size: chains.bulk_size(),
                tail_effective_size: chains.tail_size(),
            }
        };
        Ok(Summary {
            marginals: Chains::each(&self.to_unknowns())?
                .into_iter()
                .zip(&self.names)
                .map(marginal)
                .collect(),
            chains: self.failures.len(),
            divergences: count(&self.is_divergent)?,
            cut_short: count(&self.is_cut_short)?,
            failures: count(&self.failures)?,
        })
    }
}

/// The distribution of one unknown.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Marginal {
    /// Its path, with its index in the leaf.
    pub name: String,
    /// The mean of its draws.
    pub mean: f64,
    /// Their standard deviation.
    pub deviation: f64,
    /// The values below which 5%, 50% and 95% of them lie.
    pub quantiles: [f64; 3],
    /// As from [`r_hat`](crate::r_hat).
    pub r_hat: f64,
    /// As from [`effective_size`](crate::effective_size).
    pub effective_size: f64,
    /// As from [`tail_effective_size`](crate::tail_effective_size).
    pub tail_effective_size: f64,
}

/// A run of the sampler, in figures.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// One for each unknown.
    pub marginals: Vec<Marginal>,
    /// The number of chains.
    pub chains: usize,
    /// The draws that diverged.
    pub divergences: usize,
    /// The draws that reached the limit on depth.
    pub cut_short: usize,
    /// The points at which the density failed.
    pub failures: usize,
}

impl Summary {
    /// The reasons not to trust the draws, each with what to try.
    pub fn warnings(&self) -> Vec<String> {
        let least = MIN_EFFECTIVE * self.chains as f64;
        let failing = |passes: &dyn Fn(&Marginal) -> bool| {
            self.marginals.iter().filter(|row| !passes(row)).count()
        };
        let unmixed = failing(&|row| row.r_hat <= MAX_R_HAT);
        let scarce =
            failing(&|row| row.effective_size >= least && row.tail_effective_size >= least);
        let all = [
            (
                unmixed,
                ["unknown has", "unknowns have"],
                format!(
                    "an R-hat above {MAX_R_HAT}, so the chains disagree; warm up longer, look for several modes, or use units near their sizes"
                ),
            ),
            (
                scarce,
                ["unknown has", "unknowns have"],
                format!("fewer than {least} effective draws; draw more"),
            ),
            (
                self.divergences,
                ["draw", "draws"],
                "diverged; raise the target acceptance, or change the parameters".to_owned(),
            ),
            (
                self.failures,
                ["point was", "points were"],
                "rejected because the density failed there; set bounds, or check its solves"
                    .to_owned(),
            ),
            (self.cut_short, ["draw", "draws"], "reached the limit on depth; raise it".to_owned()),
        ];
        all.into_iter()
            .filter(|(count, ..)| *count > 0)
            .map(|(count, [one, many], text)| {
                format!("{count} {} {text}", if count == 1 { one } else { many })
            })
            .collect()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> =
            self.marginals.iter().map(|row| row.name.escape_debug().to_string()).collect();
        let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
        write!(f, "{:width$}", "")?;
        ["mean", "deviation", "5%", "50%", "95%"]
            .iter()
            .try_for_each(|title| write!(f, " {title:>11}"))?;
        writeln!(f, " {:>6} {:>9} {:>9}", "R-hat", "bulk ESS", "tail ESS")?;
        for (name, row) in names.iter().zip(&self.marginals) {
            write!(f, "{name:width$}")?;
            [row.mean, row.deviation]
                .iter()
                .chain(&row.quantiles)
                .try_for_each(|value| write!(f, " {value:>11.4e}"))?;
            writeln!(
                f,
                " {:>6.3} {:>9.0} {:>9.0}",
                row.r_hat, row.effective_size, row.tail_effective_size
            )?;
        }
        write!(f, "divergences: {}", self.divergences)?;
        self.warnings().iter().try_for_each(|warning| write!(f, "\nwarning: {warning}"))
    }
}

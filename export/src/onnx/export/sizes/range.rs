//! The lengths for which a file is known to be right.

use super::{Prober, Probes};

/// The first large size that is tried, and so the length of a table unless the user asks for another.
const LARGE: i64 = 1031;

/// A file that is right at this size is taken to be right at any larger one.
const UNLIMITED: i64 = 1 << 20;

/// A size is not tried if the constants of its trace would grow by more elements than these.
const MAX_GROWTH: f64 = 2e7;

/// The lengths of one variable. The run fails outside them.
#[derive(Clone, Copy, PartialEq)]
pub struct Range {
    pub least: i64,
    /// The largest that is traced.
    pub most: i64,
    /// Whether `most` comes from the user or from a failure of the function, so that no larger size is tried.
    pub is_final: bool,
    pub may_have_tables: bool,
}

impl Range {
    pub fn limit(self) -> Option<i64> {
        (self.is_final || self.most < UNLIMITED).then_some(self.most)
    }

    pub fn is_limited(self) -> bool {
        self.least > 1 || self.limit().is_some()
    }
}

impl Prober<'_> {
    /// The range for the first traces, within the user's bounds. A table of positions, for instance, may end it sooner.
    pub fn first_range(&self, variable: usize, least: i64, most: Option<i64>) -> Range {
        let example = self.example[variable];
        let wanted = most.unwrap_or(LARGE.max(2 * example + 1).max(least + LARGE - 1));
        let point = Vec::from_iter(self.example.iter().map(|&len| len.max(1)));
        let is_taken = |size| self.constant_elements(&point, variable, size).is_some();
        let found = if is_taken(wanted) { wanted } else { last_taken(example, wanted, is_taken) };
        Range {
            least,
            most: found,
            is_final: most.is_some() || found < wanted,
            may_have_tables: true,
        }
    }

    /// The range doubled for as long as the function takes it, and its traces stay small.
    pub fn extended_range(&self, variable: usize, probes: &Probes) -> Range {
        let (first, point) = (probes.ranges[variable], &probes.points[probes.points.len() - 1]);
        let mut range = Range { may_have_tables: false, ..first };
        let elements = |size| self.constant_elements(point, variable, size);
        let [Some(fixed), Some(half), Some(whole)] =
            [point[variable], range.most / 2, range.most].map(elements)
        else {
            return first;
        };
        let (mut earlier, mut growth) = (half - fixed, whole - fixed);
        while range.most < UNLIMITED
            && growth * (growth / earlier.max(1.0)).clamp(2.0, 8.0) <= MAX_GROWTH
        {
            let next = UNLIMITED.min(2 * range.most);
            let Some(count) = elements(next) else {
                let most = last_taken(range.most, next, |size| elements(size).is_some());
                return Range { most, is_final: true, ..range };
            };
            (range.most, earlier, growth) = (next, growth, count - fixed);
        }
        range
    }

    /// The elements of a trace's constants, unless the function fails at this size.
    fn constant_elements(&self, point: &[i64], variable: usize, size: i64) -> Option<f64> {
        let mut point = point.to_vec();
        point[variable] = size;
        let constants = self.try_trace(&point).ok()?.portable.tables.constants;
        Some(constants.iter().map(|x| x.spec().shape.iter().product::<usize>() as f64).sum())
    }
}

/// Bisects. The next size is tried first, since a function that is not dynamic at all may panic at each try.
fn last_taken(mut taken: i64, mut refused: i64, is_taken: impl Fn(i64) -> bool) -> i64 {
    let mut size = taken + 1;
    while size < refused {
        *(if is_taken(size) { &mut taken } else { &mut refused }) = size;
        size = taken.midpoint(refused).max(taken + 1);
    }
    taken
}

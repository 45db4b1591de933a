//! Attention as a composition of tensor operations, which is its definition under every transform.

use std::ops::Range;

use luxel_ad::{checkpoint, scan};
use luxel_core::internal::TensorInternals;
use luxel_core::{Device, Result, Rng, Tensor, concat, keep};

/// The most scores that a block of queries has, unless it would have too few queries for an efficient product.
const BLOCK_SCORES: usize = 1 << 20;
const MIN_BLOCK_QUERIES: usize = 16;

/// A causal loop over blocks is split into so many, each of which leaves out the keys after its last query.
const CAUSAL_STAGES: usize = 4;

/// Everything about the scores but the queries and the keys. The mask and the bias have all their axes.
#[derive(Clone)]
pub struct Scores {
    pub shape: Vec<usize>,
    pub device: Device,
    /// How many heads of queries share one of keys.
    pub group: usize,
    pub scale: f64,
    pub is_causal: bool,
    pub mask: Option<Tensor>,
    pub bias: Option<Tensor>,
}

type Dropout<'a> = Option<&'a (f64, Rng)>;

impl Scores {
    pub fn queries(&self) -> usize {
        self.shape[self.shape.len() - 2]
    }

    pub fn keys(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    /// Which keys each query sees, unless it sees all. `first` is the position of the first query, if that is not 0.
    pub fn visible(&self, first: Option<&Tensor>) -> Option<Tensor> {
        let causal = self.is_causal.then(|| {
            let [queries, keys] =
                [self.queries(), self.keys()].map(|len| Tensor::arange(len).on(self.device));
            keys.less_equal(
                first.into_iter().fold(queries, |queries, first| queries + first).unsqueeze(1),
            )
        });
        let unhidden = self.bias.as_ref().map(|bias| bias.not_equal(f64::NEG_INFINITY));
        self.mask.iter().cloned().chain(causal).chain(unhidden).reduce(|a, b| a & b)
    }

    /// The product of a matrix for each head of queries with that of its group. The group's rows are stacked, so the
    /// shared matrix is not copied.
    fn by_group(&self, own: &Tensor, shared: &Tensor) -> Tensor {
        if self.group == 1 {
            return own.matmul(shared);
        }
        let last = own.rank() - 1;
        let stacked =
            [&shared.shape()[..last - 1], &[self.group * own.shape()[last - 1], own.shape()[last]]];
        own.reshape(stacked.concat())
            .matmul(shared)
            .reshape([&own.shape()[..last], &shared.shape()[last..]].concat())
    }

    /// The weights, and whether each query sees any key. The weights of one that sees none mean nothing.
    pub fn weights(
        &self,
        q: &Tensor,
        k: &Tensor,
        first: Option<&Tensor>,
        dropout: Dropout,
    ) -> Result<(Tensor, Option<Tensor>)> {
        let last = q.rank() - 1;
        let products = self.by_group(&(self.scale * q), &k.transpose());
        let mut scores = self.bias.iter().fold(products, |scores, bias| scores + bias.widened());
        let mut sees_any = None;
        if let Some(visible) = self.visible(first) {
            // A row of nothing but −∞ would give NaN, in the derivatives too.
            let any = visible.broadcast_to(scores.shape()).any(keep(last));
            scores = visible
                .select(scores, any.select(q.zeros_shaped([]).full_like(f64::NEG_INFINITY), 0.0));
            sees_any = Some(any);
        }
        let drop = |weights, (rate, rng): &(f64, Rng)| {
            crate::functional::dropout(&weights, *rate, &mut rng.clone())
        };
        Ok((dropout.into_iter().try_fold(scores.softmax(last), drop)?, sees_any))
    }

    pub fn attend(
        &self,
        [q, k, v]: [&Tensor; 3],
        first: Option<&Tensor>,
        dropout: Dropout,
    ) -> Result<Tensor> {
        let (weights, sees_any) = self.weights(q, k, first, dropout)?;
        Ok(sees_any.iter().fold(self.by_group(&weights, v), |y, sees_any| sees_any.select(y, 0.0)))
    }

    /// Takes a few queries at a time, and has a gradient compute their scores again.
    pub fn attend_in_blocks(&self, operands: [&Tensor; 3]) -> Result<Tensor> {
        let (queries, axis) = (self.queries(), self.shape.len() - 2);
        let each_query = self.shape.iter().product::<usize>() / queries;
        let len = (BLOCK_SCORES / each_query.max(1)).max(MIN_BLOCK_QUERIES).min(queries);
        let (blocks, stages) = (queries / len, if self.is_causal { CAUSAL_STAGES } else { 1 });
        let bound = |stage: usize| blocks * stage / stages * len;
        let whole = (0..stages).map(|stage| (bound(stage)..bound(stage + 1), len));
        let runs = whole
            .chain([(blocks * len..queries, queries % len)])
            .filter(|(run, _)| !run.is_empty());
        Ok(concat(
            runs.map(|(run, len)| self.attend_run(operands, run, len))
                .collect::<Result<Vec<_>>>()?,
            axis,
        ))
    }

    /// One loop over blocks of `len` queries.
    fn attend_run(&self, [q, k, v]: [&Tensor; 3], run: Range<usize>, len: usize) -> Result<Tensor> {
        let axis = self.shape.len() - 2;
        let keys = if self.is_causal { self.keys().min(run.end) } else { self.keys() };
        let [k, v] = [k, v].map(|x| x.slice(axis, ..keys));
        let block = |first: &Tensor| {
            let part = |x: &Tensor| {
                let x = x.slice(axis + 1, ..keys.min(x.shape()[axis + 1]));
                if x.shape()[axis] == 1 { Ok(x) } else { x.dynamic_slice(axis, first, len) }
            };
            let (mask, bias) = (
                self.mask.as_ref().map(part).transpose()?,
                self.bias.as_ref().map(part).transpose()?,
            );
            let own =
                Self { shape: [&self.shape[..axis], &[len, keys]].concat(), mask, bias, ..*self };
            own.attend([&q.dynamic_slice(axis, first, len)?, &k, &v], Some(first), None)
        };
        let starts =
            Tensor::from(Vec::from_iter(run.clone().step_by(len).map(|start| start as i64)))
                .on(self.device);
        let ((), stacked) = scan(|(), first| Ok(((), checkpoint(block, first)?)), &(), &starts)?;
        let shape = [&self.shape[..axis], &[run.len(), v.shape()[axis + 1]]].concat();
        Ok(stacked.move_axis(0, axis).reshape(shape))
    }
}

//! Traces a body into a [`Scan`], and applies that as one operation.

use std::sync::{Arc, OnceLock};

use luxel_compile::compile;
use luxel_core::internal::{
    Call, Feed, Recording, Rule, Scan, Scope, ScopeKind, Spec, Subgraph, TensorInternals, Trips,
    Yield,
};
use luxel_core::{Result, Tensor};

use super::batch;

pub struct ScanBuilder {
    pub scope: Scope,
    feeds: Vec<Feed>,
    arguments: Vec<Tensor>,
    inputs: Vec<Tensor>,
    yields: Vec<Yield>,
    outputs: Vec<Tensor>,
}

/// An input of the body, and its position.
#[derive(Clone)]
pub struct Input {
    pub position: usize,
    pub value: Tensor,
}

pub fn values(inputs: &[Input]) -> Vec<Tensor> {
    inputs.iter().map(|input| input.value.clone()).collect()
}

impl ScanBuilder {
    pub fn new() -> Self {
        Self::with_scope(Scope::open(ScopeKind::Trace))
    }

    pub fn with_scope(scope: Scope) -> Self {
        let (feeds, arguments, inputs, yields, outputs) = Default::default();
        Self { scope, feeds, arguments, inputs, yields, outputs }
    }

    pub fn input(&mut self, feed: Feed, argument: &Tensor) -> Input {
        let mut spec = argument.spec().owned();
        if feed == Feed::Stepped {
            spec.shape.remove(0);
        }
        self.adopt(feed, argument, self.scope.placeholder(spec))
    }

    /// Makes an input of a placeholder that the scope has given out already.
    pub fn adopt(&mut self, feed: Feed, argument: &Tensor, value: Tensor) -> Input {
        self.feeds.push(feed);
        self.arguments.push(argument.clone());
        self.inputs.push(value.clone());
        Input { position: self.inputs.len() - 1, value }
    }

    /// Gives the result's position.
    pub fn output(&mut self, kind: Yield, value: Tensor) -> usize {
        self.yields.push(kind);
        self.outputs.push(value);
        self.outputs.len() - 1
    }

    pub fn next(&mut self, carry: &Input, value: Tensor) -> usize {
        self.output(Yield::Carry(carry.position), value)
    }

    /// The loop and its arguments, which end with what the body captured.
    pub fn build(self, trips: Trips, is_over_members: bool) -> Result<(Scan, Vec<Tensor>)> {
        let Self { scope, mut feeds, mut arguments, inputs, yields, outputs } = self;
        let (body, captures) = Subgraph::lift(&Recording::close_checked(scope, inputs, outputs)?)?;
        arguments.extend(captures);
        feeds.resize(arguments.len(), Feed::Invariant);
        Ok((Scan { trips, is_over_members, feeds, yields, body: Arc::new(body) }, arguments))
    }

    /// Applies it as a loop with the same steps as another.
    pub fn apply_like(self, other: &Scan) -> Result<Vec<Tensor>> {
        let (scan, arguments) = self.build(other.trips, other.is_over_members)?;
        apply_scan(&Arc::new(scan), &arguments)
    }
}

/// Records the loop. On values, it compiles and runs it.
pub fn apply_scan(scan: &Arc<Scan>, arguments: &[Tensor]) -> Result<Vec<Tensor>> {
    if scan.yields.is_empty() {
        return Ok(Vec::new());
    } else if let ([], Trips::Fixed(steps)) = (arguments, scan.trips) {
        return without_arguments(scan, steps);
    }
    let (own, compiled) = (scan.clone(), OnceLock::new());
    let body = move |x: &[Tensor]| {
        // The compiler asks for this where it cannot put the members along the lanes.
        if own.is_over_members && x.iter().any(Tensor::is_traced) {
            return batch::members_as_batch(&own, x);
        }
        let scan = own.clone();
        compiled
            .get_or_init(|| compile(move |x: &Vec<Tensor>| apply_scan(&scan, x)))
            .call(&x.to_vec())
    };
    let call =
        Call::new(scan.name(), Arc::new(body), Rule::Scan(scan.clone()), scan.result_specs());
    Arc::new(call).apply(&arguments.iter().collect::<Vec<_>>())
}

/// Every step gives the same constants. No trace could record such a loop, since it has no input to follow.
fn without_arguments(scan: &Scan, steps: usize) -> Result<Vec<Tensor>> {
    let specs = scan.result_specs();
    if steps == 0 {
        return Ok(specs.iter().map(Tensor::like).collect());
    }
    let result = |((y, &kind), spec): ((Tensor, &Yield), &Spec)| match kind {
        Yield::Summed => y * steps as f64,
        Yield::Stacked | Yield::Carry(_) => y.broadcast_to(&spec.shape),
    };
    Ok(scan.body.run(&[])?.into_iter().zip(&scan.yields).zip(&specs).map(result).collect())
}

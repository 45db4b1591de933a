//! Loops and branches that are traced once, and that every transform sees as one operation.

pub mod batch;
mod body;
pub mod builder;
mod checkpoints;
pub mod constants;
pub mod derivative;
mod groups;

use body::{Body, check_alike};
pub use checkpoints::Checkpoints;
use luxel_core::internal::{Feed, Limits, TensorInternals, Trips, Yield, batch_len, counted};
use luxel_core::{DType, Result, Tensor, Tree, ensure};

/// Options for [`scan_with`] and [`while_loop_with`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct LoopOptions {
    steps: Option<usize>,
    is_reversed: bool,
    checkpoints: Checkpoints,
    limits: Limits,
}

impl LoopOptions {
    /// Forwards, with no checkpoints and the default limits.
    pub fn new() -> Self {
        let limits =
            Limits { steps: 1_000_000, taken: 0, tape_bytes: (1_usize << 30).saturating_mul(4) };
        Self { steps: None, is_reversed: false, checkpoints: Checkpoints::Off, limits }
    }

    /// Sets the number of a scan's steps, which it needs if its inputs hold no tensor.
    pub fn steps(self, steps: usize) -> Self {
        Self { steps: Some(steps), ..self }
    }

    /// Makes a scan go from its last input to its first. Its outputs keep the inputs' order.
    pub fn reversed(self) -> Self {
        Self { is_reversed: true, ..self }
    }

    /// Trades time for memory in reverse mode.
    pub fn checkpoints(self, checkpoints: Checkpoints) -> Self {
        Self { checkpoints, ..self }
    }

    /// Sets the most steps that a `while_loop` may take. The default is 1,000,000.
    pub fn max_steps(self, steps: usize) -> Self {
        Self { limits: Limits { steps, ..self.limits }, ..self }
    }

    /// Sets the most that a `while_loop` may keep for reverse mode. The default is 4 GiB.
    pub fn max_tape_bytes(self, tape_bytes: usize) -> Self {
        Self { limits: Limits { tape_bytes, ..self.limits }, ..self }
    }
}

impl Default for LoopOptions {
    fn default() -> Self {
        Self::new()
    }
}

/// Passes a carry through `step`, once for each index of the first axis of the leaves of `inputs`.
/// Gives the last carry, and the steps' outputs stacked along a first axis.
///
/// `step` is traced once, on tensors without values, so the time to compile does not grow with the
/// steps. It may capture any tensor, and call [bound layers](luxel_core::Bound), whose states advance at
/// each step. A generator belongs in the carry.
///
/// ```
/// # use luxel_core::Tensor;
/// let step = |total: &Tensor, x: &Tensor| Ok((total + x, total * x));
/// let (total, products) = luxel_ad::scan(step, &Tensor::from(0.0), &Tensor::from([1.0, 2.0, 3.0]))?;
/// assert_eq!((total.item()?, products), (6.0, Tensor::from([0.0, 2.0, 9.0])));
/// # Ok::<(), luxel_core::Error>(())
/// ```
///
/// # Errors
///
/// Those of `step`, a carry that changes its structure, a shape or a type, and inputs whose first axes
/// differ.
#[doc(alias = "fold", alias = "accumulate")]
pub fn scan<C: Tree, X: Tree, Y: Tree>(
    step: impl Fn(&C, &X) -> Result<(C, Y)>,
    first: &C,
    inputs: &X,
) -> Result<(C, Y)> {
    scan_with(step, first, inputs, LoopOptions::new())
}

/// [`scan`] with no inputs, for a count of steps.
///
/// ```
/// # use luxel_core::Tensor;
/// let (x, ()) = luxel_ad::scan_steps(|x| Ok((2.0 * x, ())), &Tensor::from(1.0), 10)?;
/// assert_eq!(x.item()?, 1024.0);
/// # Ok::<(), luxel_core::Error>(())
/// ```
///
/// # Errors
///
/// Those of [`scan`].
#[doc(alias = "fori_loop")]
pub fn scan_steps<C: Tree, Y: Tree>(
    step: impl Fn(&C) -> Result<(C, Y)>,
    first: &C,
    steps: usize,
) -> Result<(C, Y)> {
    scan_with(|carry, ()| step(carry), first, &(), LoopOptions::new().steps(steps))
}

/// [`scan`], reversed, with checkpoints or for a count of steps.
///
/// # Errors
///
/// Those of [`scan`], and a count that differs from the inputs' length.
pub fn scan_with<C: Tree, X: Tree, Y: Tree>(
    step: impl Fn(&C, &X) -> Result<(C, Y)>,
    first: &C,
    inputs: &X,
    options: LoopOptions,
) -> Result<(C, Y)> {
    let steps = step_count(inputs, options.steps)?;
    let mut body = Body::certain("scan", options.is_reversed);
    let (carry, carries) = body.carry(first);
    let x = inputs.map_leaves(|leaf| body.builder.input(Feed::Stepped, leaf).value);
    let (next, y) = step(&carry, &x).map_err(|error| body.explain(error))?;
    check_alike("scan", [("the first carry", first), ("the next one", &next)])?;
    body.next(&carries, &next);
    y.leaves().into_iter().for_each(|leaf| _ = body.builder.output(Yield::Stacked, leaf));
    let mut last = body.finish(Trips::Fixed(steps), options.checkpoints)?;
    let stacks = last.split_off(carries.len());
    Ok((next.with_leaves(last), y.with_leaves(stacks)))
}

fn step_count(inputs: &impl Tree, given: Option<usize>) -> Result<usize> {
    if inputs.leaves().is_empty() {
        ensure!(
            given.is_some(),
            Config,
            "scan: the inputs hold no tensor, so give the number of steps, as to scan_steps"
        );
        return Ok(given.unwrap_or_default());
    }
    let len = batch_len(inputs).map_err(|error| error.during("scan"))?;
    let steps = given.unwrap_or(len);
    ensure!(
        steps == len,
        Shape,
        "scan: the inputs have {}, but the options say {steps}",
        counted(len, "step")
    );
    Ok(len)
}

/// Applies `step` to a carry for as long as `condition` holds, and gives the last carry.
///
/// The condition is one `bool`. Both functions are traced, as in [`scan`]. Reverse mode needs no bound
/// on the steps, and under [`vmap`](crate::vmap) each member takes its own number of them.
///
/// ```
/// use luxel_ad::{grad, while_loop};
/// use luxel_core::Tensor;
///
/// let root = |a: &Tensor| {
///     while_loop(|x| Ok((x * x - a).abs().greater(1e-12)), |x| Ok(0.5 * (x + a / x)), a)
/// };
/// assert!((grad(root, &Tensor::from(4.0))?.item()? - 0.25).abs() < 1e-12);
/// # Ok::<(), luxel_core::Error>(())
/// ```
///
/// # Errors
///
/// Those of the functions, a carry that changes its structure, a shape or a type, and a loop that
/// reaches one of the limits in [`LoopOptions`].
pub fn while_loop<C: Tree>(
    condition: impl Fn(&C) -> Result<Tensor>,
    step: impl Fn(&C) -> Result<C>,
    first: &C,
) -> Result<C> {
    while_loop_with(condition, step, first, LoopOptions::new())
}

/// [`while_loop`], with checkpoints or other limits.
///
/// # Errors
///
/// Those of [`while_loop`], and an option that only a scan takes.
pub fn while_loop_with<C: Tree>(
    condition: impl Fn(&C) -> Result<Tensor>,
    step: impl Fn(&C) -> Result<C>,
    first: &C,
    options: LoopOptions,
) -> Result<C> {
    const NAME: &str = "while_loop";
    ensure!(
        options.steps.is_none() && !options.is_reversed,
        Config,
        "{NAME}: `steps` and `reversed` are options of a scan; `max_steps` sets the limit"
    );
    let starts = one_bool(NAME, &condition(first)?)?;
    let mut body = Body::conditional(NAME);
    let ((_, carry), carries) = body.carry(&(starts, first.clone()));
    let next = step(&carry).map_err(|error| body.explain(error))?;
    check_alike(NAME, [("the first carry", first), ("the next one", &next)])?;
    let goes_on = one_bool(NAME, &condition(&next).map_err(|error| body.explain(error))?)?;
    body.next(&carries, &(goes_on, next.clone()));
    let last = body.finish(Trips::While(options.limits), options.checkpoints)?;
    Ok(next.with_leaves(last.into_iter().skip(1)))
}

fn one_bool(name: &str, condition: &Tensor) -> Result<Tensor> {
    let spec = condition.spec();
    ensure!(
        spec.dtype == DType::Bool,
        DType,
        "{name}: the condition must be bool, got {spec}; compare it with something"
    );
    ensure!(
        condition.len() == 1,
        Shape,
        "{name}: the condition must have one element, got {spec}; reduce it with any or all, or use vmap for a decision by each member"
    );
    Ok(condition.reshape([]))
}

/// The result of `if_true` where `condition`, which is one `bool`, holds, and otherwise of `if_false`.
///
/// Unlike with `select`, the other branch does not run. It cannot fail, and puts no NaN into a derivative.
/// That holds under [`vmap`](crate::vmap) too, where each member takes its own branch. If the condition
/// has a value, only the chosen function is called. Otherwise both are traced.
///
/// ```
/// use luxel_ad::{cond, grad, vmap};
/// use luxel_core::Tensor;
///
/// let f = |x: &Tensor| cond(&x.greater(0.0), || Ok(x.sqrt()), || Ok(-x));
/// let slopes = vmap(|x| grad(f, x), &Tensor::from([4.0, -4.0]))?;
/// assert_eq!(slopes, Tensor::from([0.25, -1.0]));
/// # Ok::<(), luxel_core::Error>(())
/// ```
///
/// # Errors
///
/// Those of the functions, and traced branches whose results differ in structure, a shape or a type.
#[doc(alias = "if")]
pub fn cond<Y: Tree>(
    condition: &Tensor,
    if_true: impl FnOnce() -> Result<Y>,
    if_false: impl FnOnce() -> Result<Y>,
) -> Result<Y> {
    let holds = one_bool("cond", condition)?;
    if holds.has_values() && !holds.is_traced() {
        return if holds.item()? != 0.0 { if_true() } else { if_false() };
    }
    let first = branch(&holds, if_true, None)?;
    branch(&!&holds, if_false, Some(&first))
}

/// A branch is a loop of at most one step, which replaces what the other branch gave.
fn branch<Y: Tree>(
    is_taken: &Tensor,
    f: impl FnOnce() -> Result<Y>,
    otherwise: Option<&Y>,
) -> Result<Y> {
    let mut body = Body::conditional("cond");
    let (_, condition) = body.carry(is_taken);
    body.next(&condition, &is_taken.zeros_like());
    let y = f().map_err(|error| body.explain(error))?;
    let first = otherwise.cloned().unwrap_or_else(|| y.map_leaves(Tensor::zeros_like));
    check_alike("cond", [("the true branch", &first), ("the false branch", &y)])?;
    let (_, carries) = body.carry(&first);
    body.next(&carries, &y);
    Ok(y.with_leaves(body.finish(Trips::AtMostOnce, Checkpoints::Off)?.into_iter().skip(1)))
}

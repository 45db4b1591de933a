//! The built-in cells over whole sequences.

use luxel_ad::{LoopOptions, scan_with};
use luxel_core::internal::{TensorInternals, named};
use luxel_core::{DType, Mode, Params, Result, Rng, State, Tensor, Tree, concat, ensure, stack};

use super::{Carry, Cell};
use crate::dropout::{drawing, random_state};
use crate::functional::{check_rate, dropout_factors};
use crate::leaf::{Declared, Leaf, expect_features, leaf_layers};
use crate::long::if_long;

/// A [`Cell`] over sequences, stacked and in both directions if asked: PyTorch's `RNN`, `LSTM` and
/// `GRU`. Each layer's inputs are projected once, for all steps.
///
/// - Input `[batch, steps, in]`; output `[batch, steps, directions · hidden]`, forward first, or only
///   each direction's final h. [`with_carry`](Self::with_carry) also takes a carry and a mask.
/// - Parameters: the cell's, ending in `_l0`, `_l0_reverse`, `_l1` and so on.
/// - State: a random `key`, if there is dropout.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = Recurrent::new(Cell::lstm(3, 8)).layers(2).bidirectional();
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::ones([5, 10, 3], F32), &ps, &st)?;
/// assert_eq!(y.shape(), [5, 10, 16]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias("RNN", "LSTM", "GRU"))]
pub struct Recurrent {
    cell: Cell,
    layers: usize,
    directions: usize,
    dropout: f64,
    is_final_only: bool,
}

/// What [`RecurrentWithCarry`] takes.
#[derive(Clone, Debug, Tree)]
pub struct Sequence {
    x: Tensor,
    carry: Option<Carry>,
    mask: Option<Tensor>,
}

impl Sequence {
    /// Sequences `[batch, steps, in]`.
    pub fn new(x: &Tensor) -> Self {
        Self { x: x.clone(), carry: None, mask: None }
    }

    /// Sets the first carry, of `[layers · directions, batch, hidden]`.
    #[must_use]
    pub fn carry(self, carry: Carry) -> Self {
        Self { carry: Some(carry), ..self }
    }

    /// Sets a mask `[batch, steps]`. A step that is false leaves the carry alone and gives zeros.
    #[must_use]
    pub fn mask(self, mask: &Tensor) -> Self {
        Self { mask: Some(mask.clone()), ..self }
    }
}

const DIRECTIONS: [&str; 2] = ["", "_reverse"];

impl Recurrent {
    /// One layer of this cell, forwards.
    pub fn new(cell: Cell) -> Self {
        Self { cell, layers: 1, directions: 1, dropout: 0.0, is_final_only: false }
    }

    /// Stacks this many layers, each on the output of the one before.
    #[must_use]
    pub fn layers(self, layers: usize) -> Self {
        Self { layers, ..self }
    }

    /// Also runs each layer backwards, with parameters of its own.
    #[must_use]
    pub fn bidirectional(self) -> Self {
        Self { directions: 2, ..self }
    }

    /// Sets the rate of dropout between layers.
    #[must_use]
    pub fn dropout(self, rate: f64) -> Self {
        Self { dropout: rate, ..self }
    }

    /// Gives only the last layer's final h, `[batch, directions · hidden]`.
    #[must_use]
    pub fn final_only(self) -> Self {
        Self { is_final_only: true, ..self }
    }

    /// The same layer, with the same parameters, on a [`Sequence`].
    pub fn with_carry(self) -> RecurrentWithCarry {
        RecurrentWithCarry(self)
    }

    fn check(&self, Sequence { x, carry, mask }: &Sequence) -> Result<()> {
        ensure!(self.layers > 0, Config, "there must be at least one layer");
        check_rate(self.dropout)?;
        ensure!(
            x.rank() == 3,
            Shape,
            "expected an input of shape [batch, steps, {}], got {:?}",
            self.cell.inputs,
            x.shape()
        );
        expect_features(x, &[self.cell.inputs])?;
        if let Some(mask) = mask {
            let fits = mask.shape() == &x.shape()[..2] && mask.dtype() == DType::Bool;
            ensure!(
                fits,
                Shape,
                "expected a mask of bool {:?}, got {}",
                &x.shape()[..2],
                mask.spec()
            );
        }
        let shape = [self.layers * self.directions, x.shape()[0], self.cell.hidden];
        for part in carry.leaves() {
            ensure!(
                part.shape() == shape,
                Shape,
                "expected a carry of shape {shape:?}, got {:?}",
                part.shape()
            );
        }
        Ok(())
    }

    /// One direction of one layer, on `[steps, batch, in]`. The mask is `[steps, batch, 1]`.
    fn sweep(
        &self,
        x: &Tensor,
        mask: &Option<Tensor>,
        mut carry: Carry,
        ps: &Params,
        suffix: &str,
    ) -> Result<(Tensor, Carry)> {
        let (steps, is_reversed) = (x.shape()[0], suffix.ends_with(DIRECTIONS[1]));
        let inputs = (self.cell.project(x, ps, "ih", suffix)?, mask.clone());
        let step = |carry: &Carry, (u, mask): &(Tensor, Option<Tensor>)| {
            let next = self.cell.step(u, carry, ps, suffix)?;
            let Some(mask) = mask else { return Ok((next.clone(), next.hidden)) };
            let output = mask.select(&next.hidden, 0.0);
            Ok((next.zip_leaves(carry, |new, old| mask.select(new, old))?, output))
        };
        let options = if is_reversed { LoopOptions::new().reversed() } else { LoopOptions::new() };
        if let Some((last, outputs)) = if_long(steps, || scan_with(step, &carry, &inputs, options))
        {
            return Ok((outputs, last));
        } else if steps == 0 {
            return Ok((x.zeros_shaped([0, x.shape()[1], self.cell.hidden]), carry));
        }
        let (inputs, mut outputs) = (inputs.unstack_trees()?, vec![carry.hidden.clone(); steps]);
        for done in 0..steps {
            let index = if is_reversed { steps - 1 - done } else { done };
            (carry, outputs[index]) = step(&carry, &inputs[index])?;
        }
        Ok((stack(outputs, 0), carry))
    }

    fn run(&self, sequence: &Sequence, ps: &Params, st: &mut State) -> Result<(Tensor, Carry)> {
        self.check(sequence)?;
        let Sequence { x: input, carry: given, mask } = sequence;
        let by_step = mask.as_ref().map(|mask| mask.unsqueeze(2).swap_axes(0, 1));
        // Whatever the padding holds, even NaN, must not reach a derivative.
        let mut x = mask
            .iter()
            .fold(input.clone(), |x, mask| mask.unsqueeze(2).select(x, 0.0))
            .swap_axes(0, 1);
        let mut carries = Vec::new();
        for layer in 0..self.layers {
            if layer > 0 && self.dropout > 0.0 && st.mode() == Mode::Train {
                x = &x * drawing(st, &x, |rng| dropout_factors(rng, x.shape(), self.dropout))?;
            }
            let mut outputs = Vec::new();
            for direction in &DIRECTIONS[..self.directions] {
                let (suffix, first) = (
                    format!("_l{layer}{direction}"),
                    given.map_leaves(|part| part.at(0, carries.len())),
                );
                let start = self.cell.start(first.as_ref(), input, ps, &suffix)?;
                let (y, carry) =
                    named(self.sweep(&x, &by_step, start.clone(), ps, &suffix)?, || {
                        let is_reversed = *direction == DIRECTIONS[1];
                        self.cell
                            .composite(&x, &start, ps, &suffix, is_reversed)
                            .filter(|_| mask.is_none())
                    });
                outputs.push(y);
                carries.push(carry);
            }
            x = if outputs.len() == 1 { outputs.remove(0) } else { concat(outputs, 2) };
        }
        let finals = || {
            concat(carries[carries.len() - self.directions..].iter().map(|carry| &carry.hidden), 1)
        };
        Ok((
            if self.is_final_only { finals() } else { x.swap_axes(0, 1) },
            Tree::stack_trees(&carries)?,
        ))
    }
}

impl Leaf for Recurrent {
    fn label(&self) -> String {
        format!(
            "Recurrent({}, {} → {})",
            self.cell.name(),
            self.cell.inputs,
            self.directions * self.cell.hidden
        )
    }

    fn params(&self) -> Vec<Declared> {
        let of_layer = |layer: usize| {
            let cell = self.cell.with_inputs(if layer == 0 {
                self.cell.inputs
            } else {
                self.directions * self.cell.hidden
            });
            DIRECTIONS[..self.directions]
                .iter()
                .flat_map(move |direction| cell.declared(&format!("_l{layer}{direction}")))
        };
        (0..self.layers).flat_map(of_layer).collect()
    }

    fn state(&self, rng: &mut Rng) -> State {
        if self.dropout > 0.0 { random_state(rng) } else { State::new() }
    }

    fn forward(&self, x: &Tensor, ps: &Params, st: &mut State) -> Result<Tensor> {
        Ok(self.run(&Sequence::new(x), ps, st)?.0)
    }
}

/// [`Recurrent`] on a [`Sequence`], with that layer's parameters and state. It gives its output and
/// the final carry, of `[layers · directions, batch, hidden]`.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = Recurrent::new(Cell::gru(1, 8)).with_carry();
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Sequence::new(&Tensor::ones([1, 2, 1], F32)).mask(&[[true, false]].into()), &ps, &st)?;
/// assert_eq!(y.1.hidden.at(0, 0), y.0.at(1, 0));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RecurrentWithCarry(Recurrent);

impl Leaf<Sequence, (Tensor, Carry)> for RecurrentWithCarry {
    fn label(&self) -> String {
        self.0.label()
    }

    fn params(&self) -> Vec<Declared> {
        self.0.params()
    }

    fn state(&self, rng: &mut Rng) -> State {
        self.0.state(rng)
    }

    fn forward(&self, x: &Sequence, ps: &Params, st: &mut State) -> Result<(Tensor, Carry)> {
        self.0.run(x, ps, st)
    }
}

leaf_layers!(Recurrent);
leaf_layers!(RecurrentWithCarry: Sequence => (Tensor, Carry));

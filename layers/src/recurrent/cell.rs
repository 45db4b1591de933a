//! One step of an RNN, an LSTM or a GRU.

use luxel_core::internal::{CellKind, Composite, TensorInternals};
use luxel_core::{Params, Result, State, Tensor, Tree, ensure};
use luxel_weight_init::Init;

use crate::Activation;
use crate::functional::dense;
use crate::leaf::{Declared, Leaf, expect_features, leaf_layers, param, within_fan};

/// What a recurrent cell hands to its next step.
#[derive(Clone, Debug, PartialEq, Tree)]
#[non_exhaustive]
pub struct Carry {
    /// h.
    pub hidden: Tensor,
    /// An LSTM's c, which is zero where it is absent.
    pub memory: Option<Tensor>,
}

impl Carry {
    /// A carry of h alone.
    pub fn new(hidden: Tensor) -> Self {
        Self { hidden, memory: None }
    }

    /// Adds an LSTM's c.
    #[must_use]
    pub fn with_memory(self, memory: Tensor) -> Self {
        Self { memory: Some(memory), ..self }
    }
}

#[derive(Clone, Debug)]
enum Kind {
    Rnn(Activation),
    Lstm,
    Gru,
}

/// One step of a recurrent network. With u = x · weight_ihᵀ + bias_ih and v = h · weight_hhᵀ + bias_hh:
///
/// | kind | u and v stack | step |
/// | --- | --- | --- |
/// | RNN | | h′ = activation(u + v) |
/// | LSTM | i, f, g, o | c′ = σ(f) c + σ(i) tanh(g) and h′ = σ(o) tanh(c′), each gate from u + v |
/// | GRU | r, z, n | h′ = (1 − σ(z)) tanh(uₙ + σ(r) vₙ) + σ(z) h, with r and z from u + v |
///
/// - Input: x `[batch, in]` and the carry, of `[batch, hidden]`, which is zero if it is `None`.
///   Output: h′ and the next carry.
/// - Parameters: `weight_ih` `[gates · hidden, in]`, `weight_hh`, `bias_ih` and `bias_hh`, all uniform
///   within 1 / √hidden. No state.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = Cell::lstm(3, 8);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&(Tensor::ones([5, 3], F32), None), &ps, &st)?;
/// assert_eq!(y.0.shape(), [5, 8]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias("RNNCell", "LSTMCell", "GRUCell"))]
pub struct Cell {
    kind: Kind,
    pub(super) inputs: usize,
    pub(super) hidden: usize,
    has_bias: bool,
    trains_carry: bool,
}

impl Cell {
    fn new(kind: Kind, inputs: usize, hidden: usize) -> Self {
        Self { kind, inputs, hidden, has_bias: true, trains_carry: false }
    }

    /// Elman's cell, usually with `Tanh`.
    pub fn rnn(inputs: usize, hidden: usize, activation: impl Into<Activation>) -> Self {
        Self::new(Kind::Rnn(activation.into()), inputs, hidden)
    }

    /// A long short-term memory.
    pub fn lstm(inputs: usize, hidden: usize) -> Self {
        Self::new(Kind::Lstm, inputs, hidden)
    }

    /// A gated recurrent unit.
    pub fn gru(inputs: usize, hidden: usize) -> Self {
        Self::new(Kind::Gru, inputs, hidden)
    }

    /// Leaves out both biases.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { has_bias: false, ..self }
    }

    /// Starts from the parameters `initial_hidden` and `initial_memory`, which begin as zeros.
    #[must_use]
    pub fn trained_carry(self) -> Self {
        Self { trains_carry: true, ..self }
    }

    pub(super) fn with_inputs(&self, inputs: usize) -> Self {
        Self { inputs, ..self.clone() }
    }

    fn has_memory(&self) -> bool {
        matches!(self.kind, Kind::Lstm)
    }

    pub(super) fn name(&self) -> &'static str {
        match self.kind {
            Kind::Rnn(_) => "RNN",
            Kind::Lstm => "LSTM",
            Kind::Gru => "GRU",
        }
    }

    /// The parameters, with a suffix on each name.
    pub(super) fn declared(&self, suffix: &str) -> Vec<Declared> {
        let rows = self.hidden
            * match self.kind {
                Kind::Rnn(_) => 1,
                Kind::Lstm => 4,
                Kind::Gru => 3,
            };
        let random = |name: &str, shape: &[usize]| {
            param([name, suffix].concat(), shape, within_fan(self.hidden))
        };
        let mut all = vec![
            random("weight_ih", &[rows, self.inputs]),
            random("weight_hh", &[rows, self.hidden]),
        ];
        all.extend(
            ["bias_ih", "bias_hh"]
                .iter()
                .filter(|_| self.has_bias)
                .map(|name| random(name, &[rows])),
        );
        let starts = &["initial_hidden", "initial_memory"]
            [..usize::from(self.trains_carry) << usize::from(self.has_memory())];
        all.extend(
            starts.iter().map(|name| param([name, suffix].concat(), [self.hidden], Init::zeros())),
        );
        all
    }

    /// u or v, by the `side`: `ih` or `hh`. Where only their sum counts, u has both biases, since a
    /// sequence computes it once for all steps.
    pub(super) fn project(
        &self,
        x: &Tensor,
        ps: &Params,
        side: &str,
        suffix: &str,
    ) -> Result<Tensor> {
        let get = |name: &str, side: &str| &ps[&[name, side, suffix].concat()];
        let bias = match (&self.kind, side) {
            _ if !self.has_bias => None,
            (Kind::Gru, _) => Some(get("bias_", side).clone()),
            (_, "ih") => Some(get("bias_", "ih") + get("bias_", "hh")),
            _ => None,
        };
        dense(x, get("weight_", side), bias.as_ref(), &Activation::Identity)
    }

    /// The given carry, checked, or the first one for a batch like `x`.
    pub(super) fn start(
        &self,
        given: Option<&Carry>,
        x: &Tensor,
        ps: &Params,
        suffix: &str,
    ) -> Result<Carry> {
        let zeros = x.zeros_shaped([x.shape()[0], self.hidden]);
        for part in given.iter().flat_map(|carry| carry.leaves()) {
            ensure!(
                part.spec() == zeros.spec(),
                Shape,
                "expected a carry of {}, got {}",
                zeros.spec(),
                part.spec()
            );
        }
        ensure!(
            self.has_memory() || given.is_none_or(|carry| carry.memory.is_none()),
            Structure,
            "only an LSTM's carry has a memory"
        );
        let first = |name: &str| {
            if self.trains_carry {
                ps[&[name, suffix].concat()].broadcast_to(zeros.shape())
            } else {
                zeros.clone()
            }
        };
        Ok(Carry {
            hidden: given.map_or_else(|| first("initial_hidden"), |carry| carry.hidden.clone()),
            memory: self.has_memory().then(|| {
                given.map_or_else(
                    || first("initial_memory"),
                    |carry| carry.memory.clone().unwrap_or_else(|| zeros.clone()),
                )
            }),
        })
    }

    pub(super) fn step(
        &self,
        u: &Tensor,
        Carry { hidden, memory }: &Carry,
        ps: &Params,
        suffix: &str,
    ) -> Result<Carry> {
        let v = self.project(hidden, ps, "hh", suffix)?;
        Ok(match (&self.kind, memory) {
            (Kind::Rnn(activation), _) => Carry::new(activation.try_call(&(u + v))?),
            (Kind::Lstm, memory) => {
                let [i, f, g, o] = (u + v).split(1, [self.hidden; 4]);
                let memory =
                    memory.iter().fold(i.sigmoid() * g.tanh(), |new, old| f.sigmoid() * old + new);
                Carry::new(o.sigmoid() * memory.tanh()).with_memory(memory)
            }
            (Kind::Gru, _) => {
                let [[u_r, u_z, u_n], [v_r, v_z, v_n]] =
                    [u, &v].map(|x| x.split(1, [self.hidden; 3]));
                let (z, n) = ((u_z + v_z).sigmoid(), (u_n + (u_r + v_r).sigmoid() * v_n).tanh());
                Carry::new((1.0 - &z) * n + z * hidden)
            }
        })
    }

    /// A sweep over `x` from this carry, as an exporter knows it.
    pub(super) fn composite(
        &self,
        x: &Tensor,
        carry: &Carry,
        ps: &Params,
        suffix: &str,
        is_reversed: bool,
    ) -> Option<(Composite, Vec<Tensor>)> {
        let cell = match self.kind {
            Kind::Rnn(Activation::Tanh) => CellKind::Tanh,
            Kind::Rnn(Activation::Relu) => CellKind::Relu,
            Kind::Rnn(Activation::Sigmoid) => CellKind::Sigmoid,
            Kind::Rnn(_) => return None,
            Kind::Lstm => CellKind::Lstm,
            Kind::Gru => CellKind::Gru,
        };
        let get = |name: &str| ps[&[name, suffix].concat()].clone();
        let weights = ["weight_ih", "weight_hh"].map(get);
        let zeros = x.zeros_shaped(&weights[0].shape()[..1]);
        let biases =
            if self.has_bias { ["bias_ih", "bias_hh"].map(get) } else { [zeros.clone(), zeros] };
        let inputs = [x.clone()].into_iter().chain(weights).chain(biases).chain(carry.leaves());
        Some((Composite::Recurrent { cell, is_reversed }, inputs.collect()))
    }
}

impl Leaf<(Tensor, Option<Carry>), (Tensor, Carry)> for Cell {
    fn label(&self) -> String {
        format!("Cell({}, {} → {})", self.name(), self.inputs, self.hidden)
    }

    fn params(&self) -> Vec<Declared> {
        self.declared("")
    }

    fn forward(
        &self,
        (x, carry): &(Tensor, Option<Carry>),
        ps: &Params,
        _: &mut State,
    ) -> Result<(Tensor, Carry)> {
        ensure!(
            x.rank() == 2,
            Shape,
            "expected an input of shape [batch, {}], got {:?}",
            self.inputs,
            x.shape()
        );
        expect_features(x, &[self.inputs])?;
        let carry = self.step(
            &self.project(x, ps, "ih", "")?,
            &self.start(carry.as_ref(), x, ps, "")?,
            ps,
            "",
        )?;
        Ok((carry.hidden.clone(), carry))
    }
}

leaf_layers!(Cell: (Tensor, Option<Carry>) => (Tensor, Carry));

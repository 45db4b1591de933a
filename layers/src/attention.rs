//! Multi-head attention, and the transformer block.

use std::ops::Range;

use luxel_core::internal::counted;
use luxel_core::{Mode, Params, Result, Rng, State, Tensor, Tree, ensure};
use luxel_weight_init::Init;

use crate::dropout::{drawing, random_state};
use crate::functional::{AttentionOptions, attention, check_rate, dense};
use crate::leaf::{Declared, Leaf, expect_features, leaf_layers, param, within_fan};
use crate::{Activation, Dense, Dropout, Fields, Layer, LayerNorm};

const WEIGHTS: [&str; 3] = ["q_proj_weight", "k_proj_weight", "v_proj_weight"];

/// Self-attention: the input is projected to queries, keys and values, each head attends on its own
/// slice of them, and the heads' results are projected together.
///
/// - Input and output `[batch, length, width]`. [`with_inputs`](Self::with_inputs) also takes a
///   mask, and keys and values of their own.
/// - Parameters: `in_proj_weight` `[3 · width, width]` (Glorot uniform), `in_proj_bias` (zeros),
///   `out_proj.weight` (uniform within 1 / √width) and `out_proj.bias` (zeros). If any
///   [input](Self::memory_widths) or [projection](Self::projected_widths) has another width, `q_proj_weight`,
///   `k_proj_weight` and `v_proj_weight` replace the first, as in PyTorch.
/// - State: a random `key`, if there is dropout.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = MultiHeadAttention::new(8, 2).causal();
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::ones([3, 5, 8], F32), &ps, &st)?;
/// assert_eq!(y.shape(), [3, 5, 8]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct MultiHeadAttention {
    width: usize,
    memory_widths: [usize; 2],
    projected_widths: [usize; 2],
    heads: usize,
    has_bias: bool,
    is_causal: bool,
    dropout: f64,
}

/// What [`CrossAttention`] takes.
#[derive(Clone, Debug, Tree)]
pub struct AttentionInput {
    query: Tensor,
    memory: Option<[Tensor; 2]>,
    mask: Option<Tensor>,
}

impl AttentionInput {
    /// Self-attention on `[batch, queries, width]`.
    pub fn new(query: &Tensor) -> Self {
        Self { query: query.clone(), memory: None, mask: None }
    }

    /// Attends to these keys and values instead, both `[batch, keys, width]` unless the layer has other
    /// [`memory_widths`](MultiHeadAttention::memory_widths).
    #[must_use]
    pub fn memory(self, key: &Tensor, value: &Tensor) -> Self {
        Self { memory: Some([key.clone(), value.clone()]), ..self }
    }

    /// Sets a mask that broadcasts to `[batch, heads, queries, keys]`. True means attend.
    #[must_use]
    pub fn mask(self, mask: &Tensor) -> Self {
        Self { mask: Some(mask.clone()), ..self }
    }
}

impl MultiHeadAttention {
    /// A layer with this many heads, which must divide the width.
    pub fn new(width: usize, heads: usize) -> Self {
        Self {
            width,
            memory_widths: [width; 2],
            projected_widths: [width; 2],
            heads,
            has_bias: true,
            is_causal: false,
            dropout: 0.0,
        }
    }

    /// Sets the widths of the keys and the values in [`AttentionInput::memory`].
    #[must_use]
    #[doc(alias("kdim", "vdim"))]
    pub fn memory_widths(self, key: usize, value: usize) -> Self {
        Self { memory_widths: [key, value], ..self }
    }

    /// Sets the width that queries and keys are projected to, and that of the values, over all heads. The heads
    /// must divide both, and then need not divide the layer's width.
    #[must_use]
    #[doc(alias("qk_dim", "v_dim"))]
    pub fn projected_widths(self, query_key: usize, value: usize) -> Self {
        Self { projected_widths: [query_key, value], ..self }
    }

    /// Leaves out both biases.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { has_bias: false, ..self }
    }

    /// Lets a query see only keys whose index is at most its own.
    #[must_use]
    pub fn causal(self) -> Self {
        Self { is_causal: true, ..self }
    }

    /// Sets the rate at which training drops the attention's weights.
    #[must_use]
    pub fn dropout(self, rate: f64) -> Self {
        Self { dropout: rate, ..self }
    }

    /// The same layer, with the same parameters, on an [`AttentionInput`].
    pub fn with_inputs(self) -> CrossAttention {
        CrossAttention(self)
    }

    /// As in PyTorch, the three projections are one matrix if all their inputs and outputs have the layer's width.
    fn is_packed(&self) -> bool {
        [self.memory_widths, self.projected_widths] == [[self.width; 2]; 2]
    }

    /// The input and output widths of the projections to queries, keys and values.
    fn projections(&self) -> [[usize; 2]; 3] {
        let ([key, value], [query_key, projected_value]) =
            (self.memory_widths, self.projected_widths);
        [[self.width, query_key], [key, query_key], [value, projected_value]]
    }

    /// Some of those projections, side by side. They can be several only if the layer is packed.
    fn project(&self, x: &Tensor, parts: Range<usize>, ps: &Params) -> Result<Tensor> {
        let start =
            |part: usize| self.projections()[..part].iter().map(|[_, out]| out).sum::<usize>();
        let rows = |name: &str| ps[name].slice(0, start(parts.start)..start(parts.end));
        let weight = if self.is_packed() {
            rows("in_proj_weight")
        } else {
            ps[WEIGHTS[parts.start]].clone()
        };
        dense(
            x,
            &weight,
            self.has_bias.then(|| rows("in_proj_bias")).as_ref(),
            &Activation::Identity,
        )
    }

    fn attend(&self, input: &AttentionInput, ps: &Params, st: &mut State) -> Result<Tensor> {
        let (heads, AttentionInput { query, memory, mask }) = (self.heads, input);
        for width in self.projected_widths {
            ensure!(
                heads > 0 && width.is_multiple_of(heads),
                Config,
                "{heads} heads do not divide a width of {width}"
            );
        }
        check_rate(self.dropout)?;
        let [key, value] = memory.as_ref().map_or([query; 2], <[_; 2]>::each_ref);
        for (x, [width, _]) in [query, key, value].into_iter().zip(self.projections()) {
            ensure!(
                x.rank() == 3,
                Shape,
                "expected an input of shape [batch, length, {width}], got {:?}",
                x.shape()
            );
            expect_features(x, &[width])?;
        }
        let projected = if memory.is_none() && self.is_packed() {
            self.project(query, 0..3, ps)?.split(2, [self.width; 3])
        } else {
            [
                self.project(query, 0..1, ps)?,
                self.project(key, 1..2, ps)?,
                self.project(value, 2..3, ps)?,
            ]
        };
        let [q, k, v] = projected.map(|x| {
            let [batch, length, width] = x.dims();
            x.reshape([batch, length, heads, width / heads]).swap_axes(1, 2)
        });
        let mut options = mask.iter().fold(AttentionOptions::default(), AttentionOptions::mask);
        if self.is_causal {
            options = options.causal();
        }
        if self.dropout > 0.0 && st.mode() == Mode::Train {
            options = drawing(st, query, |rng| Ok(options.dropout(self.dropout, rng)))?;
        }
        let shape = [query.shape()[0], query.shape()[1], self.projected_widths[1]];
        let y = attention(&q, &k, &v, &options)?.swap_axes(1, 2).reshape(shape);
        let bias = self.has_bias.then(|| &ps["out_proj.bias"]);
        dense(&y, &ps["out_proj.weight"], bias, &Activation::Identity)
    }
}

impl Leaf for MultiHeadAttention {
    fn label(&self) -> String {
        format!("MultiHeadAttention({}, {})", self.width, counted(self.heads, "head"))
    }

    fn params(&self) -> Vec<Declared> {
        let (width, [query_key, value]) = (self.width, self.projected_widths);
        let weight = |(name, [inputs, outputs]): (&str, [usize; 2])| {
            param(name, [outputs, inputs], Init::glorot_uniform())
        };
        let mut all: Vec<_> = if self.is_packed() {
            vec![weight(("in_proj_weight", [width, 3 * width]))]
        } else {
            WEIGHTS.into_iter().zip(self.projections()).map(weight).collect()
        };
        all.extend([
            param("in_proj_bias", [2 * query_key + value], Init::zeros()),
            param("out_proj.weight", [width, value], within_fan(value)),
            param("out_proj.bias", [width], Init::zeros()),
        ]);
        all.into_iter().filter(|param| self.has_bias || !param.name.ends_with("bias")).collect()
    }

    fn state(&self, rng: &mut Rng) -> State {
        if self.dropout > 0.0 { random_state(rng) } else { State::new() }
    }

    fn forward(&self, x: &Tensor, ps: &Params, st: &mut State) -> Result<Tensor> {
        self.attend(&AttentionInput::new(x), ps, st)
    }
}

/// [`MultiHeadAttention`] on an [`AttentionInput`], with that layer's parameters and state. The output
/// is shaped like the query.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = MultiHeadAttention::new(8, 2).with_inputs();
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&AttentionInput::new(&Tensor::ones([3, 5, 8], F32)).mask(&Tensor::from(true)), &ps, &st)?;
/// assert_eq!(y.shape(), [3, 5, 8]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CrossAttention(MultiHeadAttention);

impl Leaf<AttentionInput> for CrossAttention {
    fn label(&self) -> String {
        self.0.label()
    }

    fn params(&self) -> Vec<Declared> {
        self.0.params()
    }

    fn state(&self, rng: &mut Rng) -> State {
        self.0.state(rng)
    }

    fn forward(&self, x: &AttentionInput, ps: &Params, st: &mut State) -> Result<Tensor> {
        self.0.attend(x, ps, st)
    }
}

leaf_layers!(MultiHeadAttention);
leaf_layers!(CrossAttention: AttentionInput => Tensor);

/// Self-attention and then a two-layer network, each added to its input: x + f(norm(x)), or
/// norm(x + f(x)) if it is [`post_norm`](Self::post_norm).
///
/// - Input and output `[batch, length, width]`. [`with_mask`](Self::with_mask) also takes a mask.
/// - Children, named as in PyTorch's `TransformerEncoderLayer`: `self_attn`, `linear1`, `linear2`,
///   `norm1` and `norm2`. With dropout, it has state.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = TransformerBlock::new(8, 2, 32);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::ones([3, 5, 8], F32), &ps, &st)?;
/// assert_eq!(y.shape(), [3, 5, 8]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Layer)]
#[layer(crate = crate)]
pub struct TransformerBlock {
    self_attn: CrossAttention,
    linear1: Dense,
    linear2: Dense,
    norm1: LayerNorm,
    norm2: LayerNorm,
    dropout: Option<Dropout>,
    #[layer(skip)]
    is_post_norm: bool,
}

impl TransformerBlock {
    /// A block whose network has `hidden` units with `Gelu`, with no dropout.
    pub fn new(width: usize, heads: usize, hidden: usize) -> Self {
        Self {
            self_attn: MultiHeadAttention::new(width, heads).with_inputs(),
            linear1: Dense::new(width, hidden).activation(Activation::Gelu),
            linear2: Dense::new(hidden, width),
            norm1: LayerNorm::new([width]),
            norm2: LayerNorm::new([width]),
            dropout: None,
            is_post_norm: false,
        }
    }

    /// Sets the network's activation.
    #[must_use]
    pub fn activation(self, activation: impl Into<Activation>) -> Self {
        Self { linear1: self.linear1.activation(activation), ..self }
    }

    /// Lets a position see only itself and those before it.
    #[must_use]
    pub fn causal(self) -> Self {
        Self { self_attn: self.self_attn.0.causal().with_inputs(), ..self }
    }

    /// Sets the rate of dropout in the attention, in the network and after each.
    #[must_use]
    pub fn dropout(self, rate: f64) -> Self {
        Self {
            self_attn: self.self_attn.0.dropout(rate).with_inputs(),
            dropout: Some(Dropout::new(rate)),
            ..self
        }
    }

    /// Sets both norms.
    #[must_use]
    pub fn norms(self, norm: LayerNorm) -> Self {
        Self { norm1: norm.clone(), norm2: norm, ..self }
    }

    /// Normalises after each addition, as PyTorch does by default.
    #[must_use]
    pub fn post_norm(self) -> Self {
        Self { is_post_norm: true, ..self }
    }

    /// The same block, with the same parameters, on a pair of the input and a mask as in
    /// [`AttentionInput::mask`].
    pub fn with_mask(self) -> MaskedTransformerBlock {
        MaskedTransformerBlock(self)
    }

    fn forward(&self, this: &Fields, x: &Tensor) -> Result<Tensor> {
        self.masked(this, x, None)
    }

    fn masked(&self, this: &Fields, x: &Tensor, mask: Option<&Tensor>) -> Result<Tensor> {
        let dropped =
            |x: Tensor| self.dropout.iter().try_fold(x, |x, dropout| this.call(dropout, &x));
        let residual = |x: &Tensor, norm: &LayerNorm, f: &dyn Fn(&Tensor) -> Result<Tensor>| {
            if self.is_post_norm {
                this.call(norm, &(x + dropped(f(x)?)?))
            } else {
                Ok(x + dropped(f(&this.call(norm, x)?)?)?)
            }
        };
        let x = residual(x, &self.norm1, &|x| {
            this.call(
                &self.self_attn,
                &mask.into_iter().fold(AttentionInput::new(x), AttentionInput::mask),
            )
        })?;
        residual(&x, &self.norm2, &|x| {
            this.call(&self.linear2, &dropped(this.call(&self.linear1, x)?)?)
        })
    }
}

/// [`TransformerBlock`] on a pair of its input and a mask, with that block's parameters and state.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = TransformerBlock::new(8, 2, 32).with_mask();
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&(Tensor::ones([1, 2, 8], F32), Tensor::from([true, false])), &ps, &st)?;
/// assert_eq!(y.shape(), [1, 2, 8]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct MaskedTransformerBlock(TransformerBlock);

impl luxel_core::Layer<(Tensor, Tensor)> for MaskedTransformerBlock {
    fn setup(&self, rng: &mut Rng) -> (Params, State) {
        self.0.setup(rng)
    }

    fn apply(
        &self,
        (x, mask): &(Tensor, Tensor),
        ps: &Params,
        st: &State,
    ) -> Result<(Tensor, State)> {
        self.0.listed_children().apply(ps, st, |this| self.0.masked(this, x, Some(mask)))
    }

    fn describe(&self) -> luxel_core::Description {
        self.0.describe()
    }
}

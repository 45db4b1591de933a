//! Embeddings of tokens and of positions.

use luxel_core::internal::{TensorInternals, counted};
use luxel_core::{DType, Params, Result, State, Tensor, concat, ensure, stack};
use luxel_weight_init::Init;

use crate::leaf::{Declared, Leaf, expect_features, expect_floats, leaf_layers, param};

/// y = `weight[x]`: a row for each index. One out of range is an error.
///
/// - Input `i64` or `u8` of any shape; output `[.., width]`.
/// - Parameters: `weight` `[count, width]`, standard normal by default. No state.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = Embedding::new(10, 4);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::from([7_i64, 2]), &ps, &st)?;
/// assert_eq!(y.at(0, 0), ps["weight"].at(0, 7));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Embedding {
    shape: [usize; 2],
    init: Init,
}

impl Embedding {
    /// A table of `count` rows.
    pub fn new(count: usize, width: usize) -> Self {
        Self { shape: [count, width], init: Init::normal(0.0, 1.0) }
    }

    /// Sets the weight's initializer.
    #[must_use]
    pub fn weight_init(self, init: Init) -> Self {
        Self { init, ..self }
    }
}

impl Leaf for Embedding {
    fn label(&self) -> String {
        format!("Embedding({} → {})", self.shape[0], self.shape[1])
    }

    fn params(&self) -> Vec<Declared> {
        vec![param("weight", self.shape, self.init.clone())]
    }

    fn forward(&self, x: &Tensor, ps: &Params, _: &mut State) -> Result<Tensor> {
        ensure!(
            matches!(x.dtype(), DType::I64 | DType::U8),
            DType,
            "indices must be i64 or u8, got {}",
            x.spec()
        );
        let rows = ps["weight"].index_select(0, &x.cast(DType::I64).flatten_from(0))?;
        Ok(rows.reshape([x.shape(), &self.shape[1..]].concat()))
    }
}

const DEFAULT_BASE: f64 = 10_000.0;

/// base^(−2i / width), in `f64`, for each i below half the width.
fn frequencies(width: usize, base: f64) -> Result<Tensor> {
    ensure!(width.is_multiple_of(2), Config, "the width must be even, got {width}");
    ensure!(base > 0.0 && base.is_finite(), Config, "the base must be positive, got {base}");
    Ok((0..width / 2).map(|i| base.powf(-2.0 * i as f64 / width as f64)).collect::<Vec<_>>().into())
}

/// y = [sin(x ω), cos(x ω)], where ωᵢ = base^(−2i / width) (Vaswani et al., 2017).
///
/// Input positions or times, floats of any shape; output `[.., width]`. No parameters or state. Half precision
/// has its angles in `f32`, but `bf16` itself holds whole numbers only up to 256, and `f16` up to 2,048.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = SinusoidalEmbedding::new(4);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::from([0_f32]), &ps, &st)?;
/// assert_eq!(y.to_vec::<f32>()?, [0.0, 0.0, 1.0, 1.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SinusoidalEmbedding {
    width: usize,
    base: f64,
}

impl SinusoidalEmbedding {
    /// An embedding of this even width.
    pub fn new(width: usize) -> Self {
        Self { width, base: DEFAULT_BASE }
    }

    /// Sets the base, which is 10,000 by default.
    #[must_use]
    pub fn base(self, base: f64) -> Self {
        Self { base, ..self }
    }
}

impl Leaf for SinusoidalEmbedding {
    fn label(&self) -> String {
        format!("SinusoidalEmbedding({})", self.width)
    }

    fn forward(&self, x: &Tensor, _: &Params, _: &mut State) -> Result<Tensor> {
        expect_floats(x)?;
        // In half precision, a late position's angle would be off by whole radians.
        let wide = x.widened();
        let angles = wide.unsqueeze(x.rank())
            * frequencies(self.width, self.base)?.cast(wide.dtype()).on(x.device());
        Ok(concat([angles.sin(), angles.cos()], x.rank()).cast(x.dtype()))
    }
}

/// Turns pair i of the features at position t by the angle t · base^(−2i / width) (Su et al., 2021).
///
/// Input and output `[.., length, width]`. Pair i is features i and i + width / 2, unless they are
/// interleaved. No parameters or state. [`rotate`](Self::rotate) takes the positions as a tensor.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{Activation::*, *};
/// let layer = RotaryEmbedding::new(2);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::from([[1.0, 0.0], [1.0, 0.0]]), &ps, &st)?;
/// assert_eq!(y.at(0, 0), Tensor::from([1.0, 0.0]));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RotaryEmbedding {
    width: usize,
    base: f64,
    offset: usize,
    is_interleaved: bool,
    frequencies: Option<Vec<f64>>,
}

impl RotaryEmbedding {
    /// An embedding of this even width.
    pub fn new(width: usize) -> Self {
        Self { width, base: DEFAULT_BASE, offset: 0, is_interleaved: false, frequencies: None }
    }

    /// Sets the base, which is 10,000 by default.
    #[must_use]
    pub fn base(self, base: f64) -> Self {
        Self { base, ..self }
    }

    /// Sets the first position, which is 0 by default.
    #[must_use]
    pub fn offset(self, offset: usize) -> Self {
        Self { offset, ..self }
    }

    /// Makes pair i the features 2i and 2i + 1.
    #[must_use]
    pub fn interleaved(self) -> Self {
        Self { is_interleaved: true, ..self }
    }

    /// Sets each pair's angle per position, in place of the powers of the base. Long contexts rescale them.
    #[must_use]
    pub fn frequencies(self, frequencies: impl IntoIterator<Item = f64>) -> Self {
        Self { frequencies: Some(frequencies.into_iter().collect()), ..self }
    }

    /// The layer's result at these positions plus the offset. They are integers or floats that broadcast to
    /// `[.., length]`, and may be traced, so that one compiled plan serves every position.
    ///
    /// ```
    /// # use luxel_core::{DType::*, *};
    /// # use luxel_layers::*;
    /// let y = RotaryEmbedding::new(2).rotate(&Tensor::from([[1.0, 0.0]]), &Tensor::from([7_i64]))?;
    /// assert!((y - Tensor::from([7_f64.cos(), 7_f64.sin()])).norm(..).item()? < 1e-15);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If an option is impossible, `x` is not floats of shape `[.., length, width]`, or the positions are `bool`,
    /// do not broadcast or are on another device.
    pub fn rotate(&self, x: &Tensor, positions: &Tensor) -> Result<Tensor> {
        self.check_positions(x, positions)
            .and_then(|()| self.turned(x, positions))
            .map_err(|error| error.during(self.label()))
    }

    fn check_input(&self, x: &Tensor) -> Result<()> {
        ensure!(
            x.rank() >= 2,
            Shape,
            "expected an input of shape [.., length, {}], got {:?}",
            self.width,
            x.shape()
        );
        expect_features(x, &[self.width])
    }

    fn check_positions(&self, x: &Tensor, positions: &Tensor) -> Result<()> {
        self.check_input(x)?;
        let (given, rows) = (positions.spec(), &x.shape()[..x.rank() - 1]);
        ensure!(given.dtype != DType::Bool, DType, "the positions must be numbers, got {given}");
        ensure!(
            given.device == x.device(),
            Device,
            "the input is on {} but the positions are on {}",
            x.device(),
            given.device
        );
        let mut lens = given.shape.iter().rev().zip(rows.iter().rev());
        let fits =
            given.shape.len() <= rows.len() && lens.all(|(len, wanted)| len == wanted || *len == 1);
        ensure!(fits, Shape, "positions of shape {:?} do not broadcast to {rows:?}", given.shape);
        Ok(())
    }

    fn pair_frequencies(&self) -> Result<Tensor> {
        let powers = frequencies(self.width, self.base)?;
        let Some(given) = &self.frequencies else { return Ok(powers) };
        ensure!(
            given.len() == powers.len(),
            Config,
            "expected {}, one for each pair, got {}",
            counted(powers.len(), "frequency"),
            given.len()
        );
        ensure!(
            given.iter().all(|x| x.is_finite()),
            Config,
            "the frequencies must be finite, got {given:?}"
        );
        Ok(given.clone().into())
    }

    /// The angles are in `f64`, since late positions would lose digits in `f32`.
    fn turned(&self, x: &Tensor, positions: &Tensor) -> Result<Tensor> {
        if x.dtype().is_half() {
            return Ok(self.turned(&x.widened(), positions)?.cast(x.dtype()));
        }
        let last = x.rank() - 1;
        let angles = (positions.cast(DType::F64) + self.offset as f64).unsqueeze(positions.rank())
            * self.pair_frequencies()?.on(positions.device());
        let [cos, sin] =
            [angles.cos(), angles.sin()].map(|factor| factor.cast(x.dtype()).on(x.device()));
        let turned = |[a, b]: [Tensor; 2]| [&a * &cos - &b * &sin, a * &sin + b * &cos];
        Ok(if self.is_interleaved {
            stack(
                turned([0, 1].map(|first| x.slice_step(last, first.min(self.width).., 2))),
                last + 1,
            )
            .reshape(x.shape())
        } else {
            concat(turned(x.split(last, [self.width / 2; 2])), last)
        })
    }
}

impl Leaf for RotaryEmbedding {
    fn label(&self) -> String {
        format!("RotaryEmbedding({})", self.width)
    }

    fn forward(&self, x: &Tensor, _: &Params, _: &mut State) -> Result<Tensor> {
        frequencies(self.width, self.base)?;
        self.check_input(x)?;
        self.turned(x, &Tensor::arange(x.shape()[x.rank() - 2]))
    }
}

leaf_layers!(Embedding, SinusoidalEmbedding, RotaryEmbedding);

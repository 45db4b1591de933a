//! A trained model, ready to be called from a simulation or a service.

use luxel_compile::{CompileOptions, Compiled, Plan, compile};
use luxel_core::internal::{TensorInternals, counted};
use luxel_core::{
    DType, Device, Element, Layer, Mode, Params, Result, Rng, State, Tensor, Tree, ensure, template,
};

use crate::finite::first_not_finite;
use crate::map_chunks;
use crate::runner::check_first_axis;

/// A model with checked weights, in test mode, compiled.
///
/// It is `Send + Sync` and cheap to clone. Threads that share one get the same bits.
///
/// ```
/// use luxel_core::{Layer, Rng};
/// use luxel_layers::Dense;
/// use luxel_training::Predictor;
///
/// let model = Dense::new(2, 1);
/// let (ps, st) = model.setup(&mut Rng::new(0));
/// let predictor = Predictor::new(model, &ps, &st)?;
/// let mut y = [0.0_f32];
/// predictor.call_into(&[0.0, 0.0], [1, 2], &mut y)?;
/// assert_eq!(f64::from(y[0]), ps["bias"].item()?);
/// # Ok::<(), luxel_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Predictor<X = Tensor, Y = Tensor> {
    compiled: Compiled<X, Y>,
    device: Device,
    chunk_size: Option<usize>,
    options: CompileOptions,
}

impl<X: Tree + 'static, Y: Tree + 'static> Predictor<X, Y> {
    /// Checks the parameters and the state against the model's [`template`].
    ///
    /// # Errors
    ///
    /// If a tensor is missing, extra or of another shape or type, or a parameter is not finite.
    #[track_caller]
    pub fn new(model: impl Layer<X, Y> + 'static, ps: &Params, st: &State) -> Result<Self> {
        let leaves = (ps.clone(), st.clone()).leaves();
        let floats = leaves.iter().map(Tensor::dtype).find(|dtype| dtype.is_float());
        let device = leaves.first().map(Tensor::device).unwrap_or_default();
        let (like_ps, like_st) =
            template(&model, &mut Rng::new(0).with_dtype(floats.unwrap_or(DType::F32)))
                .map_leaves(|leaf| leaf.zeros_like().on(device));
        let ps = like_ps
            .untied()
            .with_named_leaves(ps.untied().named_leaves())
            .map_err(|e| e.during("Predictor: the parameters do not fit the model"))?;
        let st = like_st
            .with_named_leaves(st.named_leaves())
            .map_err(|e| e.during("Predictor: the state does not fit the model"))?;
        let fault = first_not_finite(ps.named_leaves())?;
        ensure!(
            fault.is_none(),
            NotFinite,
            "Predictor: the parameter {}",
            fault.unwrap_or_default()
        );
        let st = st.with_mode(Mode::Test);
        Ok(Self {
            compiled: compile(move |x| Ok(model.apply(x, &ps, &st)?.0)),
            device,
            chunk_size: None,
            options: CompileOptions::new(),
        })
    }

    /// Sets how many shapes of input keep their plans, as [`Compiled::capacity`] does.
    #[must_use]
    pub fn capacity(self, plans: usize) -> Self {
        Self { compiled: self.compiled.capacity(plans), ..self }
    }

    /// Sets the options with which the model is compiled.
    ///
    /// [`chunk_size`](Self::chunk_size) needs the samples on the first axis, so with it, a call gives
    /// an error if the options name another.
    #[must_use]
    pub fn compile_options(self, options: CompileOptions) -> Self {
        Self { compiled: self.compiled.compile_options(options), options, ..self }
    }

    /// Works through each input so many samples at a time, so that the memory for values inside the
    /// model does not grow with it.
    #[must_use]
    pub fn chunk_size(self, samples: usize) -> Self {
        Self { chunk_size: Some(samples), ..self }
    }

    /// The model's output. It is compiled once for each shape, and can be differentiated in `x`.
    ///
    /// # Errors
    ///
    /// If the input does not fit the model.
    pub fn call(&self, x: &X) -> Result<Y> {
        let Some(size) = self.chunk_size else { return self.compiled.call(x) };
        check_first_axis(self.options, "chunk_size")?;
        map_chunks(x, size, |chunk| self.compiled.call(chunk))
    }

    /// The plan for inputs like this one.
    ///
    /// # Errors
    ///
    /// If the input does not fit the model.
    pub fn plan(&self, x: &X) -> Result<Plan> {
        self.compiled.plan(x)
    }
}

impl Predictor {
    /// [`call`](Self::call) on row-major slices. `shape` is that of `x`, with the batch first.
    ///
    /// # Errors
    ///
    /// If `x` does not fill the shape or fit the model, or `y` is not as long as the output or of
    /// its type. `y` is then unchanged.
    pub fn call_into<T: Element>(
        &self,
        x: &[T],
        shape: impl AsRef<[usize]>,
        y: &mut [T],
    ) -> Result<()> {
        let output = self
            .call(&Tensor::from_vec(x.to_vec(), shape)?.moved(self.device)?)?
            .moved(Device::Cpu)?;
        ensure!(
            output.len() == y.len(),
            Shape,
            "Predictor: the output has shape {:?}, but there is room for {}",
            output.shape(),
            counted(y.len(), "value")
        );
        y.iter_mut().zip(output.as_ndarray()?).for_each(|(y, &value)| *y = value);
        Ok(())
    }
}

//! Hamilton's equations for a learnt energy.

use luxel_ad::gradient;
use luxel_core::internal::counted;
use luxel_core::{Description, Layer, Params, Result, Rng, State, Tensor, concat, ensure};

use super::threaded::released;
use crate::leaf::expect_floats;

/// [q, p] ↦ [∂H/∂p, −∂H/∂q]: the vector field that conserves a learnt energy H (Greydanus et al.,
/// 2019).
///
/// - Input and output `[.., 2n]`: n positions, then n momenta. H gets them as `[samples, 2n]`, and
///   gives `[samples]` or `[samples, 1]`.
/// - The parameters and the state are those of H, which is applied once.
///
/// H needs a smooth activation, since the field of a `Relu` network is piecewise constant.
///
/// ```
/// # use luxel_core::*;
/// # use luxel_layers::*;
/// let oscillator = WrappedFunction::new(|x| Ok(0.5 * x.square().sum(1)));
/// let layer = HamiltonianNN::new(oscillator);
/// let (ps, st) = layer.setup(&mut Rng::new(0));
/// let (y, _) = layer.apply(&Tensor::from([[1.0, 2.0]]), &ps, &st)?;
/// assert_eq!(y, Tensor::from([[2.0, -1.0]]));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct HamiltonianNN<L> {
    energy: L,
}

impl<L> HamiltonianNN<L> {
    /// The field of the energy that this layer gives.
    pub fn new(energy: L) -> Self {
        Self { energy }
    }
}

impl<L: Layer> HamiltonianNN<L> {
    fn forward(&self, x: &Tensor, ps: &Params, st: &State) -> Result<(Tensor, State)> {
        let width = x.shape().last().copied().unwrap_or(0);
        ensure!(
            width > 0 && width.is_multiple_of(2),
            Shape,
            "expected an input of shape [.., 2n], with n positions and n momenta, got {:?}",
            x.shape()
        );
        expect_floats(x)?;
        let samples = x.len() / width;
        let mut next = st.clone();
        let energy = |rows: &Tensor| {
            let energies;
            (energies, next) = self.energy.apply(rows, ps, st)?;
            ensure!(
                energies.shape() == [samples] || energies.shape() == [samples, 1],
                Shape,
                "expected one energy for each of {}, got shape {:?}",
                counted(samples, "sample"),
                energies.shape()
            );
            Ok(energies)
        };
        let [by_q, by_p] = gradient(energy, &x.reshape([samples, width]))?.split(1, [width / 2; 2]);
        Ok((concat([by_p, -by_q], 1).reshape(x.shape()), released(&next)?))
    }
}

impl<L: Layer> Layer for HamiltonianNN<L> {
    fn setup(&self, rng: &mut Rng) -> (Params, State) {
        self.energy.setup(rng)
    }

    fn apply(&self, x: &Tensor, ps: &Params, st: &State) -> Result<(Tensor, State)> {
        self.forward(x, ps, st).map_err(|error| error.in_layer("HamiltonianNN"))
    }

    fn describe(&self) -> Description {
        Description::new("HamiltonianNN").child("", self.energy.describe())
    }
}

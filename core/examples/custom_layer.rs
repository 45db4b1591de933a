//! A layer that needs only this crate, and so fits any model without depending on the rest.

use luxel_core::{Error, ErrorKind, Layer, Params, Result, Rng, State, Tensor};

/// Gaussian bumps around learnt centres, from `[batch, inputs]` to `[batch, centres]`.
struct RadialBasis {
    inputs: usize,
    centres: usize,
}

impl Layer for RadialBasis {
    fn setup(&self, rng: &mut Rng) -> (Params, State) {
        (Params::new().with("centres", rng.normal([self.centres, self.inputs])), State::new())
    }

    fn apply(&self, x: &Tensor, ps: &Params, st: &State) -> Result<(Tensor, State)> {
        let centres = ps.get("centres")?;
        if x.shape().get(1..) != Some(&[self.inputs]) {
            let message = format!("expected shape [batch, {}], got {:?}", self.inputs, x.shape());
            return Err(Error::new(ErrorKind::Shape, message).in_layer("RadialBasis"));
        }
        Ok(((-(x.unsqueeze(1) - centres).square().sum(2)).exp(), st.clone()))
    }
}

fn main() -> Result<()> {
    let (layer, mut rng) = (RadialBasis { inputs: 2, centres: 3 }, Rng::new(0));
    let (ps, st) = layer.setup(&mut rng);
    println!("{}", layer.apply(&rng.normal([4, 2]), &ps, &st)?.0);
    Ok(())
}

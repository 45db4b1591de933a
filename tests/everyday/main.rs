//! NumPy's everyday functions, on the inputs that the reference cases cannot hold.

mod draws;
mod layers;
mod mistakes;
mod remainder;
mod search;
mod selection;

use luxel::prelude::*;

/// The results of a function as it is and compiled.
fn eager_and_compiled<X: Tree + 'static>(f: fn(&X) -> Result<Tensor>, x: &X) -> [Tensor; 2] {
    [f(x).unwrap(), compile(f).call(x).unwrap()]
}

//! Bare parameters, and replacing layers.

use std::sync::Arc;

use luxel::prelude::*;
use luxel::{Parameter, replace_layers};

#[derive(Layer)]
struct Polynomial {
    #[layer(param)]
    slope: Parameter,
    #[layer(param)]
    offsets: Vec<Parameter>,
}

impl Polynomial {
    fn forward(&self, this: &Fields, x: &Tensor) -> Result<Tensor> {
        let offsets = self.offsets.iter().map(|offset| this.param(offset));
        Ok(this.param(&self.slope)? * x + offsets.sum::<Result<Tensor>>()?)
    }
}

fn paths(tree: &impl Tree) -> Vec<String> {
    let mut paths: Vec<_> = tree.named_leaves().into_iter().map(|(path, _)| path).collect();
    paths.sort();
    paths
}

#[test]
fn bare_parameters_are_named_trained_and_checked() -> Result<()> {
    let one = Parameter::new([], Init::ones());
    let model = chain![Polynomial { slope: one.clone(), offsets: vec![one; 2] }];
    let (mut ps, st) = model.setup(&mut Rng::new(0).with_dtype(F64));
    assert_eq!(paths(&ps), ["0.offsets.0", "0.offsets.1", "0.slope"]);
    let x = Tensor::from(5.0);
    let slopes = grad(|ps| Ok(model.apply(&x, ps, &st)?.0), &ps)?;
    assert_eq!((slopes["0.slope"].item()?, slopes["0.offsets.1"].item()?), (5.0, 1.0));
    ps.insert("0.slope", Tensor::from([1.0, 2.0]));
    assert_eq!(model.apply(&x, &ps, &st).unwrap_err().kind(), ErrorKind::Shape);
    Ok(())
}

#[test]
fn layers_are_replaced_at_any_depth() -> Result<()> {
    let with = |middle: Arc<dyn Layer>| {
        let block = chain![Dense::new(2, 2), middle.clone()];
        chain![SkipConnection::new(block), Parallel::new(layers![Relu, middle])]
    };
    let (model, expected) = (with(Arc::new(BatchNorm::new(2))), with(Arc::new(NoOp)));
    let (ps, st) = model.setup(&mut Rng::new(0));
    let mut seen = Vec::new();
    let (model, new_ps, new_st) = replace_layers(&model, &ps, &st, |path, layer, ps, st| {
        seen.push(path.to_owned());
        (*ps, *st) = Default::default();
        Ok((layer.describe().kind() == "BatchNorm").then(|| Arc::new(NoOp) as _))
    })?;
    assert_eq!(seen, ["0", "0.0", "0.1", "1", "1.0", "1.1"]);
    assert_eq!(paths(&new_ps), ["0.0.bias", "0.0.weight"]);
    assert!(paths(&new_st).is_empty());
    let ((ps, st), x) = (expected.setup(&mut Rng::new(0)), Rng::new(1).normal([3, 2]));
    assert_eq!(model.apply(&x, &new_ps, &new_st)?.0, expected.apply(&x, &ps, &st)?.0);
    Ok(())
}

#[test]
fn a_layer_is_wrapped_and_a_block_is_replaced_whole() -> Result<()> {
    let model = chain![Dense::new(2, 2), mlp([2, 3, 2], Tanh)];
    let (ps, st) = model.setup(&mut Rng::new(0));
    let (model, new_ps, st) = replace_layers(&model, &ps, &st, |path, layer, ps, st| {
        if path == "0" {
            *ps = Params::new().with("0", ps.clone());
            return Ok(Some(Arc::new(chain![layer.clone(), Relu])));
        }
        (*ps, *st) = Scale::new([2]).setup(&mut Rng::new(0));
        Ok(Some(Arc::new(Scale::new([2]))))
    })?;
    let x = Rng::new(1).normal([3, 2]);
    let expected = functional::dense(&x, &ps["0.weight"], Some(&ps["0.bias"]), &Relu)?;
    assert_eq!(model.apply(&x, &new_ps, &st)?.0, expected);
    Ok(())
}

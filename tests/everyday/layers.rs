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

/// Gives each layer at one of these paths a new one, with new parameters.
fn replaced(
    model: &Chain,
    (ps, st): (&Params, &State),
    paths: &[&str],
    new: impl Layer + Clone + 'static,
) -> Result<(Chain, Params, State)> {
    replace_layers(model, ps, st, |path, _, ps, st| {
        (*ps, *st) = new.setup(&mut Rng::new(7));
        Ok(paths.contains(&path).then(|| Arc::new(new.clone()) as _))
    })
}

/// The order decides `to_flat`, and a checkpoint is checked against it.
#[test]
fn replacing_gives_the_order_of_a_new_setup_and_keeps_the_mode() -> Result<()> {
    let model = chain![Relu, Dense::new(2, 2), chain![Tanh, BatchNorm::new(2)], Dense::new(2, 2)];
    let (ps, st) = model.setup(&mut Rng::new(0));
    let (st, new) = (st.with_mode(Mode::Test), chain![BatchNorm::new(2)]);
    let (new_model, new_ps, new_st) = replaced(&model, (&ps, &st), &["0", "1", "2.0"], new)?;
    let fresh = new_model.setup(&mut Rng::new(0));
    assert_eq!(fresh.0.with_flat(&new_ps.to_flat()?)?, new_ps);
    assert_eq!(fresh.1.with_mode(Mode::Test), new_st);

    let extra = ps.with("4.weight", Tensor::from(1.0));
    let error = replaced(&model, (&extra, &st), &[], NoOp).unwrap_err();
    assert!(error.to_string().contains("4.weight"), "{error}");
    Ok(())
}

#[test]
fn a_new_tensor_leaves_its_tie_and_a_kept_one_stays_in_it() -> Result<()> {
    let model = Chain::from(Layers::from_iter(vec![Dense::new(2, 2); 3]));
    let (mut ps, st) = model.setup(&mut Rng::new(0));
    ps.tie("0.weight", "1.weight")?;
    ps.tie("0.weight", "2.weight")?;
    ps.freeze("0.weight")?;
    assert_eq!(replaced(&model, (&ps, &st), &[], NoOp)?.1, ps);
    for (path, kept) in [("0", "1.weight"), ("2", "0.weight")] {
        let (_, new, _) = replaced(&model, (&ps, &st), &[path], Dense::new(2, 5))?;
        assert!(new[kept] == ps["0.weight"] && new.is_frozen(kept));
        assert!(!new.child(path).is_frozen("weight"));
        assert_eq!(new.element_count(), 4 + 2 + 2 + 15);
    }

    let (_, wrapped, _) = replace_layers(&model, &ps, &st, |_, layer, ps, _| {
        *ps = Params::new().with("inner", ps.clone());
        Ok(Some(Arc::new(chain!["inner" => layer.clone()])))
    })?;
    assert_eq!(paths(&wrapped), ["0.inner.bias", "0.inner.weight", "1.inner.bias", "2.inner.bias"]);
    assert!(wrapped.is_frozen("2.inner.weight"));
    Ok(())
}

#[derive(Layer)]
struct Stages {
    stages: Vec<Vec<(Scale, Option<Dense>)>>,
    spare: Option<[Scale; 1]>,
}

impl Stages {
    fn forward(&self, this: &Fields, x: &Tensor) -> Result<Tensor> {
        self.stages.iter().flatten().try_fold(x.clone(), |x, (scale, _)| this.call(scale, &x))
    }
}

#[test]
fn lists_options_and_tuples_of_layers_nest() -> Result<()> {
    let (scale, dense) = (Scale::new([1]).without_bias(), Dense::new(1, 1).without_bias());
    let stages = vec![vec![(scale.clone(), None); 2], vec![(scale.clone(), Some(dense))]];
    let model = Stages { stages, spare: Some([scale]) };
    let (ps, st) = model.setup(&mut Rng::new(0));
    let names = ["spare.0", "stages.0.0.0", "stages.0.1.0", "stages.1.0.0", "stages.1.0.1"];
    assert_eq!(paths(&ps), names.map(|name| format!("{name}.weight")));
    let x = Tensor::ones([1, 1], F32);
    assert_eq!(model.apply(&x, &ps.map_leaves(|x| x.full_like(2.0)), &st)?.0, 8.0 * &x);
    for extra in ["stages.2", "stages.0.2", "stages.0.0.1"] {
        let ps = ps.clone().with(&format!("{extra}.weight"), x.clone());
        let error = model.apply(&x, &ps, &st).unwrap_err();
        assert!(error.to_string().contains(&format!("{extra:?}")), "{error}");
    }
    Ok(())
}

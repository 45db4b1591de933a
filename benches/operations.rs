//! Times single operations on images, and `top_k`. `benches/peers/operations.py` runs it beside PyTorch.
//!
//! Each argument is a case, such as `depthwise:32x256x4x4:3:1:1:1`. Each gets a line of JSON with the
//! least seconds for its value and for its gradient, eager and compiled.

use std::time::Instant;

use luxel::prelude::*;

/// The input, the parameters, and the weight of each output in the gradient.
type Operands = (Tensor, Params, Tensor);

fn least_seconds<Y>(mut call: impl FnMut() -> Result<Y>) -> Result<f64> {
    let (start, mut least, mut calls) = (Instant::now(), f64::INFINITY, 0);
    while calls < 10 || start.elapsed().as_secs_f64() < 0.1 {
        let began = Instant::now();
        call()?;
        (least, calls) = (least.min(began.elapsed().as_secs_f64()), calls + 1);
    }
    Ok(least)
}

fn eager_and_compiled<X: Tree + 'static, Y: Tree + 'static>(
    f: impl Fn(&X) -> Result<Y> + Send + Sync + 'static,
    x: &X,
) -> Result<[f64; 2]> {
    let eager = least_seconds(|| f(x))?;
    let compiled = compile(f);
    Ok([eager, least_seconds(|| compiled.call(x))?])
}

fn time_layer(layer: impl Layer + Clone + 'static, x: Tensor) -> Result<Vec<f64>> {
    let (ps, st) = layer.setup(&mut Rng::new(0));
    let dy = Rng::new(1).normal(layer.apply(&x, &ps, &st)?.0.shape());
    let forward = move |(x, ps): &(Tensor, Params)| Ok(layer.apply(x, ps, &st)?.0);
    let value = eager_and_compiled(forward.clone(), &(x.clone(), ps.clone()))?;
    let both = move |(x, ps, dy): &Operands| {
        let (y, pullback) = luxel::vjp(&forward, &(x.clone(), ps.clone()))?;
        Ok((y, pullback.call(dy)?))
    };
    Ok([value, eager_and_compiled(both, &(x, ps, dy))?].concat())
}

fn time(case: &str) -> Result<Vec<f64>> {
    let numbers = |text: &str, separator| -> Vec<usize> {
        text.split(separator).filter_map(|number| number.parse().ok()).collect()
    };
    let [name, shape, options] = case.splitn(3, ':').collect::<Vec<_>>()[..] else {
        panic!("expected NAME:SHAPE:OPTIONS, got {case}")
    };
    let x = Rng::new(2).normal(numbers(shape, 'x'));
    let channels = x.shape()[1];
    match (name, &numbers(options, ':')[..]) {
        ("depthwise", &[kernel, stride, dilation, multiplier]) => {
            let layer = Conv::new(channels, multiplier * channels, vec![kernel; x.rank() - 2]);
            let layer = layer.stride(stride).dilation(dilation).padding(dilation * (kernel / 2));
            time_layer(layer.groups(channels), x)
        }
        ("conv", &[outputs, kernel, stride]) => {
            let layer = Conv::new(channels, outputs, vec![kernel; x.rank() - 2]);
            time_layer(layer.stride(stride).padding(kernel / 2), x)
        }
        ("batch_norm", []) => time_layer(BatchNorm::new(channels), x),
        ("upsample", &[factor]) => {
            time_layer(Upsample::by(factor).interpolation(Interpolation::Linear), x)
        }
        ("top_k", &[k]) => Ok(eager_and_compiled(move |x: &Tensor| Ok(x.top_k(1, k)), &x)?.into()),
        _ => panic!("there is no case {case}"),
    }
}

fn main() -> Result<()> {
    // Cargo appends `--bench`.
    for case in std::env::args().skip(1).filter(|case| !case.starts_with('-')) {
        println!("{:?}", time(&case)?);
    }
    Ok(())
}

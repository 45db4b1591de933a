//! Five programs that failed in Lux.jl's ecosystem where a fused kernel, a derivative mode and a
//! size crossed. Expected values are worked by hand here; `reference/cases/seeds` has PyTorch's.

mod support;

use luxel::functional::{bias_activation, dense};
use luxel::prelude::*;
use luxel_lib_kernels::internal::tuning::{BLOCK, GRAIN_ELEMENTS};
use support::Setting;

fn in_each_setting(scenario: impl Fn(&mut Rng, Setting) -> Result<()>) {
    for setting in Setting::all() {
        scenario(&mut Rng::new(999).with_dtype(setting.dtype), setting).unwrap();
    }
}

/// Set for a device that is only simulated, and so is slow.
fn has_few_sizes() -> bool {
    std::env::var_os("LUXEL_FEW_SIZES").is_some()
}

/// The reference cases' measure.
#[track_caller]
fn assert_close(got: &impl Tree, want: &impl Tree) {
    let (got, want) = (got.to_flat().unwrap(), want.to_flat().unwrap());
    let tolerance = if got.dtype() == F32 { 5e-5 } else { 1e-10 };
    let error = ((&got - &want).abs().max(..) / (1.0 + want.abs().max(..))).item().unwrap();
    assert!(got.shape() == want.shape() && error <= tolerance, "{got} is not {want}");
}

/// The slope of gelu's tanh form.
fn gelu_slope(z: &Tensor) -> Tensor {
    let scale = (2.0 / std::f64::consts::PI).sqrt();
    let t = (scale * (z + 0.044715 * z.pow(3.0))).tanh();
    0.5 * (1.0 + &t) + 0.5 * z * (1.0 - t.square()) * scale * (1.0 + 3.0 * 0.044715 * z.square())
}

#[test]
fn polynomial() {
    in_each_setting(|rng, setting| {
        let x = Tensor::linspace(-2.0, 2.0, 128, rng.dtype()).unsqueeze(1);
        let (x, y) = (x.clone(), x.square() - 2.0 * &x + 0.1 * rng.normal(x.shape()))
            .to_device(&setting.device)?;
        let model = chain![Dense::new(1, 16).activation(Gelu), Dense::new(16, 1)];
        let (mut ps, st) = model.setup(rng).to_device(&setting.device)?;
        let loss = move |ps: &Params| mse(&model.apply(&x, ps, &st)?.0, &y);
        let (mut adam, last_loss) = (Adam::new(0.01).setup(&ps), loss.clone());
        let step = setting.function(move |(ps, adam): &(Params, Optimiser)| {
            let (mut ps, mut adam, grads) = (ps.clone(), adam.clone(), grad(&loss, ps)?);
            adam.update(&mut ps, &grads).map(|()| (ps, adam))
        });
        for _ in 0..300 {
            (ps, adam) = step(&(ps, adam))?;
        }
        assert!(last_loss(&ps)?.item()? < 0.1);
        Ok(())
    });
}

#[test]
fn batched_jacobian_at_every_size_and_chunk_width() {
    in_each_setting(|rng, setting| {
        for n in (1..=64).filter(|n| !has_few_sizes() || [1, 10, 11, 50, 51].contains(n)) {
            let force = |sweep: Sweep| {
                Compact::new().layer("potential", Dense::new(n, n).activation(Gelu)).forward(
                    move |this, x| batched_jacobian_with(|x| this.call("potential", x), x, sweep),
                )
            };
            let (x, (ps, st)): (Tensor, _) =
                (rng.normal([3, n]), force(Sweep::default()).setup(rng))
                    .to_device(&setting.device)?;
            let by_hand = |ps: &Params| {
                let (weight, bias) = (&ps["potential.weight"], &ps["potential.bias"]);
                let y = gelu_slope(&(x.matmul(&weight.transpose()) + bias)).unsqueeze(2) * weight;
                Ok((y.square().sum(..), y))
            };
            let ((_, jacobian), gradient) = value_and_grad(by_hand, &ps)?;
            let reverse = [Sweep::reverse(), Sweep::reverse().chunk_size(n / 2 + 1)];
            let widths =
                (1..=n + 1).filter(|&width| !has_few_sizes() || [1, 8, n].contains(&width));
            for sweep in widths.map(|width| Sweep::forward().chunk_size(width)).chain(reverse) {
                let (layer, st) = (force(sweep), st.clone());
                let both = setting.function(move |(ps, x)| {
                    value_and_grad(
                        |ps| layer.apply(x, ps, &st).map(|(y, _)| (y.square().sum(..), y)),
                        ps,
                    )
                });
                let ((_, y), grads) = both(&(ps.clone(), x.clone()))?;
                assert_eq!(y.shape(), [3, n, n]);
                assert_close(&y, &jacobian);
                assert_close(&grads, &gradient);
            }
        }
        Ok(())
    });
}

#[test]
fn input_jvp_with_flat_parameters() {
    in_each_setting(|rng, setting| {
        let layer = Dense::new(10, 10).activation(Tanh);
        let ((ps, st), x, v) = (layer.setup(rng), rng.normal([20, 10]), rng.normal([20, 10]))
            .to_device(&setting.device)?;
        let like = ps.clone();
        let pushed = setting.function(move |[flat, x, v]: &[Tensor; 3]| {
            let net = layer.bind(&like.with_flat(flat)?, &st);
            jvp(|x| net.call(x), x, v)
        });
        let (y, dy) = pushed(&[ps.to_flat()?, x.clone(), v.clone()])?;
        assert_close(&y, &(x.matmul(&ps["weight"].transpose()) + &ps["bias"]).tanh());
        assert_close(&dy, &((1.0 - y.square()) * v.matmul(&ps["weight"].transpose())));
        Ok(())
    });
}

#[test]
fn any_subset_of_a_dense_layers_arguments_may_be_active() {
    in_each_setting(|rng, setting| {
        let draw =
            |rng: &mut Rng| [rng.normal([20, 10]), 0.3 * rng.normal([10, 10]), rng.normal([10])];
        let (all, tangents, dy) =
            (draw(rng), draw(rng), rng.normal([20, 10])).to_device(&setting.device)?;
        let ([x, weight, bias], [dx, dweight, dbias]) = (&all, &tangents);
        let slope = 1.0 - (x.matmul(&weight.transpose()) + bias).tanh().square();
        let pushed =
            [dx.matmul(&weight.transpose()), x.matmul(&dweight.transpose()), dbias.clone()];
        let dz = &dy * &slope;
        let pulled = [dz.matmul(weight), dz.transpose().matmul(x), dz.sum(0)];

        for subset in 1..8 {
            let active = |from: &[Tensor; 3]| {
                [0, 1, 2].map(|i| (subset >> i & 1 == 1).then(|| from[i].clone()))
            };
            let constants = all.clone();
            let f = move |active: &[Option<Tensor>; 3]| {
                let [x, weight, bias] =
                    [0, 1, 2].map(|i| active[i].as_ref().unwrap_or(&constants[i]));
                dense(x, weight, Some(bias), &Tanh)
            };
            let expected = active(&pushed)
                .into_iter()
                .flatten()
                .fold(slope.zeros_like(), |sum, term| sum + &slope * term);
            let both = setting
                .function(move |(x, dx, dy)| Ok((jvp(&f, x, dx)?.1, vjp(&f, x)?.1.call(dy)?)));
            let (forward, reverse) = both(&(active(&all), active(&tangents), dy.clone()))?;
            assert_close(&forward, &expected);
            assert_close(&reverse, &active(&pulled));
        }
        Ok(())
    });
}

/// A convolution of one input channel, as a sum of shifted copies.
fn shifted_sum(x: &Tensor, weight: &Tensor) -> Tensor {
    let taps = weight.flatten_from(1).unstack(1).into_iter().enumerate();
    let term = |(tap, factors): (usize, Tensor)| {
        let offsets = &[tap / 3, tap % 3][4 - x.rank()..];
        let shift = |x: Tensor, (axis, offset): (usize, &usize)| {
            x.slice(axis, *offset..x.shape()[axis] - 2 + offset)
        };
        (2..).zip(offsets).fold(x.clone(), shift) * factors.reshape(&[2, 1, 1][..x.rank() - 1])
    };
    taps.map(term).reduce(|a, b| a + b).unwrap()
}

#[test]
fn fused_convolution() {
    in_each_setting(|rng, setting| {
        for (shape, has_bias) in
            [&[32, 1, 782][..], &[32, 1, 28, 28]].into_iter().flat_map(|s| [(s, true), (s, false)])
        {
            for activation in [Relu, Gelu] {
                let layer =
                    Conv::new(1, 2, &[3, 3][4 - shape.len()..]).activation(activation.clone());
                let layer = if has_bias { layer } else { layer.without_bias() };
                let ((ps, st), x) =
                    (layer.setup(rng), rng.normal(shape)).to_device(&setting.device)?;
                let fused = move |(x, ps): &(Tensor, Params)| {
                    Ok(layer.apply(x, ps, &st)?.0.square().sum(..))
                };
                let both = setting.function(move |at| Ok((fused(at)?, grad(&fused, at)?)));
                let by_hand = |(x, ps): &(Tensor, Params)| {
                    let bias = ps.get("bias").map_or(x.at(0, 0).zeros_like().sum(..), |bias| {
                        bias.reshape(&[2, 1, 1][..x.rank() - 1])
                    });
                    Ok(activation.call(&(shifted_sum(x, &ps["weight"]) + bias)).square().sum(..))
                };
                let at = (x, ps);
                let ((loss, got), want) = (both(&at)?, grad(by_hand, &at)?);
                assert_close(&loss, &by_hand(&at)?);
                assert_close(&got.0, &want.0);
                assert_close(&got.1, &want.1);
            }
        }
        Ok(())
    });
}

#[test]
fn bias_activation_on_both_sides_of_every_threshold() {
    type Slope = fn(&Tensor) -> Tensor;
    let own_relu: (Activation, Slope) =
        ((|x: &Tensor| x.maximum(0.0)).into(), |z| z.greater(0.0).cast(z.dtype()));
    // A formula's cost decides at which number of blocks it starts to use threads.
    let edges = (1..=2 * GRAIN_ELEMENTS / BLOCK).map(|blocks| blocks * BLOCK).chain([100_000]);
    let edges = edges.filter(|&len| !has_few_sizes() || len == BLOCK || len == 100_000);
    let all_rows: Vec<_> = edges.flat_map(|len| [len / 10, len / 10 + 1]).chain([10]).collect();
    in_each_setting(|rng, setting| {
        for ((activation, slope), &rows) in [(Gelu, gelu_slope as Slope), own_relu.clone()]
            .iter()
            .flat_map(|a| all_rows.iter().map(move |r| (a, r)))
        {
            for bias in [Some(rng.normal([10])), None] {
                let at = (rng.normal([rows, 10]), bias).to_device(&setting.device)?;
                let (before, z) = (1.0 * &at.0, at.1.iter().fold(at.0.clone(), |x, bias| x + bias));
                let own = activation.clone();
                let f = move |(x, bias): &(Tensor, Option<Tensor>)| {
                    bias_activation(x.clone(), bias.as_ref(), 1, &own)
                };
                let both =
                    setting.function(move |at| Ok((f(at)?, grad(|at| Ok(f(at)?.sum(..)), at)?)));
                let (y, (dx, dbias)) = both(&at)?;
                assert_close(&dx, &slope(&z));
                assert_close(
                    &(dx.sum(0), dbias),
                    &(dx.sum(0), at.1.as_ref().map(|_| slope(&z).sum(0))),
                );

                let reusing = bias_activation(1.0 * &at.0, at.1.as_ref(), 1, activation)?;
                assert_eq!([reusing, y], [activation.call(&z), activation.call(&z)]);
                assert_eq!(at.0, before, "a buffer that is still held was reused");
            }
        }
        Ok(())
    });
}

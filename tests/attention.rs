//! Attention in blocks against its plain formula, with groups, masks and biases, under each transform.

#[allow(dead_code)]
mod support;

use luxel::functional::{AttentionOptions, attention, attention_weights};
use luxel::prelude::*;
use support::Setting;

type Operands = [Tensor; 3];

#[derive(Clone, Default)]
struct Case {
    is_causal: bool,
    mask: Option<Tensor>,
    bias: Option<Tensor>,
}

impl Case {
    fn options(&self, like: &Tensor) -> Result<AttentionOptions> {
        let Self { mask, bias, .. } = self;
        let (mask, bias) =
            (mask.clone(), bias.to_float(like.dtype())?).to_device(&like.device())?;
        let options = mask.iter().fold(AttentionOptions::default(), AttentionOptions::mask);
        let options = bias.iter().fold(options, AttentionOptions::bias);
        Ok(if self.is_causal { options.causal() } else { options })
    }

    fn found(&self, [q, k, v]: &Operands) -> Result<Tensor> {
        attention(q, k, v, &self.options(q)?)
    }

    /// With all the scores at once, and the shared heads copied.
    fn plain(&self, [q, k, v]: &Operands) -> Result<Tensor> {
        let (heads, shared) = (q.shape()[1], k.shape()[1]);
        let owners =
            Tensor::from(Vec::from_iter((0..heads).map(|head| (head * shared / heads) as i64)));
        let (k, v) = (k.index_select(1, &owners)?, v.index_select(1, &owners)?);
        let scores = q.matmul(&k.transpose()) / (q.shape()[3] as f64).sqrt();
        let all = Tensor::ones(scores.shape(), DType::Bool);
        let sees =
            self.mask.iter().fold(if self.is_causal { all.tril(0) } else { all }, |a, b| a & b);
        let weights = sees.select(self.bias.iter().fold(scores, |a, b| a + b).exp(), 0.0);
        let totals = weights.sum(keep(3));
        Ok((weights / totals.equal(0.0).select(1.0, &totals)).matmul(&v))
    }
}

/// Two samples, with four heads of queries on two of keys.
fn operands(queries: usize, keys: usize, [width, outputs]: [usize; 2]) -> Operands {
    let mut rng = Rng::new(3).with_dtype(F64);
    [[2, 4, queries, width], [2, 2, keys, width], [2, 2, keys, outputs]]
        .map(|shape| rng.normal(shape))
}

fn cases(queries: usize, keys: usize) -> Vec<Case> {
    let mut rng = Rng::new(4).with_dtype(F64);
    let padding =
        Tensor::arange(keys).less(Tensor::from([keys as i64 / 3, 0]).reshape([2, 1, 1, 1]));
    let scattered = rng.uniform([4, queries, keys]).less(0.7) & rng.uniform([queries, 1]).less(0.9);
    let slopes = Tensor::arange(keys).cast(F64) * rng.uniform([4, 1, 1]) / keys as f64;
    vec![
        Case::default(),
        Case { is_causal: true, ..Case::default() },
        Case { mask: Some(padding), ..Case::default() },
        Case { is_causal: true, mask: Some(scattered.clone()), bias: None },
        Case { is_causal: true, mask: None, bias: Some(slopes) },
        Case {
            is_causal: false,
            mask: None,
            bias: Some(scattered.select(rng.normal([queries, keys]), f64::NEG_INFINITY)),
        },
    ]
}

#[track_caller]
fn assert_close(got: &impl Tree, want: &impl Tree, tolerance: f64) -> Result<()> {
    for (index, (got, want)) in got.leaves().iter().zip(want.leaves()).enumerate() {
        let error = (got.cast(F64).to_device(&Device::Cpu)? - &want).abs().max(..).item()?;
        assert!(
            error <= tolerance * (1.0 + want.abs().max(..).item()?),
            "result {index} is off by {error}"
        );
    }
    Ok(())
}

fn with_gradient(
    f: impl Fn(&Operands) -> Result<Tensor>,
    x: &Operands,
) -> Result<(Tensor, Operands)> {
    let ((_, y), slopes) = value_and_grad(|x| f(x).map(|y| (y.sin().sum(..), y)), x)?;
    Ok((y, slopes))
}

#[test]
fn values_and_gradients_on_both_sides_of_the_blocks() -> Result<()> {
    for (queries, keys, widths) in
        [(5, 7, [3, 2]), (256, 256, [16, 32]), (301, 259, [5, 19]), (33, 2050, [17, 1])]
    {
        let x = operands(queries, keys, widths);
        for case in cases(queries, keys) {
            let want = with_gradient(|x| case.plain(x), &x)?;
            for setting in Setting::all() {
                let own = case.clone();
                let f = setting.function(move |x| with_gradient(|x| own.found(x), x));
                let got = f(&x.to_float(setting.dtype)?.to_device(&setting.device)?)?;
                assert_close(&got, &want, if setting.dtype == F64 { 1e-12 } else { 2e-5 })?;
            }
        }
    }
    Ok(())
}

#[test]
fn higher_derivatives_and_vmap_go_through_the_blocks() -> Result<()> {
    fn nested(f: &dyn Fn(&Operands) -> Result<Tensor>, x: &Operands) -> Result<Vec<Tensor>> {
        let (along, loss) = (x.map_leaves(Tensor::cos), |x: &Operands| Ok(f(x)?.sin().sum(..)));
        let of_slopes = |x: &Operands| grad(loss, x)?.map_leaves(Tensor::sin).tree_dot(&along);
        let of_tangent = |x: &Operands| Ok(jvp(f, x, &along)?.1.square().sum(..));
        let with_queries = |q: &Tensor| grad(loss, &[q.clone(), x[1].clone(), x[2].clone()]);
        let members = stack([&x[0], &along[0]], 0);
        let mapped = grad(
            |all| Ok(vmap(|q| f(&[q.clone(), x[1].clone(), x[2].clone()]), all)?.sin().sum(..)),
            &members,
        )?;
        let second = (
            hvp(loss, x, &along)?,
            grad(of_slopes, x)?,
            grad(of_tangent, x)?,
            jvp(of_tangent, x, &along)?,
        );
        Ok((second, vmap(with_queries, &members)?, mapped, hvp(of_slopes, x, &along)?).leaves())
    }
    let x = operands(270, 250, [3, 2]);
    for case in cases(270, 250).into_iter().step_by(3) {
        let want = nested(&|x| case.plain(x), &x)?;
        assert_close(&nested(&|x| case.found(x), &x)?, &want, 1e-11)?;
        assert_close(&compile(move |x| nested(&|x| case.found(x), x)).call(&x)?, &want, 1e-11)?;
    }
    Ok(())
}

#[test]
fn nan_in_padding_reaches_neither_the_output_nor_a_gradient() -> Result<()> {
    for (queries, padding) in [(1, 1), (300, 300)] {
        for [key, value] in [[f64::NAN, 0.0], [0.0, f64::NAN]] {
            let column = |start: [f64; 2], rest| {
                Tensor::from([&start[..], &vec![rest; padding]].concat()).unsqueeze(1)
            };
            let (k, v) = (column([1.0, 2.0], key), column([4.0, 8.0], value));
            let options = AttentionOptions::default().mask(&Tensor::arange(2 + padding).less(2.0));
            let (q, f) =
                (Tensor::zeros([queries, 1], F64), |q: &Tensor| attention(q, &k, &v, &options));
            assert_eq!(f(&q)?, q.full_like(6.0));
            assert_eq!(grad(|q| Ok(f(q)?.sum(..)), &q)?, q.full_like(1.0));
        }
    }
    Ok(())
}

#[test]
fn large_scores_keep_their_digits_and_nan_shows() -> Result<()> {
    let keys =
        concat([Tensor::zeros([298, 1], F32), Tensor::from([[30_000.0_f32], [30_001.0]])], 0);
    let (q, v) =
        (Tensor::ones([300, 1], F32), Tensor::arange(300).equal(299.0).cast(F32).unsqueeze(1));
    let f = |k: &Tensor| Ok(attention(&q, k, &v, &AttentionOptions::default())?.mean(..));
    let weight = 1.0 / (1.0 + (-1.0_f64).exp());
    assert!((f(&keys)?.item()? - weight).abs() < 1e-6);
    assert!((grad(f, &keys)?.at(0, 299).item()? - weight * (1.0 - weight)).abs() < 1e-6);
    assert!(f(&v.equal(1.0).select(f64::NAN, &keys))?.item()?.is_nan());
    Ok(())
}

#[test]
fn a_gradients_memory_is_linear_in_the_length() -> Result<()> {
    let peak = |length: usize, has_bias: bool| {
        let bias = has_bias.then(|| Tensor::ones([length], F32));
        let case = Case { is_causal: true, mask: None, bias };
        let plan = compile(move |x| with_gradient(|x| case.found(x), x))
            .plan(&operands(length, length, [16; 2]).to_float(F32)?)?;
        Ok::<_, Error>(plan.peak_bytes() + plan.captured_bytes())
    };
    for has_bias in [false, true] {
        let (short, long) = (peak(2048, has_bias)?, peak(8192, has_bias)?);
        assert!(long < 5 * short && long < 150 << 20, "{short} bytes grow to {long}");
    }
    Ok(())
}

#[test]
fn the_weights_give_the_output() -> Result<()> {
    let [q, k, v] = operands(5, 7, [3, 2]);
    for case in cases(5, 7) {
        let (options, copied) =
            (case.options(&q)?, v.index_select(1, &Tensor::from([0_i64, 0, 1, 1]))?);
        assert_close(
            &attention_weights(&q, &k, &options)?.matmul(&copied),
            &attention(&q, &k, &v, &options)?,
            1e-14,
        )?;
    }
    let refusal = |k: &Tensor, options| attention(&q, k, k, &options).unwrap_err().to_string();
    assert!(refusal(&q.slice(1, ..3), AttentionOptions::default()).contains("expected shapes"));
    assert!(
        refusal(&k, AttentionOptions::default().bias(&Tensor::ones([7], F32)))
            .contains("the bias must be f64")
    );
    Ok(())
}

//! `f16` and `bf16`. The reference cases cover each operation in them.

use luxel::prelude::*;

use crate::{compare, gpu};

const HALVES: [DType; 2] = [DType::F16, DType::BF16];

#[test]
fn casts_round_as_on_the_cpu() {
    let ties = [257.0, 259.0, 2049.0, 2051.0, 65519.0, 65520.0, 3.4e38];
    let small = [0.0, 1e-40, 2.9e-8, 3e-8, 9e-8, 6.1e-5, 0.1];
    let x = Tensor::from([&ties[..], &small, &[f64::INFINITY, f64::NAN]].concat());
    let x = concat([-&x, x], 0);
    for dtype in HALVES {
        for from in [F32, F64] {
            compare(move |x: &Tensor| Ok(x.cast(dtype)), &x.cast(from));
        }
        compare(|x: &Tensor| Ok([F32, F64].map(|to| x.cast(to))), &x.cast(dtype));
    }
}

#[test]
fn moves_and_exact_products_keep_their_bits() {
    for dtype in HALVES {
        let x = (4.0 * Rng::new(0).normal([7, 33])).round().cast(dtype);
        let f = |x: &Tensor| {
            let joined = concat([x.flip([1]), x.slice(0, 1..4)], 0);
            Ok([joined.transpose(), joined.matmul(&x.transpose()).relu() * 0.1, x.sum(1)])
        };
        compare(f, &x);
    }
}

#[test]
fn loss_scaling_finds_the_same_scale() -> Result<()> {
    let train = |device: Device| -> Result<[f64; 2]> {
        let model = AlternatePrecision::new(Dense::new(2, 1), DType::F16);
        let (ps, st) = model.setup(&mut Rng::new(0)).to_device(&device)?;
        let x = Rng::new(1).normal([8, 2]).to_device(&device)?;
        let batch = (x.clone(), 100.0 * x.sum(keep(1)));
        let mut trainer =
            Trainer::new(model, ps, st, Adam::new(1.0), supervised(mse)).loss_scaling();
        (0..3).try_for_each(|_| trainer.step(&batch).map(drop))?;
        Ok([trainer.loss_scale()?, trainer.evaluate(&batch)?.item()?])
    };
    let ([scale, loss], [cpu_scale, cpu_loss]) = (train(gpu())?, train(Device::Cpu)?);
    assert!(scale == cpu_scale && scale < 65536.0);
    assert!((loss / cpu_loss - 1.0).abs() < 1e-3);
    Ok(())
}

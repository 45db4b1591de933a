//! Derivatives, which are functions like any other.

use luxel::prelude::*;

use crate::compare::{check, check_batches, normal};

fn bound(model: impl Layer, dtype: DType) -> impl Fn(&Tensor) -> Result<Tensor> {
    let (ps, st) = model.setup(&mut Rng::new(3).with_dtype(dtype));
    move |x| Ok(model.apply(x, &ps, &st.with_mode(Mode::Test))?.0)
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn per_sample_derivatives_keep_a_dynamic_batch() {
    for dtype in [F32, F64] {
        let points = |batch| normal([batch, 3], dtype);
        let u = bound(
            chain![Dense::new(3, 8).activation(Gelu), LayerNorm::new([8]), Dense::new(8, 1)],
            dtype,
        );
        let field = bound(mlp([3, 8, 3], Tanh), dtype);
        check_batches("gradient", |x| gradient(&u, x), points);
        check_batches("laplacian", |x| laplacian(&u, x), points);
        check_batches("divergence", |x| divergence(&field, x), points);
        check_batches("batched_jacobian", |x| batched_jacobian(&field, x), points);
        check_batches("Hessians", |x| batched_jacobian(|x| gradient(&u, x), x), points);
        check_batches("vmap of grad", |x| vmap(|x| grad(|x| Ok(u(x)?.sum(..)), x), x), points);
        check_batches("vmap of a model", |x| vmap(&u, x), points);
        let curve = bound(mlp([1, 8, 2], Tanh), dtype);
        check_batches(
            "derivatives",
            |x| derivatives::<4, _>(&curve, x),
            |batch| normal([batch, 1], dtype),
        );
    }
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn a_wide_jacobian_is_not_cut_into_chunks_at_a_large_batch() {
    let field = bound(mlp([40, 512, 40], Tanh), F32);
    check_batches(
        "batched_jacobian",
        |x| batched_jacobian(&field, x),
        |batch| normal([batch.min(20), 40], F32),
    );
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn the_gradient_of_a_mean_loss_follows_the_batch() {
    for dtype in [F32, F64] {
        let model = chain![
            Conv::new(2, 4, [3, 3]).stride(2).padding(1).groups(2).activation(Tanh),
            BatchNorm::new(4).without_tracking(),
            MaxPool::new([2, 2]).stride(1),
            MeanPool::new([2, 2]).padding(1),
            ConvTranspose::new(4, 1, [2, 2]).stride(2),
            Flatten,
            Dense::new(16, 3),
        ];
        let (ps, st) = model.setup(&mut Rng::new(0).with_dtype(dtype));
        let step = |(x, labels): &(Tensor, Tensor)| {
            let loss =
                |(ps, x): &(Params, Tensor)| cross_entropy(&model.apply(x, ps, &st)?.0, labels);
            grad(loss, &(ps.clone(), x.clone()))
        };
        let batch =
            |len| (normal([len, 2, 8, 7], dtype), normal([len], F32).greater(0.0).cast(I64));
        check_batches("a training step", step, batch);
    }
}

#[test]
#[ignore = "needs LUXEL_PYTHON"]
fn whole_jacobians_checkpoints_and_compiled_functions() {
    for dtype in [F32, F64] {
        let (field, x) = (bound(mlp([3, 8, 2], Softplus), dtype), normal([3], dtype));
        check("jacobian", |x| jacobian(&field, x), &x);
        check("hessian", |x| hessian(|x| Ok(field(x)?.square().sum(..)), x), &x);
        let compiled = compile(|x: &Tensor| Ok(x.softmax(0).log().sum(..)));
        check("compiled", |x| Ok((compiled.call(x)?, grad(|x| compiled.call(x), x)?)), &x);
        check("checkpoint", |x| grad(|x| checkpoint(|x: &Tensor| Ok(x.sin().prod(..)), x), x), &x);
    }
}

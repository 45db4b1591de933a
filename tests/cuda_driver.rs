//! What the back end asks of the driver, and what it does when a library is missing. These need the
//! stand-in, one at a time, and `scripts/test-cuda` sets each one's surroundings.

use std::ffi::CStr;

use luxel::prelude::*;
use luxel::{CudaMatmul, set_cuda_matmul};
use luxel_lib_kernels::internal::stand_in_count;

/// How often `work` makes each of these calls.
fn count<const N: usize>(calls: [&CStr; N], work: impl FnOnce() -> Result<()>) -> Result<[u64; N]> {
    let so_far = |call| stand_in_count(call).expect("the driver is the stand-in");
    let before = calls.map(so_far);
    work().map(|()| std::array::from_fn(|i| so_far(calls[i]) - before[i]))
}

const WAITS: [&CStr; 5] = [
    c"cuStreamSynchronize",
    c"cuMemcpyDtoHAsync_v2",
    c"cuMemcpyHtoDAsync_v2",
    c"cuMemAlloc_v2",
    c"cuModuleLoadDataEx",
];

fn network() -> Result<(Chain, Params, State, Tensor)> {
    let (model, mut rng) =
        (chain![Dense::new(2, 8).activation(Gelu), Dense::new(8, 1)], Rng::new(0));
    let ((ps, st), x) = (model.setup(&mut rng), rng.normal([10, 2])).to_device(&require_gpu()?)?;
    Ok((model, ps, st, x))
}

#[test]
fn installed_a_warm_eager_step_never_waits_copies_allocates_or_compiles() -> Result<()> {
    let (model, mut ps, st, x) = network()?;
    let mut adam = Adam::new(0.01).setup(&ps);
    let mut step = || {
        let gradient = grad(|ps| Ok(model.apply(&x, ps, &st)?.0.square().mean(..)), &ps)?;
        adam.update(&mut ps, &gradient)
    };
    (0..3).try_for_each(|_| step())?;
    assert_eq!(count(WAITS, step)?, [0; 5]);
    Ok(())
}

#[test]
fn installed_only_a_users_indices_are_waited_for() -> Result<()> {
    let (.., x) = network()?;
    let (pool, index) = (MaxPool::new([2]), x.argsort(0));
    let (ps, st) = pool.setup(&mut Rng::new(0));
    let own = |x: &Tensor| {
        let padded = x.sort(0).pad([(1, 1), (1, 1)], PadMode::Reflect);
        Ok(pool.apply(&padded.unsqueeze(0), &ps, &st)?.0.sum(..))
    };
    assert_eq!(count([c"cuMemcpyDtoHAsync_v2"], || grad(own, &x).map(drop))?, [0]);
    assert_eq!(count([c"cuMemcpyDtoHAsync_v2"], || x.gather(0, &index).map(drop))?, [1]);
    Ok(())
}

#[test]
fn installed_a_warm_compiled_step_is_one_graph_and_two_copies() -> Result<()> {
    let (model, ps, st, x) = network()?;
    let residual = |net: &Bound, x: &Tensor| Ok(laplacian(|x| net.call(x), x)?.square().mean(..));
    let mut trainer = Trainer::new(model, ps, st, Adam::new(0.01), residual);
    let mut step = || {
        trainer.optimiser_mut().set_learning_rate(0.001)?;
        trainer.step(&x).map(drop)
    };
    (0..3).try_for_each(|_| step())?;
    assert_eq!(
        count([c"cuGraphLaunch", c"cuLaunchKernel", c"cublasSgemmStridedBatched"], &mut step)?,
        [1, 2, 0]
    );
    assert_eq!(count(WAITS, step)?, [1, 1, 0, 0, 0], "it reads only whether the step was finite");
    Ok(())
}

#[test]
fn installed_a_fused_layer_is_one_kernel_and_reuses_its_input() -> Result<()> {
    let (.., x) = network()?;
    let (layer, bias) = (Conv::new(2, 3, [1]).activation(|x: &Tensor| x.sin() * x), x.at(0, 0));
    let (ps, st) = layer.setup(&mut Rng::new(0)).to_device(&x.device())?;
    assert_eq!(
        count([c"cuLaunchKernel"], || layer.apply(&x.unsqueeze(2), &ps, &st).map(drop))?,
        [1]
    );
    let own = 2.0 * &x;
    luxel::release_cached_memory();
    let fused = || functional::bias_activation(own, Some(&bias), 1, &Gelu).map(drop);
    assert_eq!(count([c"cuLaunchKernel", c"cuMemAlloc_v2"], fused)?, [1, 0]);
    Ok(())
}

#[test]
fn installed_tf32_is_used_only_when_asked_for() -> Result<()> {
    let (.., x) = network()?;
    let (f, exact) = (
        compile(|x: &Tensor| Ok(x.matmul(&x.transpose()))),
        x.cast(F64).matmul(&x.cast(F64).transpose()),
    );
    for (choice, calls) in [
        (CudaMatmul::Tf32, 1),
        (CudaMatmul::Builtin, 0),
        (CudaMatmul::Cublas, 1),
        (CudaMatmul::Auto, 1),
    ] {
        set_cuda_matmul(choice)?;
        assert_eq!(
            count([c"cublasSgemmStridedBatched"], || x
                .matmul(&x.transpose())
                .device()
                .synchronize())?,
            [calls]
        );
        let error = (f.call(&x)?.cast(F64) - &exact).abs().max(..).item()?;
        assert_eq!(error > 1e-5, choice == CudaMatmul::Tf32, "{choice:?} is off by {error}");
    }
    Ok(())
}

/// The stand-in has 16 MiB.
#[test]
fn installed_a_full_gpu_frees_its_cache_and_tries_again() -> Result<()> {
    let upload =
        |mebibytes: usize| Tensor::from(vec![0_u8; mebibytes << 20]).to_device(&require_gpu()?);
    (9..14).try_for_each(|size| upload(size).map(drop))?;
    let held = upload(10)?;
    assert!(
        upload(10).unwrap_err().to_string().contains("cannot allocate 10485760 bytes on cuda:0")
    );
    drop(held);
    upload(10).map(drop)
}

/// Each plan holds over 2 of the stand-in's 16 MiB.
#[test]
fn installed_a_full_gpu_frees_the_memory_of_idle_plans() -> Result<()> {
    let (gpu, f) = (require_gpu()?, compile(|x: &Tensor| Ok(x.at(0, 1) + 1.0)));
    let call = |extra: usize| {
        let x = Tensor::from(vec![1.0_f32; (1 << 19) + extra]).to_device(&gpu)?;
        f.call(&x)?.item().map(|y| assert_eq!(y, 2.0))
    };
    (0..8).chain(0..8).try_for_each(call)?;
    let builds = || count([c"cuGraphInstantiate_v2"], || call(7));
    assert_eq!(builds()?, [0]);
    luxel::release_cached_memory();
    assert_eq!(builds()?, [1]);
    Ok(())
}

#[test]
fn broken_cublas_is_an_error_only_when_asked_for() -> Result<()> {
    let x = Tensor::from([[1.0, 2.0], [3.0, 4.0]]).to_device(&require_gpu()?)?;
    let square = compile(|x: &Tensor| Ok(x.matmul(x)));
    for product in [x.matmul(&x), square.call(&x)?] {
        assert_eq!(product.to_vec::<f64>()?, [7.0, 10.0, 15.0, 22.0]);
    }
    set_cuda_matmul(CudaMatmul::Cublas)?;
    assert!(square.call(&x).unwrap_err().to_string().contains("using cuBLAS"));
    Ok(())
}

#[test]
fn without_cublas_products_still_work() -> Result<()> {
    let x = Tensor::from([[1.0, 2.0], [3.0, 4.0]]).to_device(&require_gpu()?)?;
    assert_eq!(x.matmul(&x).to_vec::<f64>()?, [7.0, 10.0, 15.0, 22.0]);
    assert!(
        set_cuda_matmul(CudaMatmul::Tf32)
            .unwrap_err()
            .to_string()
            .contains("pip install nvidia-cublas")
    );
    Ok(())
}

#[test]
fn without_nvrtc_it_falls_back_and_says_what_to_install() {
    assert_eq!(gpu_device(), Device::Cpu);
    assert!(require_gpu().unwrap_err().to_string().contains("pip install nvidia-cuda-nvrtc"));
}

#[test]
fn without_a_driver_it_falls_back_and_says_why() {
    assert_eq!(gpu_device(), Device::Cpu);
    for error in
        [require_gpu().unwrap_err(), Tensor::from(1.0).to_device(&Device::Cuda(0)).unwrap_err()]
    {
        assert!(error.to_string().contains("there is no NVIDIA driver"), "{error}");
    }
}

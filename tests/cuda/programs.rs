//! Compiled functions and training.

use luxel::prelude::*;
use luxel_core::internal::{Cpu, Executable, Kernel, Switches, TensorInternals};

use crate::{MATMUL, assert_agree, compare, gpu};

fn model() -> Chain {
    chain![Dense::new(2, 8).activation(Tanh), Dense::new(8, 3)]
}

fn batch(rows: usize) -> (Tensor, Tensor) {
    let x = Rng::new(1).with_dtype(F64).normal([rows, 2]);
    (x.clone(), x.argmax(1))
}

fn trainer() -> Trainer<(Tensor, Tensor)> {
    let (ps, st) = model().setup(&mut Rng::new(0).with_dtype(F64));
    Trainer::new(model(), ps, st, Adam::new(0.01), supervised(cross_entropy))
}

#[test]
fn a_trainer_moves_in_the_middle_of_a_run() -> Result<()> {
    let mut on_cpu = trainer();
    on_cpu.step(&batch(10))?;
    let mut on_gpu = [on_cpu.to_device(&gpu())?, on_cpu.to_device(&gpu())?.eager()];
    for (step, batch) in (1..).zip(DataLoader::new(&batch(25), 10)?.on_device(&gpu()).epoch()) {
        let batch = batch?;
        on_cpu.optimiser_mut().set_learning_rate(0.01 * f64::from(step))?;
        let expected = on_cpu.step(&batch.to_device(&Device::Cpu)?)?;
        for trainer in &mut on_gpu {
            trainer.optimiser_mut().set_learning_rate(0.01 * f64::from(step))?;
            assert_agree(&trainer.step(&batch)?, &expected);
        }
    }
    on_gpu.iter().for_each(|trainer| assert_agree(&trainer.leaves(), &on_cpu.leaves()));

    let (predictor, mut y) =
        (Predictor::new(model(), on_gpu[0].params(), on_gpu[0].state())?, [0.0; 3]);
    predictor.call_into(&[0.5, 1.0], [1, 2], &mut y)?;
    let expected = model().apply(&Tensor::from([[0.5, 1.0]]), on_cpu.params(), on_cpu.state())?.0;
    assert_agree(&Tensor::from([y]).to_device(&gpu())?, &expected);
    Ok(())
}

#[test]
fn a_bad_batch_is_an_error_and_changes_nothing() -> Result<()> {
    let ((x, labels), compiled) = (batch(4).to_device(&gpu())?, trainer().to_device(&gpu())?);
    for mut trainer in [compiled.clone(), compiled.eager()] {
        let before = trainer.leaves();
        for (batch, kind) in [
            ((x.clone(), &labels + 3.0), ErrorKind::Index),
            ((&x / 0.0, labels.clone()), ErrorKind::NotFinite),
        ] {
            assert_eq!(trainer.step(&batch).unwrap_err().kind(), kind);
        }
        assert_eq!(trainer.leaves(), before);
        trainer.step(&(x.clone(), labels.clone()))?;
    }
    Ok(())
}

#[test]
fn results_outlive_the_next_call() -> Result<()> {
    let f = compile(|x: &Tensor| Ok(x.exp().cumsum(0)));
    let inputs = [Tensor::from([0.0, 1.0]), Tensor::from([2.0, 3.0]), Tensor::zeros([2], F64)];
    let results = inputs.to_device(&gpu())?.map(|x| f.call(&x).unwrap());
    assert_agree(&results, &inputs.map(|x| x.exp().cumsum(0)));
    Ok(())
}

#[test]
fn plans_tell_the_captured_views_of_one_tensor_apart() -> Result<()> {
    let views = |w: &Tensor| [w.transpose(), w.flip([1]), w.slice(1, ..2), w.slice(1, 1..)];
    let w = Rng::new(0).with_dtype(F64).normal([3, 3]);
    let captured = w.to_device(&gpu())?;
    let f = compile(move |x: &Tensor| Ok(views(&captured).map(|view| x.matmul(&view))));
    for rows in [1, 2] {
        let x = w.slice(0, ..rows);
        assert_agree(&f.call(&x.to_device(&gpu())?)?, &views(&w).map(|view| x.matmul(&view)));
    }
    Ok(())
}

#[test]
fn more_operands_than_a_kernel_takes_as_arguments() {
    let terms: Vec<_> = Rng::new(0).with_dtype(F64).normal([300, 3]).unstack(0);
    compare(
        |terms: &Vec<Tensor>| Ok(terms.iter().fold(terms[0].clone(), |sum, term| 0.5 * sum + term)),
        &terms,
    );
}

#[test]
fn plain_rust_and_transforms_around_a_graph() -> Result<()> {
    let cube_root = |x: &Tensor| {
        Tensor::from_vec(x.to_vec()?.into_iter().map(f64::cbrt).collect(), x.shape())?
            .to_device(&x.device())
    };
    let cube_root = custom_jvp(cube_root, |_, y, dx| Ok(dx / (3.0 * y.square())))
        .output_like(|x| Ok(x.clone()));
    let inner = compile(move |x: &Tensor| Ok(cube_root.call(&x.exp())?.sin()));
    compare(move |x: &Tensor| laplacian(|x| inner.call(x), x), &batch(3).0);
    check_derivatives(|x| Ok(x.softmax(1)), &batch(3).0.to_device(&gpu())?, 2)
}

#[test]
fn threads_share_a_gpu_and_get_the_same_bits() -> Result<()> {
    let _choice = MATMUL.lock();
    let batch = batch(20).to_device(&gpu())?;
    let shared = trainer().to_device(&gpu())?;
    let train = || {
        let mut trainers = [shared.clone(), shared.clone().eager()];
        (0..3).for_each(|_| {
            trainers.iter_mut().for_each(|trainer| _ = trainer.step(&batch).unwrap())
        });
        luxel::release_cached_memory();
        trainers.leaves()
    };
    let results = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(train)).map(|thread| thread.join().unwrap())
    });
    assert!(results.iter().all(|leaves| *leaves == results[0]));
    Ok(())
}

#[test]
fn a_gpu_runs_a_program_that_was_lowered_for_the_cpu() -> Result<()> {
    let (ps, st) = model().setup(&mut Rng::new(0).with_dtype(F64));
    let f = compile(move |(ps, x): &(Params, Tensor)| {
        let loss = |ps: &Params| {
            let y = model().apply(x, ps, &st)?.0;
            Ok((y.max(1).square().mean(..), y))
        };
        value_and_grad(loss, ps)
    });
    let at = (ps, batch(1031).0);
    let plan = f.plan(&at)?;
    let (program, constants) = (plan.executable().program(), plan.executable().constants());
    let kernels = || program.with_bodies().flat_map(|body| &body.instructions).map(|x| &x.kernel);
    assert!(kernels().any(|kernel| matches!(kernel, Kernel::Loop(x) if x.bodies.len() == 2)));
    assert!(kernels().any(|kernel| matches!(kernel, Kernel::Products(_))));
    assert!(kernels().any(|kernel| matches!(kernel, Kernel::Fold(_))));

    let constants =
        constants.iter().map(|x| x.to_device(Cpu::new(), gpu())).collect::<Result<_>>()?;
    let on_gpu = Executable::new(program.clone(), constants, gpu(), Switches::ALL_ON)?;
    let inputs = at.to_device(&gpu())?.leaves();
    let arrays = inputs.iter().map(Tensor::array).collect::<Result<Vec<_>>>()?;
    // The second run is of the captured graph.
    for _ in 0..2 {
        let results = on_gpu.run(&arrays, &|_, _| unreachable!("it calls no function"))?;
        let results: Vec<_> = results.into_iter().map(Tensor::plain).collect();
        assert_agree(&results, &f.call(&at)?.leaves());
    }
    Ok(())
}

#[test]
fn long_attention_runs_in_blocks() {
    let mut rng = Rng::new(0).with_dtype(F64);
    let options = functional::AttentionOptions::default().causal();
    let loss =
        move |[q, k]: &[Tensor; 2]| Ok(functional::attention(q, k, k, &options)?.sin().sum(..));
    compare(move |x| grad(&loss, x), &[rng.normal([1, 2, 257, 2]), rng.normal([1, 1, 257, 2])]);
}

//! What can be seen in the files without a compiler.

use luxel::export::{CLibrary, Function};
use luxel::prelude::*;

use crate::doubles;
use crate::loops::predator_prey;

fn source(library: CLibrary) -> Result<String> {
    let folder = tempfile::tempdir()?;
    library.save(&folder)?;
    Ok(std::fs::read_to_string(folder.path().join("unit.c"))?)
}

fn source_of(function: Function) -> Result<String> {
    source(CLibrary::new("unit").function("f", function))
}

#[track_caller]
fn assert_does_not_grow(source_at: impl Fn(usize) -> Result<String>) -> Result<()> {
    let (small, large) = (source_at(20)?.len(), source_at(500)?.len());
    assert!(large < small + small / 8, "{small} bytes grow to {large}");
    Ok(())
}

#[test]
fn the_source_does_not_grow_with_the_steps() -> Result<()> {
    assert_does_not_grow(|steps| {
        let ode = predator_prey(Solver::fixed(Rk4, 1.0 / steps as f64));
        let end = |p: &Tensor| Ok(ode.solve_final(&[1.0, 0.5].into(), p, [0.0, 1.0])?.sum(..));
        source_of(Function::new(|p| grad(end, p), &Tensor::zeros([2], F64)))
    })?;
    let recurrent = Recurrent::new(Cell::gru(2, 3));
    let (ps, st) = recurrent.setup(&mut doubles());
    assert_does_not_grow(|steps| {
        source_of(Function::of_model(&recurrent, &ps, &st, &Tensor::zeros([1, steps, 2], F64)))
    })?;
    let causal = functional::AttentionOptions::default().causal();
    assert_does_not_grow(|steps| {
        source_of(Function::new(
            |x| functional::attention(x, x, x, &causal),
            &Tensor::zeros([steps, 8], F32),
        ))
    })
}

#[test]
fn the_source_does_not_grow_with_the_batch() -> Result<()> {
    let model = mlp([2, 8, 3], Tanh);
    let (ps, st) = model.setup(&mut doubles());
    let apply = |x: &Tensor| Ok(model.apply(x, &ps, &st)?.0);
    assert_does_not_grow(|batch| {
        source_of(Function::new(|x| batched_jacobian(apply, x), &Tensor::zeros([batch, 2], F64)))
    })?;
    assert_does_not_grow(|batch| {
        source_of(Function::new(|x| jacobian(apply, x), &Tensor::zeros([batch, 2], F64)))
    })?;
    assert_does_not_grow(|batch| {
        let in_chunks = |x: &Tensor| jacobian_with(apply, x, Sweep::forward().chunk_size(4));
        source_of(Function::new(in_chunks, &Tensor::zeros([batch, 2], F64)))
    })?;
    assert_does_not_grow(|batch| {
        let loss = |(x, labels): &(Tensor, Tensor)| grad(|x| cross_entropy(&apply(x)?, labels), x);
        source_of(Function::new(
            loss,
            &(Tensor::zeros([batch, 2], F64), Tensor::zeros([batch], I64)),
        ))
    })?;
    let ode = predator_prey(Solver::adaptive(Tsit5));
    let end = |p: &Tensor| ode.solve_final(&[1.0, 0.5].into(), p, [0.0, 3.0]);
    assert_does_not_grow(|members| {
        source_of(Function::new(|all| vmap(end, all), &Tensor::zeros([members, 2], F64)))
    })
}

#[test]
fn functions_share_their_weights_and_a_compiled_one_exports() -> Result<()> {
    let weights = Tensor::from([0.123456789, 2.0]);
    let compiled = compile(move |x: &Tensor| Ok((x * &weights).sin().sum(..)));
    let (f, x) = (|x: &Tensor| compiled.call(x), Tensor::zeros([2], F64));
    let library = CLibrary::new("unit")
        .function("f", Function::new(f, &x))
        .function("slope", Function::new(|x| grad(f, x), &x));
    assert_eq!(source(library)?.matches("0.123456789").count(), 1);
    Ok(())
}

#[test]
fn plain_rust_is_refused_with_its_layer() -> Result<()> {
    let table = custom_jvp(
        |x: &Tensor| Tensor::from_vec(x.to_vec::<f32>()?, x.shape()),
        |_: &Tensor, _: &Tensor, dx: &Tensor| Ok(dx.clone()),
    )
    .output_like(|x| Ok(x.clone()));
    let lookup = WrappedFunction::new(move |x| table.call(x));
    let model = chain!["in" => Dense::new(2, 2), "body" => chain![NoOp, lookup], "out" => Dense::new(2, 1).activation(Tanh)];
    let ((ps, st), x) = (model.setup(&mut Rng::new(0)), Tensor::zeros([3, 2], F32));
    let slopes = |x: &Tensor| vmap(|x| grad(|x| Ok(model.apply(x, &ps, &st)?.0.sum(..)), x), x);
    let folder = tempfile::tempdir()?;
    for function in [Function::of_model(&model, &ps, &st, &x), Function::new(slopes, &x)] {
        let error = CLibrary::new("unit")
            .function("f", function)
            .save(folder.path().join("c"))
            .unwrap_err();
        assert_eq!((error.kind(), error.path()), (ErrorKind::Transform, Some("body.1")), "{error}");
        assert!(
            error
                .to_string()
                .starts_with("WrappedFunction at body.1: unit_f: custom_jvp reads values"),
            "{error}"
        );
    }
    assert!(!folder.path().join("c").exists());
    Ok(())
}

#[test]
fn names_that_would_not_build_are_refused() {
    let function = || Function::new(|x: &Tensor| Ok(x.sin()), &Tensor::from(0.0));
    let refusal = |library: CLibrary| source(library).unwrap_err().to_string();
    for name in ["", "2d", "a-b", "a/../b", "é", "x\nint y", &"a".repeat(25)] {
        assert!(refusal(CLibrary::new(name)).starts_with("a library's name is up to 24"));
        assert!(
            refusal(CLibrary::new("unit").function(name, function()))
                .starts_with("a function's name")
        );
    }
    assert!(refusal(CLibrary::new("math")).contains("which its own code uses"));
    for [first, second] in [["f", "F"], ["f", "f_scratch"], ["f", "ok"]] {
        let library =
            CLibrary::new("unit").function(first, function()).function(second, function());
        assert!(refusal(library).contains("would be defined twice"));
    }
    let library = CLibrary::new("unit").function("f", function().input_names(["a", "b"]));
    assert_eq!(refusal(library), "unit_f: expected 1 input name, got 2");
    let labels = Function::new(|x: &Tensor| Ok(x.argmax(0)), &Tensor::from([0.0]));
    assert!(
        refusal(CLibrary::new("unit").casadi("f", labels)).contains("CasADi passes only floats")
    );
}

#[test]
fn a_loop_on_constants_runs_while_the_function_is_traced() -> Result<()> {
    let f =
        |x: &Tensor| Ok(x * luxel::scan_steps(|y: &Tensor| Ok((1.5 * y, ())), &1.0.into(), 4)?.0);
    assert!(source_of(Function::new(f, &Tensor::from(0.0)))?.contains("5.0625"));
    Ok(())
}

#[test]
fn an_operation_is_not_taken_for_luxels_own_by_its_name() {
    struct Double(&'static str);
    impl luxel::extend::CustomOp for Double {
        fn name(&self) -> &'static str {
            self.0
        }
        fn output_like(&self, x: &[Tensor]) -> Result<Vec<Tensor>> {
            Ok(x.to_vec())
        }
        fn evaluate(&self, x: &[Tensor]) -> Result<Vec<Tensor>> {
            Ok(vec![(2.0 * x[0].item()?).into()])
        }
    }
    for name in ["to_device", "a check", "DebugMode"] {
        let f = |x: &Vec<Tensor>| luxel::extend::apply(Double(name), x);
        let error = source_of(Function::new(f, &vec![1.0.into()])).unwrap_err();
        assert!(error.to_string().contains("reads values in plain Rust"), "{error}");
    }
}

#[test]
fn debug_mode_exports_as_its_model() -> Result<()> {
    let model = DebugMode::new(mlp([2, 3, 1], Tanh));
    let (ps, st) = model.setup(&mut doubles());
    let slopes = |x: &Tensor| vmap(|x| grad(|x| Ok(model.apply(x, &ps, &st)?.0.sum(..)), x), x);
    assert!(
        source_of(Function::new(slopes, &Tensor::zeros([4, 2], F64)))?.contains("luxel_tanh_f64")
    );
    Ok(())
}

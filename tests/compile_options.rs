//! What users can tell the compiler, and what it tells them.

use std::sync::Mutex;

use luxel::CompileOptions;
use luxel::prelude::*;

fn gradient_of(model: Chain) -> (Params, Compiled<(Params, Tensor), Params>) {
    let (ps, st) = model.setup(&mut Rng::new(0).with_dtype(F64));
    let f = compile(move |(ps, x): &(Params, Tensor)| {
        grad(|ps| Ok(model.apply(x, ps, &st)?.0.square().mean(..)), ps)
    });
    (ps, f)
}

fn normal(shape: impl AsRef<[usize]>) -> Tensor {
    Rng::new(1).with_dtype(F64).normal(shape)
}

#[track_caller]
fn assert_close(a: &impl Tree, b: &impl Tree) {
    for (a, b) in a.leaves().iter().zip(b.leaves()) {
        assert!((a - &b).abs().max(..).item().unwrap() <= 1e-12 * b.abs().max(..).item().unwrap());
    }
}

#[test]
fn switches_change_the_plan_and_not_the_result() -> Result<()> {
    let (ps, f) = gradient_of(mlp([3, 16, 1], Tanh));
    let at = (ps, normal([2000, 3]));
    let with = |options| f.clone().compile_options(options);
    let (whole, interpreted) =
        (with(CompileOptions::new().tiling(false)), with(CompileOptions::new().jit(false)));
    assert_eq!(f.plan(&at)?.why_not_tiled(), None);
    assert_eq!(whole.plan(&at)?.why_not_tiled(), Some("tiling is switched off"));
    assert_close(&whole.call(&at)?, &f.call(&at)?);
    assert_eq!(interpreted.call(&at)?.leaves(), f.call(&at)?.leaves());

    let outer = compile(move |at| whole.call(at));
    assert!(!outer.plan(&at)?.is_tiled());
    Ok(())
}

#[test]
fn without_the_jit_no_formula_gets_machine_code() -> Result<()> {
    use luxel_core::internal::Kernel;

    let f = compile(|x: &Tensor| Ok((x.exp() * x).tanh() + 1.0));
    let f = f.compile_options(CompileOptions::new().jit(false));
    for x in [normal([64]), normal([1 << 20])] {
        f.call(&x)?;
        let plan = f.plan(&x)?;
        let kernel = &plan.executable().program().instructions[0].kernel;
        assert!(matches!(kernel, Kernel::Map(formula) if !formula.is_compiled()));
    }
    Ok(())
}

#[test]
fn without_winograd_a_zero_tap_hides_its_input_exactly() -> Result<()> {
    let layer = Conv::new(64, 64, [3, 3]).padding(1);
    let (ps, st) = layer.setup(&mut Rng::new(0));
    // Only the centre tap is kept, so a pixel's output depends on that pixel alone.
    let centre = Tensor::from([[0_f32, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 0.0]]);
    let masked = ps.map_leaves(|leaf| if leaf.rank() == 4 { leaf * &centre } else { leaf.clone() });
    let x = Rng::new(1).normal([2, 64, 32, 32]);
    // The first row and half of the channels stay as they are.
    let louder = concat([x.slice(2, ..1), 1e4 * x.slice(2, 1..)], 2);
    let louder = concat([x.slice(1, ..32), louder.slice(1, 32..)], 1);
    let [quiet, loud] = [&x, &louder].map(|x| layer.apply(x, &masked, &st));
    assert_eq!(quiet?.0.slice(2, ..1), loud?.0.slice(2, ..1));

    // With those channels' filters left whole, it takes the option to keep the others exact.
    let ps = ps.zip_leaves(&masked, |whole, masked| match whole.rank() {
        4 => concat([whole.slice(1, ..32), masked.slice(1, 32..)], 1),
        _ => whole.clone(),
    })?;
    let [quiet, loud] = [&x, &louder].map(|x| layer.apply(x, &ps, &st));
    assert_ne!(quiet?.0.slice(2, ..1), loud?.0.slice(2, ..1));
    let options = CompileOptions::new().winograd(false);
    let predictor = Predictor::new(layer.clone(), &ps, &st)?.compile_options(options);
    let first_row = |x: &Tensor| Ok(predictor.call(x)?.slice(2, ..1));
    assert_eq!(first_row(&x)?, first_row(&louder)?);
    assert_eq!(jvp(first_row, &x, &x)?.1, jvp(first_row, &x, &louder)?.1);

    let capturing = |x: &Tensor| {
        let (layer, st, x) = (layer.clone(), st.clone(), x.clone());
        compile(move |ps| Ok(layer.apply(&x, ps, &st)?.0.slice(2, ..1)))
            .compile_options(options)
            .call(&ps)
    };
    assert_eq!(jvp(capturing, &x, &x)?, jvp(capturing, &louder, &louder)?);
    Ok(())
}

#[test]
fn a_named_batch_axis_is_the_one_that_is_tiled() -> Result<()> {
    // Samples are columns, as in Julia.
    let f = compile(|(w, x): &(Tensor, Tensor)| {
        grad(|w| Ok(w.transpose().matmul(&w.matmul(x).tanh()).square().mean(..)), w)
    });
    let named = f.clone().compile_options(CompileOptions::new().batch_axis(1));
    let at = (normal([64, 64]), normal([64, 1000]));
    assert!(named.plan(&at)?.to_string().contains("loop(1000 rows"), "{}", named.plan(&at)?);
    assert_close(&named.call(&at)?, &f.call(&at)?);

    let absent = f.compile_options(CompileOptions::new().batch_axis(2));
    assert!(absent.plan(&at)?.why_not_tiled().unwrap().ends_with("on axis 2"));

    // Time comes first here, and is the longer axis.
    let model = mlp([8, 32, 1], Tanh);
    let (ps, st) = model.setup(&mut Rng::new(0).with_dtype(F64));
    let options = CompileOptions::new().batch_axis(1);
    let predictor = Predictor::new(model.clone(), &ps, &st)?.compile_options(options);
    let trainer = Trainer::new(model, ps, st, Adam::new(0.1), |net: &Bound, x: &Tensor| {
        Ok(net.call(x)?.mean(..))
    });
    let (trainer, x) = (trainer.compile_options(options), normal([100, 64, 8]));
    for plan in [predictor.plan(&x)?, trainer.plan(&x)?] {
        assert!(plan.to_string().contains("loop(64 rows"), "{plan}");
    }
    assert_eq!(predictor.chunk_size(8).call(&x).unwrap_err().kind(), ErrorKind::Config);
    assert_eq!(trainer.chunk_size(8).step(&x).unwrap_err().kind(), ErrorKind::Config);
    Ok(())
}

#[test]
fn a_plan_says_why_it_is_not_tiled() -> Result<()> {
    let normalised = (0..6).map(|_| chain![Dense::new(8, 8), BatchNorm::new(8)]).collect();
    for (model, shape, reason) in [
        (chain![LayerNorm::new([8])], [500, 8], "no matrix product"),
        (mlp([8, 8, 1], Tanh), [1, 8], "only one row"),
        (normalised, [500, 8], "batch statistics"),
        (mlp([8, 1500, 1500, 1], Tanh), [300, 8], "bytes of weights"),
    ] {
        let (ps, f) = gradient_of(model);
        let plan = f.plan(&(ps, normal(shape)))?;
        let why = plan.why_not_tiled().unwrap();
        assert!(why.contains(reason) && plan.to_string().contains(why), "{why}");
    }
    Ok(())
}

#[test]
fn the_graph_is_printed_after_each_pass() -> Result<()> {
    let (ps, f) = gradient_of(mlp([3, 16, 1], Tanh));
    let text = f.plan(&(ps, normal([2000, 3])))?.passes()?;
    let headings: Vec<_> = text.lines().filter(|line| !line.starts_with(' ')).collect();
    assert_eq!(
        headings,
        [
            "trace:",
            "import:",
            "elements:",
            "lanes:",
            "scans:",
            "repeats:",
            "sparse:",
            "unpooling:",
            "halves:",
            "tile:",
            "stack:",
            "products:",
            "panels:",
            "hoist:",
            "lower:"
        ]
    );
    let (before, after) = text.split_once("tile:").unwrap();
    assert!(!before.contains("loop(") && after.contains("loop(2000 rows"));
    Ok(())
}

fn doubled_on_the_host(x: &Tensor) -> Result<Tensor> {
    Tensor::from_vec(x.to_vec::<f64>()?.iter().map(|x| 2.0 * x).collect(), x.shape())
}

#[test]
fn a_plan_lists_its_fallbacks() -> Result<()> {
    let x = normal([4]);
    let host =
        custom_linear(doubled_on_the_host, doubled_on_the_host).output_like(|x| Ok(x.clone()));
    let f = compile(move |x| Ok(host.call(x)? + vmap(|x| host.call(x), x)?));
    let fallbacks = f.plan(&x)?.fallbacks();
    assert_eq!(fallbacks.len(), 2);
    assert!(fallbacks[0].starts_with("custom_linear needs values"));
    assert!(fallbacks[1].ends_with("once for each member of a vmap"));

    // A rule may replace the error of a refused read with its own.
    let read =
        |x: &Tensor| doubled_on_the_host(x).map_err(|_| Error::new(ErrorKind::Config, "mine"));
    let square = custom_jvp(|x: &Tensor| Ok(x.square()), move |x, _, dx| Ok(read(x)? * dx));
    let f = compile(move |x| square.call(x));
    assert!(f.plan(&x)?.fallbacks().is_empty());
    assert_eq!(jvp(|x| f.call(x), &x, &x.ones_like())?.1, 2.0 * &x);
    assert!(f.plan(&x)?.fallbacks()[0].ends_with("the whole derivative runs eagerly"));
    Ok(())
}

#[test]
fn misuse_is_an_error_and_never_a_fallback() {
    let reverse_only = custom_vjp(|x: &Tensor| Ok(x.square()), |x, _, dy| Ok(2.0 * x * dy));
    let f = compile(move |x| Ok(jvp(|x| reverse_only.call(x), x, x)?.1));
    let error = f.plan(&normal([4])).unwrap_err();
    assert!(error.kind() == ErrorKind::Transform && error.to_string().contains("no forward mode"));
}

struct Log(Mutex<Vec<String>>);

impl log::Log for Log {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        self.0.lock().unwrap().push(record.args().to_string());
    }

    fn flush(&self) {}
}

#[test]
fn a_function_that_keeps_being_traced_says_so_once() -> Result<()> {
    static LOG: Log = Log(Mutex::new(Vec::new()));
    log::set_logger(&LOG).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
    let (f, line) = (compile(|x: &Tensor| Ok(x.sum(..))), line!());
    for len in (1..=3).cycle().take(50) {
        f.call(&normal([len]))?;
    }
    assert!(LOG.0.lock().unwrap().is_empty());
    for len in 1..=50 {
        f.call(&normal([len]))?;
    }
    let messages = LOG.0.lock().unwrap();
    assert_eq!(messages.len(), 1);
    assert!(messages[0].contains(&format!("{}:{line}:", file!())), "{messages:?}");
    assert!(messages[0].contains("from f64 [9] to f64 [10]"), "{messages:?}");
    Ok(())
}

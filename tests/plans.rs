//! Whole models: which of them run in tiles, and that they give what eager code gives.

use luxel::prelude::*;

type Loss = fn(&Bound, &Tensor) -> Result<Tensor>;

fn energy(net: &Bound, x: &Tensor) -> Result<Tensor> {
    Ok(net.call(x)?.square().mean(..))
}

fn gradient_penalty(net: &Bound, x: &Tensor) -> Result<Tensor> {
    Ok(grad(|x| Ok(net.call(x)?.sin().sum(..)), x)?.square().mean(..))
}

/// Checks the compiled gradient against the eager one, that against forward mode, and the bits on
/// other thread counts. Gives the plan as text.
#[track_caller]
fn checked_plan(model: impl Layer + Clone + 'static, shape: &[usize], loss: Loss) -> String {
    let mut rng = Rng::new(0).with_dtype(F64);
    let (ps, st) = model.setup(&mut rng);
    let at = (ps.clone(), rng.normal(shape));
    let loss = move |ps: &Params, x: &Tensor| loss(&model.bind(ps, &st), x);
    let direction = ps.map_leaves(|leaf| rng.normal(leaf.shape()));
    let slope = jvp(|ps| loss(ps, &at.1), &ps, &direction).unwrap().1.item().unwrap();

    let gradient = move |(ps, x): &(Params, Tensor)| Ok(grad(|ps| loss(ps, x), ps)?.leaves());
    let (eager, compiled) = (gradient(&at).unwrap(), compile(gradient));
    let products =
        eager.iter().zip(direction.leaves()).map(|(g, d)| (g * d).sum(..).item().unwrap());
    assert!((products.sum::<f64>() - slope).abs() < 1e-11 * (1.0 + slope.abs()));
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| compiled.call(&at).unwrap())
    });
    assert_eq!(one, three);
    for (got, want) in one.iter().zip(eager) {
        let error = (got - &want).abs().max(..) / (1.0 + want.abs().max(..));
        assert!(error.item().unwrap() < 1e-12, "off by {error}");
    }
    compiled.plan(&at).unwrap().to_string()
}

fn small_convnet() -> Chain {
    chain![
        Conv::new(2, 6, [3, 3]).padding(1).activation(Gelu),
        MaxPool::new([2, 2]),
        Conv::new(6, 4, [3, 2]).stride(2).groups(2).activation(Tanh),
        ConvTranspose::new(4, 3, [2, 2]).stride(2),
        MeanPool::new([2, 2]),
        Flatten,
        Dense::new(3 * 3 * 3, 5),
    ]
}

#[test]
fn a_convolutional_network_runs_a_few_samples_at_a_time() {
    for loss in [energy, gradient_penalty] {
        for batch in [64, 70, 301] {
            let plan = checked_plan(small_convnet(), &[batch, 2, 14, 13], loss);
            assert!(
                plan.lines()
                    .filter(|line| line.contains("conv"))
                    .all(|line| line.starts_with("      ")),
                "{plan}"
            );
        }
        for batch in [1, 8, 14] {
            checked_plan(small_convnet(), &[batch, 2, 14, 13], loss);
        }
    }
    let wide = Conv::new(32, 32, [3, 3]).padding(1).activation(Relu);
    assert!(checked_plan(chain![wide.clone(), wide], &[9, 32, 15, 30], energy).contains("loop"));
}

#[test]
fn tiles_too_small_to_pay_for_their_preparation_are_not_made() {
    let wide = Conv::new(32, 32, [3, 3]).padding(1).activation(Tanh);
    assert!(!checked_plan(chain![wide.clone(), wide], &[16, 32, 4, 4], energy).contains("loop"));
    let pooled = chain![Conv::new(1, 2, [3, 3]), MeanPool::new([3, 3]).stride(1)];
    assert!(!checked_plan(pooled, &[4, 1, 8, 8], energy).contains("loop"));
}

#[test]
fn batch_statistics_keep_convolutions_whole() {
    let norm = WrappedFunction::new(|x| {
        let [mean, variance] = functional::batch_statistics(x)?;
        Ok(functional::batch_norm(x, &mean, &variance, 1e-5)?.tanh())
    });
    let model = chain![Conv::new(2, 4, [3, 3]), norm, Conv::new(4, 2, [3, 3])];
    assert!(!checked_plan(model, &[40, 2, 9, 9], energy).contains("loop"));
}

#[test]
fn the_kernels_of_batch_norm_run_once_on_the_whole_batch() {
    let model = chain![
        Conv::new(2, 4, [3, 3]),
        BatchNorm::new(4).activation(Tanh),
        Conv::new(4, 2, [3, 3])
    ];
    let plan = checked_plan(model, &[40, 2, 9, 9], energy);
    assert!(!plan.contains("loop"), "{plan}");
    let kernels = Vec::from_iter(plan.lines().filter(|line| line.contains("batch_norm")));
    let is_whole = |line: &&str| line.contains("[40, 4, 7, 7]");
    assert!(kernels.len() == 2 && kernels.iter().all(is_whole), "{plan}");
}

#[test]
fn a_transformer_runs_a_sample_at_a_time() {
    let plan = checked_plan(TransformerBlock::new(96, 4, 384), &[33, 32, 96], energy);
    assert!(plan.contains("loop(33 rows") && plan.matches("loop").count() == 1, "{plan}");
}

#[test]
fn a_weight_gets_one_product_for_all_time_steps() {
    let products = |steps: usize| {
        let layer = Recurrent::new(Cell::lstm(3, 150)).final_only();
        checked_plan(layer.clone(), &[2, steps, 3], energy);
        let (ps, st) = layer.setup(&mut Rng::new(0));
        let x = Tensor::zeros([2, steps, 3], F32);
        let gradient = compile(move |ps: &Params| grad(|ps| energy(&layer.bind(ps, &st), &x), ps));
        let whole = gradient.compile_options(luxel::CompileOptions::new().tiling(false));
        whole.plan(&ps).unwrap().to_string().matches("matmul").count()
    };
    assert_eq!(products(12) - products(6), 6 * 2, "a step has one product in each direction");
    for cell in [Cell::lstm(3, 37), Cell::gru(3, 40)] {
        for shape in [[1, 530, 3], [19, 40, 3], [50, 5, 3]] {
            checked_plan(Recurrent::new(cell.clone()), &shape, energy);
        }
    }
}

#[test]
fn a_few_short_sequences_get_no_loop_for_each_step() {
    for cell in [Cell::lstm(3, 150), Cell::gru(3, 200)] {
        let plan = checked_plan(Recurrent::new(cell), &[2, 12, 3], energy);
        assert!(plan.matches("loop").count() <= 1, "{plan}");
    }
}

#[test]
fn stacked_products_do_not_keep_what_checkpoints_free() {
    let mut rng = Rng::new(0).with_dtype(F64);
    // The weight is too large for tiles.
    let at = (0.05 * rng.normal([300, 300]), rng.normal([50, 300]));
    let gradient = |segments: usize| {
        move |(w, x): &(Tensor, Tensor)| {
            let loss = |w: &Tensor| {
                let segment = |h: &Tensor| Ok((0..9).fold(h.clone(), |h, _| h.matmul(w).tanh()));
                Ok((0..segments).try_fold(x.clone(), |h, _| checkpoint(segment, &h))?.sum(..))
            };
            grad(loss, w)
        }
    };
    let [short, long] = [3, 12].map(|n| compile(gradient(n)).plan(&at).unwrap().peak_bytes());
    assert!(long < 2 * short, "{short} bytes grew to {long}");
    // These end in a short stack, and in too few products for one.
    for segments in [3, 4] {
        let want = gradient(segments)(&at).unwrap();
        let error = (compile(gradient(segments)).call(&at).unwrap() - &want).abs().max(..);
        assert!((error / want.abs().max(..)).item().unwrap() < 1e-12);
    }
}

#[test]
fn a_relu_before_max_pooling_masks_only_the_pooled_gradient() {
    let relu = || WrappedFunction::new(|x| Ok(x.relu()));
    let (conv, overlapping) = (Conv::new(2, 3, [3, 3]), MaxPool::new([3, 3]).stride(2));
    let models = [
        chain![conv.clone().activation(Relu), MaxPool::new([2, 2])],
        chain![conv.clone(), relu(), MaxPool::new([2, 2])],
        chain![conv.clone().activation(Relu), overlapping],
    ];
    for model in models {
        let plan = checked_plan(model.clone(), &[5, 2, 13, 12], energy);
        let after_scatter = &plan[plan.find("scatter_add").unwrap()..];
        assert!(!after_scatter.contains("elementwise"), "{plan}");
        checked_plan(model.clone(), &[301, 2, 13, 12], energy);
        checked_plan(model, &[5, 2, 13, 12], gradient_penalty);
    }
    checked_plan(chain![conv.activation(Tanh), MaxPool::new([2, 2])], &[5, 2, 13, 12], energy);
    let line = chain![Conv::new(2, 3, [3]).activation(Relu), MaxPool::new([3])];
    checked_plan(line, &[5, 2, 31], energy);
}

#[test]
fn a_large_formula_that_is_summed_gives_the_eager_bits() {
    type Arguments = (Tensor, Tensor);
    type Function = fn(&Arguments) -> Result<Vec<Tensor>>;
    let functions: [Function; 4] = [
        |(x, row)| Ok(vec![(x * row + 1.0).sum(..)]),
        |(x, row)| Ok(vec![(1e5 * x).sin().sum(..), x + row, (x - row).square().sum(..)]),
        |(x, row)| Ok([x * row].map(|y| vec![y.sum(..), y]).concat()),
        |(x, row)| Ok([x * row].map(|y| vec![y.sum(..), y.max(..), y.sum(0)]).concat()),
    ];
    let mut rng = Rng::new(0);
    for [rows, columns] in [[2, 40_961], [333, 304], [1025, 1025], [20_011, 7]] {
        for function in functions {
            let compiled =
                compile(function).compile_options(luxel::CompileOptions::new().tiling(false));
            for _ in 0..2 {
                let at = (rng.normal([rows, columns]), rng.normal([columns]));
                assert_eq!(compiled.call(&at).unwrap(), function(&at).unwrap());
            }
        }
    }
}

/// A kernel that brings its own buffer takes over one that a product has read, in a tile of an odd width.
#[test]
fn a_first_call_has_the_bits_of_later_ones() {
    let gradient = compile(|(w, x): &(Tensor, Tensor)| {
        let loss = |w: &Tensor| {
            let y = (0..3).fold(x.cumsum(1), |y, _| y.matmul(w).tanh().matmul(w).sin().cumsum(1));
            Ok(y.square().mean(..))
        };
        grad(loss, w)
    });
    let mut rng = Rng::new(0);
    for width in [45, 50, 61] {
        let at = (0.1 * rng.normal([width, width]), rng.normal([3000, width]));
        let first = gradient.call(&at).unwrap();
        assert_eq!(first, gradient.call(&at).unwrap());
        assert!(gradient.plan(&at).unwrap().to_string().contains("in tiles"));
    }
}

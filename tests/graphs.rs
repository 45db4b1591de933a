//! Graphs at their edges: empty segments, NaN, padding, bad input, and the fused sparse product.

mod support;

use luxel::graph::{
    Aggregation, Graph, GraphConv, MessagePassing, SparseMatrix, index_add, scatter_reduce,
    segment_max, segment_mean, segment_min, segment_softmax, segment_sum,
};
use luxel::prelude::*;
use luxel::{Checkpoints, LoopOptions, checkpoint, cond, scan_steps, scan_with};
use support::Setting;

type Reduction = fn(&Tensor, &Tensor, usize) -> Result<Tensor>;

const REDUCTIONS: [Reduction; 4] = [segment_sum, segment_mean, segment_max, segment_min];

fn indices(values: &[i64]) -> Tensor {
    Tensor::from(values.to_vec())
}

fn drawn_indices(rng: &mut Rng, len: usize, count: usize) -> Tensor {
    (rng.uniform([len]) * count as f64).floor().cast(I64)
}

fn on_threads<R: Send>(threads: usize, work: impl FnOnce() -> R + Send) -> R {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

fn assert_close(got: &Tensor, want: &Tensor) {
    assert_eq!(got.shape(), want.shape());
    assert!((got - want).abs().max(..).item().unwrap() < 1e-12, "{got:?} is not {want:?}");
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, kind: ErrorKind, cause: &str) {
    let error = result.err().expect("it is refused");
    assert!(error.kind() == kind && error.to_string().contains(cause), "{error}");
}

#[test]
fn maxima_match_a_loop_at_every_length() -> Result<()> {
    let mut rng = Rng::new(0).with_dtype(F64);
    for (len, count) in (1..70).flat_map(|len| [(len, 1), (len, 4), (len, 40)]) {
        let (x, segments) = (rng.normal([len]), drawn_indices(&mut rng, len, count));
        let mut want = vec![None::<f64>; count];
        for (value, segment) in x.to_vec::<f64>()?.into_iter().zip(segments.to_vec::<i64>()?) {
            let peak = &mut want[segment as usize];
            *peak = Some(peak.map_or(value, |peak| peak.max(value)));
        }
        let want: Vec<_> = want.into_iter().map(Option::unwrap_or_default).collect();
        assert_eq!(segment_max(&x, &segments, count)?.to_vec::<f64>()?, want);
    }
    Ok(())
}

#[test]
fn nan_and_infinity_stay_in_their_segments() -> Result<()> {
    let (nan, inf) = (f64::NAN, f64::INFINITY);
    let x = Tensor::from([1.0, nan, 5.0, -inf, inf, 2.0, -3.0, -3.0]);
    let segments = indices(&[0, 0, 0, 1, 2, 2, 4, 4]);
    let wanted = [
        [nan, -inf, inf, 0.0, -6.0],
        [nan, -inf, inf, 0.0, -3.0],
        [nan, -inf, inf, 0.0, -3.0],
        [nan, -inf, 2.0, 0.0, -3.0],
    ];
    for setting in Setting::all() {
        let given = (x.cast(setting.dtype), segments.clone()).to_device(&setting.device)?;
        for (reduce, want) in REDUCTIONS.into_iter().zip(wanted) {
            let f =
                setting.function(move |(x, segments): &(Tensor, Tensor)| reduce(x, segments, 5));
            assert_eq!(format!("{:?}", f(&given)?.cast(F64).to_vec::<f64>()?), format!("{want:?}"));
        }
    }
    let slopes = grad(|x: &Tensor| Ok(segment_max(x, &segments, 5)?.sum(..)), &x)?;
    assert_eq!(slopes, Tensor::from([0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.5, 0.5]));
    let masked = segment_softmax(&Tensor::from([-inf, -900.0, 900.0]), &indices(&[0, 0, 1]), 2)?;
    assert_eq!(masked, Tensor::from([0.0, 1.0, 1.0]));
    Ok(())
}

#[test]
fn integers_are_exact_masks_are_counted_and_bytes_never_wrap() -> Result<()> {
    let (large, segments) = (1 << 62, indices(&[0, 1, 1, 3, 3]));
    let x = indices(&[-5, large + 1, large, i64::MIN, -1]);
    let cases: [(Reduction, _, _); 3] = [
        (segment_max, x.clone(), [-5, large + 1, 0, -1]),
        (segment_min, x.clone(), [-5, large, 0, i64::MIN]),
        (segment_sum, x.less(0.0), [1, 0, 0, 2]),
    ];
    for (reduce, x, want) in cases {
        assert_eq!(reduce(&x, &segments, 4)?, indices(&want));
        let compiled = compile(move |[x, segments]: &[Tensor; 2]| reduce(x, segments, 4));
        assert_eq!(compiled.call(&[x, segments.clone()])?, indices(&want));
    }
    let least = scatter_reduce(&indices(&[-9, 7, 1, 0]), 0, &segments, &x, Aggregation::Min)?;
    assert_eq!(least, indices(&[-9, 7, 1, i64::MIN]));
    let bytes = Tensor::from([200_u8, 100]);
    assert_refused(segment_sum(&bytes, &indices(&[0, 0]), 1), ErrorKind::DType, "cast it first");
    assert_refused(segment_mean(&x, &segments, 4), ErrorKind::DType, "cast it first");
    Ok(())
}

#[test]
fn a_graph_may_have_no_edges() -> Result<()> {
    for setting in Setting::all() {
        let given = (Tensor::zeros([0, 4], setting.dtype), indices(&[]));
        let given = given.to_device(&setting.device)?;
        for reduce in REDUCTIONS {
            let f =
                setting.function(move |(x, segments): &(Tensor, Tensor)| reduce(x, segments, 2));
            assert_eq!(f(&given)?.cast(F64).to_vec::<f64>()?, [0.0; 8]);
        }
        assert_eq!(segment_softmax(&given.0, &given.1, 2)?.shape(), [0, 4]);
    }
    let (graph, x) = (Graph::new(&indices(&[]), &indices(&[]), 3)?, Tensor::ones([3, 4], F64));
    assert_eq!(graph.mean_adjacency(F64)?.matmul(&x)?, x.zeros_like());
    assert_eq!(graph.normalised_adjacency(F64)?.matmul(&x)?, x);
    let layer = MessagePassing::new(Dense::new(8, 2), NoOp);
    let (ps, st) = layer.setup(&mut Rng::new(0).with_dtype(F64));
    let want = concat([x.clone(), Tensor::zeros([3, 2], F64)], 1);
    assert_eq!(layer.apply(&(x, None, graph), &ps, &st)?.0, want);
    Ok(())
}

#[test]
fn reductions_map_over_values_and_segments() -> Result<()> {
    let mut rng = Rng::new(1).with_dtype(F64);
    let batch = (rng.normal([3, 9, 4]), drawn_indices(&mut rng, 27, 5).reshape([3, 9]));
    for reduce in REDUCTIONS.into_iter().chain([segment_softmax as Reduction]) {
        let slope = move |(x, segments): &(Tensor, Tensor)| {
            grad(|x: &Tensor| Ok(reduce(x, segments, 5)?.sin().sum(..)), x)
        };
        let each = (0..3).map(|i| slope(&batch.map_leaves(|x| x.at(0, i))));
        let want = stack(each.collect::<Result<Vec<_>>>()?, 0);
        assert_close(&vmap(slope, &batch)?, &want);
        assert_close(&compile(move |batch| vmap(slope, batch)).call(&batch)?, &want);
    }
    Ok(())
}

#[test]
fn the_fused_product_has_the_bits_of_its_steps_at_any_thread_count() -> Result<()> {
    let both_ways = |(matrix, x): &(SparseMatrix, Tensor)| {
        let y = matrix.matmul(x)?;
        Ok((vjp(|x: &Tensor| matrix.matmul(x), x)?.1.call(&y)?, y))
    };
    let compiled = compile(both_ways);
    // Rows get none, a few and hundreds of entries, and the widths end in each size of block.
    let sizes = [(7, 5, 4), (200, 3, 21), (3000, 4, 55), (3000, 2000, 64), (4000, 120, 7)];
    let widths = [1, 2, 3, 5, 9, 13, 19, 30].map(|width| (40_000 / width, 333, width));
    // A result that misses the cache is shared among threads, however narrow it is.
    let sizes = sizes.into_iter().chain(widths).chain([(257, 9, 1), (3000, 140_000, 2)]);
    for ((entries, rows, width), dtype) in sizes.flat_map(|x| [(x, F32), (x, F64)]) {
        let mut rng = Rng::new(2).with_dtype(dtype);
        let [targets, sources] = [rows, 90].map(|len| drawn_indices(&mut rng, entries, len));
        for targets in [targets.sort(0), targets] {
            let matrix = SparseMatrix::new(&targets, &sources, &rng.normal([entries]), [rows, 90])?;
            let given = (matrix, rng.normal([width, 90]).transpose());
            let plan = compiled.plan(&given)?.to_string();
            assert!(
                plan.matches("sparse_product").count() == 2 && !plan.contains("gather"),
                "{plan}"
            );
            for threads in [1, 2, 7] {
                assert_eq!(on_threads(threads, || compiled.call(&given))?, both_ways(&given)?);
            }
        }
    }
    Ok(())
}

#[test]
fn the_product_is_fused_in_loops_branches_and_checkpoints() -> Result<()> {
    type Given = (SparseMatrix, Tensor);
    fn step((matrix, x): &Given) -> Result<Tensor> {
        Ok(matrix.matmul(x)?.abs() - x)
    }
    fn steps((matrix, x): &Given, options: LoopOptions) -> Result<Tensor> {
        let step = |x: &Tensor, (): &()| Ok((step(&(matrix.clone(), x.clone()))?, ()));
        Ok(scan_with(step, x, &(), options.steps(5))?.0)
    }
    let simulations: [fn(&Given) -> Result<Tensor>; 7] = [
        |given| steps(given, LoopOptions::new()),
        |given| steps(given, LoopOptions::new().checkpoints(Checkpoints::SquareRoot)),
        |given| checkpoint(|given| steps(given, LoopOptions::new()), given),
        |given| checkpoint(step, given),
        |(matrix, x)| checkpoint(|x: &Tensor| step(&(matrix.clone(), x.clone())), x),
        |given| cond(&given.1.sum(..).less(1e9), || step(given), || Ok(given.1.clone())),
        |(matrix, x)| {
            let twice =
                |x: &Tensor| Ok((steps(&(matrix.clone(), x.clone()), LoopOptions::new())?, ()));
            Ok(scan_steps(twice, x, 2)?.0)
        },
    ];
    let mut rng = Rng::new(3).with_dtype(F64);
    for (simulate, width) in simulations.into_iter().flat_map(|f| [1, 3, 20].map(|n| (f, n))) {
        let [targets, sources] = [(); 2].map(|()| drawn_indices(&mut rng, 400, 70));
        let values = 0.2 * rng.normal([400]);
        let given =
            (SparseMatrix::new(&targets, &sources, &values, [70; 2])?, rng.normal([70, width]));
        let both_ways = move |(matrix, x): &Given| {
            let loss = |x: &Tensor| Ok(simulate(&(matrix.clone(), x.clone()))?.square().sum(..));
            Ok([simulate(&(matrix.clone(), x.clone()))?, grad(loss, x)?])
        };
        let compiled = compile(both_ways);
        let plan = compiled.plan(&given)?.to_string();
        assert!(plan.contains("sparse_product") && !plan.contains("gather"), "{plan}");
        for (got, want) in compiled.call(&given)?.iter().zip(&both_ways(&given)?) {
            assert_close(got, want);
        }
    }
    Ok(())
}

#[test]
fn the_fused_product_keeps_signed_zeros_and_nan_in_rows_around_each_piece_of_a_sum() -> Result<()> {
    let product = |(matrix, x): &(SparseMatrix, Tensor)| matrix.matmul(x);
    let compiled = compile(product);
    let bits = |x: Tensor| {
        let values = x.to_vec::<f32>()?.into_iter();
        Result::<_>::Ok(Vec::from_iter(values.map(|x| (!x.is_nan()).then(|| x.to_bits()))))
    };
    let mut rng = Rng::new(5);
    let special = [-0.0, f32::INFINITY, 0.0].map(|value| Tensor::from([[value]; 9]));
    let x = concat([concat(special, 1), rng.normal([9, 300])], 1);
    // Sums move to `f64` after each 32 terms, if there are more than 256 entries.
    for last in [31, 32, 33, 200] {
        let counts = [31, 32, 0, 33, 64, 64, last].into_iter().zip(0..);
        let sorted = Vec::from_iter(counts.flat_map(|(count, row)| vec![row; count]));
        let entries = sorted.len();
        for targets in [indices(&sorted), indices(&sorted).flip([0])] {
            let sources = drawn_indices(&mut rng, entries, 9);
            let weights = (rng.uniform([entries]) - 0.01).maximum(0.0);
            let given = (SparseMatrix::new(&targets, &sources, &weights, [7, 9])?, x.clone());
            assert!(compiled.plan(&given)?.to_string().contains("sparse_product"));
            assert_eq!(bits(on_threads(3, || compiled.call(&given))?)?, bits(product(&given)?)?);
        }
    }
    Ok(())
}

#[test]
fn a_sum_of_gathered_rows_is_fused_and_still_checks_its_indices() -> Result<()> {
    let sums = compile(|[x, sources, targets]: &[Tensor; 3]| {
        segment_sum(&x.index_select(0, sources)?, targets, 2)
    });
    let x = Tensor::arange(12).cast(F32).reshape([3, 4]);
    let given = |sources, targets| [x.clone(), indices(sources), indices(targets)];
    let valid = given(&[2, 0, 1], &[1, 0, 1]);
    assert!(sums.plan(&valid)?.to_string().contains("sparse_product"));
    assert_eq!(sums.call(&valid)?, stack([x.at(0, 0), x.at(0, 1) + x.at(0, 2)], 0));
    assert_refused(sums.call(&given(&[2, 3, 1], &[1, 0, 1])), ErrorKind::Index, "index 3 is out");
    assert_refused(sums.call(&given(&[2, 0, 1], &[1, -1, 1])), ErrorKind::Index, "index -1 is out");
    // Of sorted targets, only the ends are checked.
    assert_refused(sums.call(&given(&[2, 0, 1], &[-1, 0, 1])), ErrorKind::Index, "index -1 is out");
    assert_refused(sums.call(&given(&[2, 0, 1], &[0, 2, 3])), ErrorKind::Index, "index 2 is out");
    Ok(())
}

#[test]
fn each_part_of_a_long_list_of_indices_is_checked() -> Result<()> {
    const COUNT: usize = 1 << 18;
    let sums = compile(|[x, sources, targets]: &[Tensor; 3]| {
        segment_sum(&x.index_select(0, sources)?, targets, 2)
    });
    let given = |sources: &[i64], targets: &[i64]| {
        [Tensor::from([[1.0_f32; 4]]), indices(sources), indices(targets)]
    };
    let zeros = vec![0; COUNT];
    assert!(sums.plan(&given(&zeros, &zeros))?.to_string().contains("sparse_product"));
    // Threads cut the list into quarters, so the one pair that is out of order may straddle a cut.
    for place in [1, COUNT / 4, COUNT / 2, 3 * COUNT / 4, COUNT - 1] {
        let targets = Vec::from_iter((0..COUNT).map(|entry| i64::from(entry < place)));
        let counts = [COUNT - place, place].map(|count| [count as f32; 4]);
        assert_eq!(on_threads(2, || sums.call(&given(&zeros, &targets)))?, Tensor::from(counts));
        let mut sources = zeros.clone();
        sources[place] = 1;
        let outcome = on_threads(2, || sums.call(&given(&sources, &zeros)));
        assert_refused(outcome, ErrorKind::Index, "index 1 is out");
    }
    Ok(())
}

#[test]
fn batching_and_padding_change_no_graph_s_result() -> Result<()> {
    let mut rng = Rng::new(3).with_dtype(F64);
    let mut draw = |nodes, edges| -> Result<_> {
        let [sources, targets] = [(); 2].map(|()| drawn_indices(&mut rng, edges, nodes));
        Ok((rng.normal([nodes, 4]), Graph::new(&sources, &targets, nodes)?))
    };
    let samples = [draw(3, 5)?, draw(1, 0)?, draw(6, 9)?];
    let conv = GraphConv::new(4, 4).activation(Tanh);
    let passing = MessagePassing::new(Dense::new(8, 3), Dense::new(7, 2));
    let conv = conv.bind(&conv.setup(&mut rng).0, &State::new());
    let passing = passing.bind(&passing.setup(&mut rng).0, &State::new());
    let pooled = |(x, graph): &(Tensor, Graph)| {
        let hidden = conv.call(&(x.clone(), graph.normalised_adjacency(F64)?))?;
        let y = passing.call(&(hidden, None, graph.clone()))?;
        segment_mean(&y, graph.membership(), graph.graph_count())
    };
    let want = concat(samples.iter().map(pooled).collect::<Result<Vec<_>>>()?, 0);
    let x = concat(samples.iter().map(|sample| &sample.0), 0);
    let batch = Graph::batch(samples.iter().map(|sample| &sample.1))?;
    let padded = (x.pad([(0, 6), (0, 0)], PadMode::Constant(0.0)), batch.padded(16, 32, 5)?);
    assert_close(&pooled(&(x, batch))?, &want);
    assert_close(&pooled(&padded)?.slice(0, ..3), &want);
    Ok(())
}

#[test]
fn bad_input_is_an_error_that_names_the_cause() -> Result<()> {
    use ErrorKind::{DType, Index, Shape};
    let (good, bad, x) = (indices(&[0, 1]), indices(&[0, 3]), Tensor::ones([2, 4], F32));
    assert_refused(Graph::new(&good, &bad, 3), Index, "the target of edge 1 is node 3");
    assert_refused(Graph::new(&-&good, &good, 3), Index, "the source of edge 1 is node -1");
    assert_refused(Graph::new(&good, &indices(&[0]), 3), Shape, "targets of shape [2]");
    assert_refused(Graph::new(&good.cast(F32), &good, 3), DType, "sources must be i64");
    // In a batch, an unchecked edge would end in the next graph.
    let doubled = compile(|ends: &Tensor| Graph::batch(vec![Graph::new(ends, ends, 3)?; 2]));
    assert_eq!(doubled.call(&good)?.targets(), &indices(&[0, 1, 3, 4]));
    assert_refused(doubled.call(&bad), Index, "index 3 is out of range");

    let graph = Graph::new(&good, &good, 3)?;
    assert_refused(graph.padded(3, 1, 1), Shape, "at least 2 edges");
    assert_refused(graph.padded(3, 4, 2), Shape, "at least 4 nodes");
    assert_refused(graph.padded(4, 4, 1), Shape, "at least 2 graphs");
    assert_refused(Graph::batch(Vec::<Graph>::new()), Shape, "at least one graph");
    assert_refused(graph.mean_adjacency(I64), DType, "floats");

    let values = Tensor::ones([2], F64);
    assert_refused(
        SparseMatrix::new(&good, &bad, &values, [4, 3]),
        Index,
        "entry 1 is in column 3",
    );
    let matrix = SparseMatrix::new(&good, &good, &values, [3, 2])?;
    assert_refused(matrix.matmul(&x), DType, "cast one");
    assert_refused(matrix.transpose().matmul(&x), Shape, "shape [2, 3]");

    for reduce in REDUCTIONS.into_iter().chain([segment_softmax as Reduction]) {
        assert_refused(reduce(&x, &bad, 3), Index, "index 3 is out of range");
        assert_refused(reduce(&x, &indices(&[0]), 3), Shape, "segments of shape [2]");
        let compiled = compile(move |(x, segments): &(Tensor, Tensor)| reduce(x, segments, 3));
        assert_refused(compiled.call(&(x.clone(), bad.clone())), Index, "index 3 is out of range");
    }
    assert_refused(index_add(&x, 0, &bad, &x), Index, "index_add");
    assert_refused(index_add(&x, 0, &good, &x.slice(1, ..1)), Shape, "only along axis 0");
    let spread = indices(&[4, 0]).unsqueeze(1).broadcast_to([2, 4]);
    assert_refused(scatter_reduce(&x, 1, &spread, &x, Aggregation::Max), Index, "index 4 is out");

    let (conv, passing) = (GraphConv::new(4, 2), MessagePassing::new(NoOp, NoOp));
    let ((ps, st), adjacency) = (conv.setup(&mut Rng::new(0)), graph.mean_adjacency(F32)?);
    assert_refused(conv.apply(&(x.clone(), adjacency), &ps, &st), Shape, "a row for each node");
    let result = passing.apply(&(x, None, graph), &Params::new(), &st);
    assert_refused(result, Shape, "node features of shape [3, features]");
    Ok(())
}

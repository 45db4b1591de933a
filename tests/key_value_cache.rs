//! Decoding through a cache: its values under each transform, its errors, and its writes in place.

#[allow(dead_code)]
mod support;

use luxel::functional::{AttentionOptions, attention};
use luxel::prelude::*;
use luxel::{KeyValueCache, scan};
use luxel_core::internal::TensorInternals;
use support::Setting;

type Operands = [Tensor; 3];
type Step = (KeyValueCache, Operands);

const WIDTH: usize = 8;

/// Large enough that a plan has no special form for its copy.
const CAPACITY: usize = 100;

/// Four heads of queries on two of keys.
fn operands(tokens: usize, setting: Setting) -> Result<Operands> {
    let mut rng = Rng::new(1).with_dtype(setting.dtype);
    [4, 2, 2].map(|heads| rng.normal([heads, tokens, WIDTH])).to_device(&setting.device)
}

/// The usual settings, and then both types of half precision.
fn with_halves() -> impl Iterator<Item = Setting> {
    Setting::all().chain(halves())
}

fn halves() -> impl Iterator<Item = Setting> {
    let half = |dtype| if dtype == F32 { DType::BF16 } else { DType::F16 };
    Setting::all().map(move |setting| Setting { dtype: half(setting.dtype), ..setting })
}

fn empty(capacity: usize, like: &Tensor) -> Result<KeyValueCache> {
    KeyValueCache::new([2, capacity, WIDTH], like.dtype()).to_device(&like.device())
}

fn token(x: &Operands, index: usize) -> Operands {
    x.map_leaves(|x| x.slice(1, index..index + 1))
}

fn advance(cache: &mut KeyValueCache, [q, k, v]: &Operands) -> Result<Tensor> {
    let (rotary, positions) = (RotaryEmbedding::new(WIDTH), cache.positions(q.shape()[1]));
    let (q, k) = (rotary.rotate(q, &positions)?, rotary.rotate(k, &positions)?);
    cache.attend(&q, &k, v, &AttentionOptions::default())
}

fn step((cache, x): &Step) -> Result<(KeyValueCache, Tensor)> {
    let mut cache = cache.clone();
    advance(&mut cache, x).map(|y| (cache, y))
}

/// A step that gives its cache up, compiled or not.
fn owning_step(setting: Setting) -> impl Fn(Step) -> Result<(KeyValueCache, Tensor)> {
    let compiled = compile(step);
    move |(mut cache, x)| {
        if setting.is_compiled {
            compiled.call_owned((cache, x))
        } else {
            advance(&mut cache, &x).map(|y| (cache, y))
        }
    }
}

fn decoded(step: impl Fn(Step) -> Result<(KeyValueCache, Tensor)>, x: &Operands) -> Result<Tensor> {
    let (mut cache, mut results) = (empty(CAPACITY, &x[0])?, Vec::new());
    for index in 0..x[0].shape()[1] {
        let y;
        (cache, y) = step((cache, token(x, index)))?;
        results.push(y);
    }
    Ok(concat(results, 1))
}

fn at_once([q, k, v]: &Operands) -> Result<Tensor> {
    let rotate = |x| RotaryEmbedding::new(WIDTH).apply(x, &Params::new(), &State::new());
    attention(&rotate(q)?.0, &rotate(k)?.0, v, &AttentionOptions::default().causal())
}

#[track_caller]
fn assert_close(got: &impl Tree, want: &impl Tree) -> Result<()> {
    for (got, want) in got.leaves().iter().zip(want.leaves()) {
        assert_eq!(got.shape(), want.shape());
        let tolerance = if got.dtype() == F64 { 1e-12 } else { 2e-5 };
        let error = (got - &want).abs().max(..).item()?;
        assert!(error <= tolerance * (1.0 + want.abs().max(..).item()?), "off by {error}");
    }
    Ok(())
}

/// Allows one rounding to half precision, and the error of `f32` before it.
#[track_caller]
fn assert_rounded(got: &Tensor, want: &Tensor, dtype: DType) -> Result<()> {
    assert_eq!((got.dtype(), got.shape()), (dtype, want.shape()));
    let rounding = 2_f64.powi(if dtype == DType::BF16 { -8 } else { -11 });
    let excess = ((got.cast(F64) - want).abs() - rounding * want.abs()).max(..).item()?;
    assert!(excess <= 2e-5, "off by {excess} more than a rounding");
    Ok(())
}

#[test]
fn one_plan_decodes_every_token() -> Result<()> {
    for setting in Setting::all().filter(|setting| setting.is_compiled) {
        let (x, compiled) = (operands(7, setting)?, compile(step));
        assert_close(&decoded(|x| compiled.call_owned(x), &x)?, &at_once(&x)?)?;
        assert_eq!(compiled.plan(&(empty(CAPACITY, &x[0])?, token(&x, 0)))?.traces(), 1);
    }
    Ok(())
}

#[test]
fn half_precision_rounds_only_the_rotated_tokens_and_the_result() -> Result<()> {
    for setting in halves() {
        let x = operands(7, setting)?;
        let [q, k, v] = &x;
        let positions = Tensor::arange(7).to_device(&setting.device)?;
        let rotate = |x: &Tensor| {
            RotaryEmbedding::new(WIDTH).rotate(&x.cast(F64), &positions).map(|y| y.cast(x.dtype()))
        };
        let [q, k, v] = [rotate(q)?, rotate(k)?, v.clone()].to_float(F64)?;
        let want = attention(&q, &k, &v, &AttentionOptions::default().causal())?;
        assert_rounded(&decoded(owning_step(setting), &x)?, &want, setting.dtype)?;
    }
    Ok(())
}

#[test]
fn a_plan_reads_a_wide_cache_of_half_precision_as_it_is() -> Result<()> {
    let attend = |(cache, [q, k, v]): &Step| cache.clone().attend(q, k, v, &Default::default());
    for setting in halves().filter(|setting| setting.is_compiled && setting.device == Device::Cpu) {
        let mut rng = Rng::new(1).with_dtype(setting.dtype);
        let x = [6, 2, 2].map(|heads| rng.normal([heads, 70, 64]));
        let mut cache = KeyValueCache::new([2, CAPACITY, 64], setting.dtype);
        let [q, k, v] = x.map_leaves(|x| x.slice(1, ..69));
        cache.attend(&q, &k, &v, &Default::default())?;
        let (at, compiled) = ((cache, token(&x, 69)), compile(attend));
        assert_rounded(&compiled.call(&at)?, &attend(&at.to_float(F64)?)?, setting.dtype)?;
        let plan = compiled.plan(&at)?.to_string();
        let widens = |line: &str| {
            line.contains("cast") && line.contains(&CAPACITY.to_string()) && line.contains("64")
        };
        assert!(!plan.lines().any(widens), "{plan}");
    }
    Ok(())
}

#[test]
fn late_positions_keep_their_angles_in_half_precision() -> Result<()> {
    let embed = |(x, positions): &(Tensor, Tensor)| {
        let times = 128.0 * x.at(0, 0).abs();
        let (waves, _) =
            SinusoidalEmbedding::new(WIDTH).apply(&times, &Params::new(), &State::new())?;
        Ok([RotaryEmbedding::new(WIDTH).rotate(x, positions)?, waves])
    };
    for setting in halves() {
        let positions = Tensor::from([257_i64, 2049, 100_001]).to_device(&setting.device)?;
        let [x, ..] = operands(3, setting)?;
        let want = embed(&(x.cast(F64), positions.clone()))?;
        for (got, want) in setting.function(embed)(&(x, positions))?.iter().zip(&want) {
            assert_rounded(got, want, setting.dtype)?;
        }
    }
    Ok(())
}

#[test]
fn transforms_go_through_the_cache() -> Result<()> {
    fn nested(f: &dyn Fn(&Operands) -> Result<Tensor>, x: &Operands) -> Result<Vec<Tensor>> {
        let (along, loss) = (x.map_leaves(Tensor::cos), |x: &Operands| Ok(f(x)?.sin().sum(..)));
        let members = Operands::stack_trees(&[x.clone(), along.clone()])?;
        // The keys are plain here, and the backward pass needs each of their versions.
        let of_queries = grad(|q: &Tensor| loss(&[q.clone(), x[1].clone(), x[2].clone()]), &x[0])?;
        let second = jvp(|x| grad(loss, x), x, &along)?;
        Ok((of_queries, jvp(f, x, &along)?, second, vmap(|x| grad(loss, x), &members)?).leaves())
    }
    let in_a_loop = |x: &Operands| {
        let tokens = x.map_leaves(|x| x.swap_axes(0, 1).unsqueeze(2));
        let body = |cache: &KeyValueCache, x: &Operands| step(&(cache.clone(), x.clone()));
        Ok(scan(body, &empty(4, &x[0])?, &tokens)?.1.at(2, 0).swap_axes(0, 1))
    };
    for setting in Setting::all().filter(|setting| setting.dtype == F64) {
        let (x, own) = (operands(3, setting)?, owning_step(setting));
        let want = nested(&at_once, &x)?;
        assert_close(&nested(&|x| decoded(&own, x), &x)?, &want)?;
        assert_close(&setting.function(move |x| nested(&in_a_loop, x))(&x)?, &want)?;
    }
    Ok(())
}

#[test]
fn members_of_a_vmap_have_their_own_lengths() -> Result<()> {
    for setting in Setting::all() {
        let x = operands(4, setting)?;
        let member = |length: usize| {
            let (cache, _) = step(&(empty(5, &x[0])?, x.map_leaves(|x| x.slice(1, ..length))))?;
            Result::<Step>::Ok((cache, token(&x, length)))
        };
        let members = Step::stack_trees(&[member(1)?, member(3)?])?;
        let (_, y) = setting.function(|members| vmap(step, members))(&members)?;
        let want = at_once(&x)?;
        assert_close(&y, &stack([want.slice(1, 1..2), want.slice(1, 3..4)], 0))?;
    }
    Ok(())
}

#[test]
fn long_chunks_run_in_blocks() -> Result<()> {
    for setting in Setting::all() {
        let (x, own) = (operands(300, setting)?, owning_step(setting));
        let (cache, first) = own((empty(520, &x[0])?, x.map_leaves(|x| x.slice(1, ..150))))?;
        let (_, second) = own((cache, x.map_leaves(|x| x.slice(1, 150..))))?;
        assert_close(&concat([first, second], 1), &at_once(&x)?)?;
    }
    Ok(())
}

#[test]
fn a_cache_that_is_given_up_keeps_its_memory() -> Result<()> {
    for setting in with_halves() {
        let (x, own) = (operands(5, setting)?, owning_step(setting));
        let addresses = |cache: &KeyValueCache| {
            Vec::from_iter(cache.leaves()[..2].iter().map(|x| x.array().unwrap().address()))
        };
        let (mut cache, _) = own((empty(CAPACITY, &x[0])?, token(&x, 0)))?;
        let first = addresses(&cache);
        for index in 1..5 {
            (cache, _) = own((cache, token(&x, index)))?;
            assert_eq!(addresses(&cache), first, "{setting:?}");
        }
    }
    Ok(())
}

#[test]
fn clones_and_views_never_see_a_write() -> Result<()> {
    for setting in Setting::all() {
        let (x, own) = (operands(6, setting)?, owning_step(setting));
        let (want, other) = (at_once(&x)?, x.map_leaves(Tensor::cos));
        let mut cache = empty(CAPACITY, &x[0])?;
        for index in 0..6 {
            let view = cache.leaves()[index % 2].slice(1, index..);
            // Another continuation, which outlives this one's step.
            let branch =
                (index % 3 == 2).then(|| own((cache.clone(), token(&other, index)))).transpose()?;
            let total =
                || branch.iter().map(|(cache, _)| cache.tree_norm()?.item()).sum::<Result<f64>>();
            let (before, y);
            before = total()?;
            (cache, y) = own((cache, token(&x, index)))?;
            assert_close(&y, &want.slice(1, index..index + 1))?;
            assert_eq!(view.abs().max(..).item()?, 0.0);
            assert_eq!(total()?, before);
        }
    }
    Ok(())
}

#[test]
fn an_argument_that_is_read_again_is_not_overwritten() -> Result<()> {
    let write = compile(|[log, other, at]: &[Tensor; 3]| {
        let one = log.slice(0, ..1).ones_like();
        Ok([log.update_slice(0, at, &one)?, other.update_slice(0, at, &one)?, log.sum(..)])
    });
    for setting in Setting::all().filter(|setting| setting.is_compiled) {
        let (log, at) = (Tensor::arange(3000).cast(setting.dtype), Tensor::from(5_i64));
        let (log, at) = (log, at).to_device(&setting.device)?;
        let total = log.sum(..).item()?;
        // The second is a view that does not start where its buffer does.
        let other = concat([&log, &log], 0).slice(0, 3000..);
        let results = write.call_owned([log, other, at])?.map(|x| x.sum(..).item().unwrap());
        assert_eq!(results, [total - 4.0, total - 4.0, total]);
    }
    Ok(())
}

#[test]
fn a_full_cache_is_an_error() -> Result<()> {
    for setting in with_halves() {
        let (x, f) = (operands(3, setting)?, setting.function(step));
        let (cache, _) = f(&(empty(4, &x[0])?, x.clone()))?;
        let message = "the key-value cache is full: it holds 3 of 4 tokens, and 3 more came";
        let full = (cache.clone(), x.clone());
        let loss = |x: &Operands| Ok(f(&(cache.clone(), x.clone()))?.1.sum(..));
        let errors = [
            f(&full).map(drop),
            owning_step(setting)(full.clone()).map(drop),
            grad(loss, &x).map(drop),
            compile(|x| Ok(step(x)?.0.positions(1))).call(&full).map(drop),
            vmap(|x| f(x), &Step::stack_trees(&[full])?).map(drop),
        ];
        for error in errors.map(|outcome| outcome.unwrap_err().to_string()) {
            assert!(error.ends_with(message), "{error}");
        }
        f(&(cache, token(&x, 0)))?;
        assert!(f(&(empty(2, &x[0])?, x)).unwrap_err().to_string().contains("cache is full"));
    }
    Ok(())
}

#[test]
fn what_does_not_fit_is_an_error() {
    let mut cache = KeyValueCache::new([2, 4, WIDTH], F32);
    let (x, options) = (Tensor::ones([2, 1, WIDTH], F32), AttentionOptions::default());
    let rotary = RotaryEmbedding::new(WIDTH);
    let (two, floats) = (Tensor::arange(2), Tensor::from([0_f32]));
    for (outcome, cause) in [
        (cache.attend(&x, &x.slice(0, ..1), &x, &options), "expected keys of shape [2, 1, 8]"),
        (cache.attend(&x, &x, &x.cast(F64), &options), "the values are f64"),
        (cache.attend(&x.at(0, 0).at(0, 0), &x, &x, &options), "expected shapes"),
        (attention(&x, &x, &x, &options.clone().causal_at(&floats)), "positions must be i64"),
        (attention(&x, &x, &x, &options.causal_at(&two)), "does not broadcast to [2, 1]"),
        (rotary.rotate(&x, &two), "do not broadcast to [2, 1]"),
        (rotary.frequencies([1.0]).rotate(&x, &floats), "expected 4 frequencies"),
    ] {
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(cache.positions(1), Tensor::from([0_i64]));
}

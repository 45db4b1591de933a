//! Attention, and rotary position embeddings.

use luxel_core::internal::counted;
use luxel_core::{PadMode, concat, keep, stack};
use luxel_layers::functional::{AttentionOptions, attention};

use super::join::joined;
use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    Operator::new("Attention", 3..=7, attend).outputs(4),
    Operator::new("RotaryEmbedding", 3..=4, rotary),
];

const MASK: usize = 3;
const PAST_KEYS: usize = 4;
const PAST_VALUES: usize = 5;
const KEY_COUNTS: usize = 6;

/// `[batch, heads, steps, width]`, from that or from `[batch, steps, heads · width]`.
fn split_heads(x: &Tensor, heads: Option<usize>) -> Result<Tensor> {
    match (x.shape(), heads) {
        (&[_, own, _, _], _) if heads.is_none_or(|heads| heads == own) => Ok(x.clone()),
        (&[batch, steps, all], Some(heads)) if all > 0 && all.is_multiple_of(heads) => {
            Ok(x.reshape([batch, steps, heads, all / heads]).swap_axes(1, 2))
        }
        (shape, _) => {
            let heads = heads.map_or("an unstated number of".to_owned(), |heads| heads.to_string());
            Err(Error::new(
                ErrorKind::Shape,
                format!("shape {shape:?} does not hold {}", counted(heads, "head")),
            ))
        }
    }
}

/// Undoes `split_heads` for an input of this rank.
fn merge_heads(y: Tensor, rank: usize) -> Tensor {
    if rank == 3 { y.swap_axes(1, 2).flatten_from(2) } else { y }
}

struct Attention {
    query_heads: Option<usize>,
    key_heads: Option<usize>,
    scale: Option<f64>,
    softcap: f64,
    /// How many keys before and after its own position a query sees, if there is a limit.
    reach: [Option<usize>; 2],
    /// Which of the four stages of the scores is an output.
    stage: usize,
}

fn attend(attributes: &mut Attributes) -> Kernel {
    let [before, after] = ["left_window_size", "right_window_size"].map(|name| {
        let size = attributes.int_or(name, -1);
        if size < -1 {
            attributes.refuse(format_args!("{name} = {size}"));
        }
        usize::try_from(size.min(i32::MAX.into())).ok()
    });
    // The softmax is computed in the precision of the scores, which is `f32` or better.
    attributes.int_among("softmax_precision", &[1]);
    let options = Attention {
        query_heads: attributes.positive("q_num_heads"),
        key_heads: attributes.positive("kv_num_heads"),
        scale: attributes.float("scale").map(f64::from),
        softcap: attributes.float_where("softcap", 0.0, |cap| (0.0..f32::INFINITY).contains(&cap)),
        reach: [before, if attributes.flag("is_causal", false) { Some(0) } else { after }],
        stage: attributes.int_among("qk_matmul_output_mode", &[0, 1, 2, 3]) as usize,
    };
    several(move |call| options.run(call))
}

impl Attention {
    fn run(&self, call: &Call) -> Result<Vec<Value>> {
        let x = call.floats(0)?;
        let q = split_heads(&x.tensor, self.query_heads)?;
        let with_past = |index, past| {
            let new = x.with(split_heads(&call.like(index, &x)?, self.key_heads)?);
            if call.has(past) { joined(&[call.value(past)?, new], 2) } else { Ok(new) }
        };
        let (keys, values) = (with_past(1, PAST_KEYS)?, with_past(2, PAST_VALUES)?);
        let [batch, heads, queries, width] = shapes::unpack(q.shape(), "four axes")?;
        let [_, key_heads, steps, outputs] = shapes::unpack(values.shape(), "four axes")?;
        check_shape("keys", keys.shape(), &[batch, key_heads, steps, width])?;
        check_shape("values", values.shape(), &[batch, key_heads, steps, outputs])?;
        let fits = key_heads > 0 && heads.is_multiple_of(key_heads) && steps > 0;
        ensure!(fits, Shape, "{} cannot attend to {keys}", counted(heads, "head"));
        check_size(&[batch, heads, queries.max(width).max(outputs), steps])?;
        check_size(&[batch, heads, queries, outputs])?;
        let [k, v] = [&keys, &values].map(|x| repeat_heads(&x.tensor, heads));

        let (visible, bias) = self.masks(call, &x, [batch, heads, queries, steps])?;
        let scale = self.scale.unwrap_or((width.max(1) as f64).sqrt().recip());
        let (y, scores) = if bias.is_none() && self.softcap == 0.0 && call.outputs < 4 {
            let options = visible.iter().fold(AttentionOptions::default(), AttentionOptions::mask);
            (attention(&q, &k, &v, &options.scale(scale))?, None)
        } else {
            let stages = self.stages((scale * q).matmul(&k.transpose()), visible, bias);
            (stages[3].matmul(&v), Some(x.rounding(stages[self.stage].clone())))
        };
        Ok([x.rounding(merge_heads(y, x.rank())), keys, values].into_iter().chain(scores).collect())
    }

    /// Which keys each query sees, and what is added to the scores, which have this shape.
    fn masks(
        &self,
        call: &Call,
        x: &Value,
        shape: [usize; 4],
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        let [batch, _, queries, steps] = shape;
        let (mut conditions, mut bias) = (Vec::new(), None);
        match call.optional(MASK, Call::value)? {
            Some(mask) if mask.element == OnnxType::Bool => {
                conditions.push(lengthened(&mask.tensor, shape, 0.0)?)
            }
            Some(_) => bias = Some(lengthened(&call.like(MASK, x)?, shape, f64::NEG_INFINITY)?),
            None => {}
        }
        let keys = call.arange(steps)?;
        let mut positions = call.arange(queries)?.unsqueeze(1);
        if let Some(past) = call.optional(PAST_KEYS, Call::unmoved)? {
            ensure!(!call.has(KEY_COUNTS), Config, "there are both past keys and counts of keys");
            positions += past.shape()[2] as f64;
        } else if let Some(counts) = call.optional(KEY_COUNTS, Call::integers)? {
            check_shape("counts of keys", counts.shape(), &[batch])?;
            let counts = counts.tensor.along(0, 4);
            conditions.push(keys.less(&counts));
            positions += counts - queries as f64;
        }
        let [before, after] = self.reach;
        conditions.extend(before.map(|reach| keys.greater_equal(&positions - reach as f64)));
        conditions.extend(after.map(|reach| keys.less_equal(&positions + reach as f64)));
        Ok((conditions.into_iter().reduce(|a, b| a & b), bias))
    }

    /// The scores as they are, capped, masked, and as weights. A query that sees no key has weights of zero.
    fn stages(&self, scores: Tensor, visible: Option<Tensor>, bias: Option<Tensor>) -> [Tensor; 4] {
        let cap = self.softcap;
        let capped = if cap > 0.0 { (&scores / cap).tanh() * cap } else { scores.clone() };
        let biased = bias.iter().fold(capped.clone(), |scores, bias| scores + bias);
        let masked =
            visible.iter().fold(biased, |scores, mask| mask.select(scores, f64::NEG_INFINITY));
        let sees_any = masked.not_equal(f64::NEG_INFINITY).any(keep(3));
        let weights = sees_any.select(sees_any.select(&masked, 0.0).softmax(3), 0.0);
        [scores, capped, masked, weights]
    }
}

/// Gives each of `heads` queries' heads the head of keys or values that its group shares.
fn repeat_heads(x: &Tensor, heads: usize) -> Tensor {
    let once = x.unsqueeze(2);
    let copies = once.broadcast_to(shapes::with_len(once.shape(), 2, heads / x.shape()[1]));
    if heads == x.shape()[1] {
        x.clone()
    } else {
        copies.reshape(shapes::with_len(x.shape(), 1, heads))
    }
}

/// A mask for scores of this shape. The keys beyond its end get `fill`.
fn lengthened(mask: &Tensor, scores: [usize; 4], fill: f64) -> Result<Tensor> {
    let len = mask.shape().last().map_or(1, |&len| len.min(scores[3]));
    shapes::check_broadcasts_to(mask.shape(), &shapes::with_len(&scores, 3, len))?;
    let mut widths = vec![(0, 0); mask.rank()];
    widths.last_mut().into_iter().for_each(|last| last.1 = scores[3] - len);
    Ok(mask.pad(widths, PadMode::Constant(fill)))
}

fn rotary(attributes: &mut Attributes) -> Kernel {
    let is_interleaved = attributes.flag("interleaved", false);
    let heads = attributes.int_or("num_heads", 0);
    let rotated = attributes.int_or("rotary_embedding_dim", 0);
    single(move |call| {
        let value = call.floats(0)?;
        let x =
            split_heads(&value.tensor, Some(shapes::length(heads)?).filter(|&heads| heads > 0))?;
        let [batch, _, steps, width] = shapes::unpack(x.shape(), "four axes")?;
        let rotated = if rotated == 0 { width } else { shapes::length(rotated)? };
        let fits = rotated > 0 && rotated <= width && rotated.is_multiple_of(2);
        ensure!(fits, Shape, "cannot rotate {rotated} of {} in pairs", counted(width, "feature"));
        let pairs = rotated / 2;
        let table = |index| {
            let mut table = call.like(index, &value)?;
            if let Some(positions) = call.optional(3, Call::integers)? {
                shapes::check_broadcasts_to(positions.shape(), &[batch, steps])?;
                check_shape(
                    "a cache's rows",
                    table.shape().get(1..).unwrap_or_default(),
                    &[pairs],
                )?;
                let rows = table.index_select(0, &positions.tensor.flatten_from(0))?;
                table = rows.reshape([positions.shape(), &[pairs]].concat());
            }
            shapes::check_broadcasts_to(table.shape(), &[batch, steps, pairs])?;
            Ok::<_, Error>(table.broadcast_to([batch, steps, pairs]).unsqueeze(1))
        };
        let (cos, sin) = (table(1)?, table(2)?);
        let [a, b] = if is_interleaved {
            [0, 1].map(|first| x.slice_step(3, first..rotated, 2))
        } else {
            [x.slice(3, ..pairs), x.slice(3, pairs..rotated)]
        };
        let turned = [&cos * &a - &sin * &b, sin * a + cos * b];
        let turned =
            if is_interleaved { stack(turned, 4).flatten_from(3) } else { concat(turned, 3) };
        Ok(value.rounding(merge_heads(concat([turned, x.slice(3, rotated..)], 3), value.rank())))
    })
}

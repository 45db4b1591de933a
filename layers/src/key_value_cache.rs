//! The keys and values that attention has seen, for decoding a token at a time.

use luxel_ad::extend::checked;
use luxel_core::internal::{TensorInternals, counted};
use luxel_core::{DType, Error, ErrorKind, Result, Tensor, Tree, ensure};

use crate::functional::{AttentionOptions, attend_unpadded, check_attention};

/// The keys and values of the tokens so far, in arrays of a fixed capacity. Their number is a tensor, so one
/// compiled plan decodes every token.
///
/// It is a tree, with the leaves `keys`, `values` and `length`. New tokens are written in place if nothing else
/// can see the arrays, so a clone keeps its contents. To allow that in a compiled function, pass the cache to
/// `Compiled::call_owned`.
///
/// ```
/// # use luxel_core::{DType::*, *};
/// # use luxel_layers::{functional::*, *};
/// let [q, k, v] = [4, 2, 2].map(|heads| Rng::new(heads as u64).normal([heads, 3, 8]));
/// let (mut cache, options) = (KeyValueCache::new([2, 100, 8], F32), AttentionOptions::default());
/// cache.attend(&q.slice(1, ..2), &k.slice(1, ..2), &v.slice(1, ..2), &options)?;
/// assert_eq!(cache.positions(1), Tensor::from([2_i64]));
///
/// let last = cache.attend(&q.slice(1, 2..), &k.slice(1, 2..), &v.slice(1, 2..), &options)?;
/// let whole = attention(&q, &k, &v, &options.causal())?;
/// assert!((last - whole.slice(1, 2..)).norm(..).item()? < 1e-5);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Tree)]
pub struct KeyValueCache {
    keys: Tensor,
    values: Tensor,
    length: Tensor,
}

impl KeyValueCache {
    /// An empty cache for keys and values of shape `[.., capacity, width]`, where the leading axes are those of
    /// the keys, such as their batch and heads.
    ///
    /// # Panics
    ///
    /// If the shape has fewer than two axes.
    #[track_caller]
    pub fn new(shape: impl AsRef<[usize]>, dtype: DType) -> Self {
        let shape = shape.as_ref();
        assert!(shape.len() >= 2, "KeyValueCache: expected [.., capacity, width], got {shape:?}");
        let zeros = Tensor::zeros(shape, dtype);
        Self { keys: zeros.clone(), values: zeros, length: Tensor::from(0_i64) }
    }

    /// An empty cache like this one, whose values have another width than its keys.
    #[must_use]
    pub fn value_width(self, width: usize) -> Self {
        let shape = [&self.keys.shape()[..self.keys.rank() - 1], &[width]].concat();
        let [keys, length] = [&self.keys, &self.length].map(Tensor::zeros_like);
        Self { values: keys.zeros_shaped(shape), keys, length }
    }

    /// The positions of the next `count` tokens, as `i64`. The first is the number of tokens so far.
    pub fn positions(&self, count: usize) -> Tensor {
        Tensor::arange(count).on(self.length.device()) + &self.length
    }

    /// Appends the keys and values of some new tokens, and gives the causal
    /// [`attention`](crate::functional::attention) of their queries over all tokens so far.
    ///
    /// `q`, `k` and `v` are `[.., tokens, width]`, and `q` may have more heads. The last axis of a mask or a bias
    /// spans the whole capacity, and so does the work. A mask does not hide a NaN in the cache.
    ///
    /// # Errors
    ///
    /// If the cache has no room for the tokens, or they do not fit it in shape, type or device. Also those of
    /// `attention`. The cache then holds the same tokens as before.
    pub fn attend(
        &mut self,
        q: &Tensor,
        k: &Tensor,
        v: &Tensor,
        options: &AttentionOptions,
    ) -> Result<Tensor> {
        check_attention(q, &self.keys, &self.values, options)?;
        let axis = q.rank() - 2;
        let count = q.shape()[axis];
        for (name, new, cached) in [("keys", k, &self.keys), ("values", v, &self.values)] {
            check_fit(name, new, cached, count)?;
        }
        // Only floats wait for a check, and the new length must too.
        let added = Tensor::from(count as f64).on(q.device());
        let [k, v, added] =
            self.if_there_is_room([k, v, &added], count, self.keys.shape()[axis])?;
        self.keys.update_slice_in_place(axis, &self.length, &k)?;
        self.values.update_slice_in_place(axis, &self.length, &v)?;
        let y = attend_unpadded([q, &self.keys, &self.values], options, &self.positions(count))?;
        self.length = &self.length + added.cast(DType::I64);
        Ok(y)
    }

    /// The same tensors. In a plan they wait for the check, so its error comes before that of a write.
    fn if_there_is_room(
        &self,
        new: [&Tensor; 3],
        count: usize,
        capacity: usize,
    ) -> Result<[Tensor; 3]> {
        ensure!(
            count <= capacity,
            Shape,
            "the key-value cache is full: its capacity is {}, and {count} came at once",
            counted(capacity, "token")
        );
        let has_room = self.length.less_equal((capacity - count) as f64);
        checked(&new.map(Tensor::clone), &has_room, &self.length, move |length| {
            let message = format!(
                "the key-value cache is full: it holds {} of {}, and {count} more came",
                length.item()?,
                counted(capacity, "token")
            );
            Ok(Error::new(ErrorKind::Shape, message))
        })
    }
}

fn check_fit(name: &str, new: &Tensor, cached: &Tensor, count: usize) -> Result<()> {
    let (new, cached) = (new.spec(), cached.spec());
    let mut shape = cached.shape.to_vec();
    shape[cached.shape.len() - 2] = count;
    ensure!(
        new.shape == shape,
        Shape,
        "KeyValueCache: expected {name} of shape {shape:?}, one for each query, got {:?}",
        new.shape
    );
    ensure!(
        new.dtype == cached.dtype,
        DType,
        "KeyValueCache: the {name} are {new} but the cache is {cached}; cast one"
    );
    ensure!(
        new.device == cached.device,
        Device,
        "KeyValueCache: the {name} are on {} but the cache is on {}",
        new.device,
        cached.device
    );
    Ok(())
}

//! Batches, and the position among them.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use luxel_core::internal::{TensorInternals, batch_len, counted};
use luxel_core::{Device, Result, Rng, Tensor, Tree, TreePath, ensure};

use super::dataset::{Dataset, InMemory, Mapped};
use super::prefetch::Prefetched;
use crate::World;

type Batches<B> = Box<dyn Iterator<Item = Result<B>> + Send>;

/// Cuts a data set into batches.
///
/// As a tree it is its position, without the data, so a checkpoint can resume it in mid-epoch.
///
/// ```
/// use luxel_core::{DType, Rng, Tensor};
/// use luxel_training::DataLoader;
///
/// let data = (Tensor::ones([10, 3], DType::F32), Tensor::arange(10));
/// let mut loader = DataLoader::new(&data, 4)?.shuffle(Rng::new(0));
/// let mut sizes = Vec::new();
/// while let Some((_, labels)) = loader.next_batch()? {
///     sizes.push(labels.len());
/// }
/// assert_eq!((sizes, loader.epochs_done()?), (vec![4, 4, 2], 1));
/// # Ok::<(), luxel_core::Error>(())
/// ```
pub struct DataLoader<B> {
    dataset: Arc<dyn Dataset<Batch = B>>,
    options: Options,
    position: Position,
    /// The rest of the epoch. The lock is never taken, and only makes the loader `Sync`.
    rest: Mutex<Option<Batches<B>>>,
}

#[derive(Clone, Copy, Debug)]
struct Options {
    batch_size: usize,
    drops_partial: bool,
    is_bucketed: bool,
    prefetch: usize,
    rank: usize,
    ranks: usize,
}

#[derive(Clone, Debug, Tree)]
struct Position {
    /// It draws the current epoch's order.
    rng: Option<Rng>,
    epochs: Tensor,
    /// How many samples of the current epoch have been given out.
    samples: Tensor,
    /// The size of the data set, which tells when a position is put into another.
    of: Tensor,
}

impl<B: Tree + Send + Sync + 'static> DataLoader<B> {
    /// A loader for a tree in memory. It keeps the samples' order, and its last batch may be smaller.
    ///
    /// # Errors
    ///
    /// If the batch size is zero, there is no tensor, or the first axes are not equally long.
    pub fn new(data: &B, batch_size: usize) -> Result<Self> {
        let samples = batch_len(data).map_err(|error| error.during("DataLoader"))?;
        let data = data.try_map_leaves(|_, leaf| leaf.contiguous())?;
        Self::from_dataset(InMemory { data, samples }, batch_size)
    }

    /// Moves each batch to a device when it is made, so that the data set need not fit there.
    #[must_use]
    pub fn on_device(self, device: &Device) -> Self {
        let device = *device;
        self.map(move |batch| batch.try_map_leaves(|_, leaf| leaf.moved(device)))
    }
}

impl<B: Send + 'static> DataLoader<B> {
    /// Like [`new`](Self::new), for your own data set.
    ///
    /// # Errors
    ///
    /// If the batch size is zero.
    pub fn from_dataset(dataset: impl Dataset<Batch = B>, batch_size: usize) -> Result<Self> {
        ensure!(batch_size > 0, Config, "DataLoader: the batch size must be at least 1");
        let [epochs, samples, of] = [0, 0, dataset.sample_count() as i64].map(Tensor::from);
        let options = Options {
            batch_size,
            drops_partial: false,
            is_bucketed: false,
            prefetch: 0,
            rank: 0,
            ranks: 1,
        };
        let position = Position { rng: None, epochs, samples, of };
        Ok(Self { dataset: Arc::new(dataset), options, position, rest: Mutex::default() })
    }

    /// Gives each epoch a new order, drawn from this generator.
    #[must_use]
    pub fn shuffle(self, rng: Rng) -> Self {
        Self {
            position: Position { rng: Some(rng), ..self.position },
            rest: Mutex::default(),
            ..self
        }
    }

    /// Leaves out an epoch's last batch if it is smaller than the others.
    #[must_use]
    #[doc(alias = "drop_last")]
    pub fn drop_partial_batch(self) -> Self {
        self.with(|options| options.drops_partial = true)
    }

    /// Fills each batch with samples of one [bucket](Dataset::bucket_of), as far as they go, so that
    /// [`Sequences`](crate::Sequences) need little padding. The batches keep their size.
    #[must_use]
    pub fn bucket(self) -> Self {
        self.with(|options| options.is_bucketed = true)
    }

    /// Makes up to so many batches ahead of their use, on another thread. They are the same batches.
    #[must_use]
    pub fn prefetch(self, batches: usize) -> Self {
        self.with(|options| options.prefetch = batches)
    }

    /// Gives this process only its share of each batch. The batch size stays that of all shares
    /// together, which differ by at most one sample and may be empty. Every process needs the same
    /// data set and generator, which [`World::broadcast`] on the loader ensures. `fit` does both itself.
    #[must_use]
    pub fn shard(self, world: &World) -> Self {
        self.with(|options| (options.rank, options.ranks) = (world.rank(), world.size()))
    }

    fn with(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.options);
        Self { rest: Mutex::default(), ..self }
    }

    /// Passes each batch through `f` when it is made, on the prefetching thread if there is one.
    #[doc(alias = "mapobs")]
    pub fn map<C>(self, f: impl Fn(B) -> Result<C> + Send + Sync + 'static) -> DataLoader<C> {
        self.augment(move |batch, _| f(batch))
    }

    /// Like [`map`](Self::map), with a generator that is new for each batch and the same in a resumed
    /// run. It follows from that of [`shuffle`](Self::shuffle), if there is one.
    pub fn augment<C>(
        self,
        f: impl Fn(B, &mut Rng) -> Result<C> + Send + Sync + 'static,
    ) -> DataLoader<C> {
        let Self { dataset, options, position, .. } = self;
        DataLoader {
            dataset: Arc::new(Mapped { source: dataset, f }),
            options,
            position,
            rest: Mutex::default(),
        }
    }

    /// The number of batches in a whole epoch.
    pub fn batch_count(&self) -> usize {
        self.batches_from(0)
    }

    /// How many epochs have ended.
    ///
    /// # Errors
    ///
    /// If the position has been replaced by tensors that are not one.
    pub fn epochs_done(&self) -> Result<usize> {
        Ok(self.position.epochs.item()? as usize)
    }

    /// The next batch, or `None` once at the end of each epoch.
    ///
    /// # Errors
    ///
    /// Those of the data set, after which the position is unchanged; and a position that was
    /// restored from a data set of another size.
    pub fn next_batch(&mut self) -> Result<Option<B>> {
        let known = self.rest.get_mut().unwrap_or_else(PoisonError::into_inner).take();
        let mut rest = known.map_or_else(|| self.rest_of_epoch(), Ok)?;
        let Some(batch) = rest.next().transpose()? else {
            self.end_epoch();
            return Ok(None);
        };
        let end =
            self.start()?.saturating_add(self.options.batch_size).min(self.dataset.sample_count());
        (self.position.samples, self.rest) = (Tensor::from(end as i64), Mutex::new(Some(rest)));
        Ok(Some(batch))
    }

    /// The batches to the end of the epoch, for a `for` loop. It ends after an error.
    pub fn epoch(&mut self) -> impl Iterator<Item = Result<B>> {
        let mut has_failed = false;
        let next = move || {
            let batch = if has_failed { None } else { self.next_batch().transpose() };
            has_failed = batch.as_ref().is_some_and(Result::is_err);
            batch
        };
        std::iter::from_fn(next).fuse()
    }

    /// How many batches of the current epoch are still to come.
    pub(crate) fn batches_left(&self) -> Result<usize> {
        Ok(self.batches_from(self.start()?))
    }

    /// How many samples the next batch has, in all shards together.
    pub(crate) fn next_len(&self) -> Result<usize> {
        Ok(self.options.batch_size.min(self.dataset.sample_count() - self.start()?))
    }

    /// Shards the loader, and gives it rank 0's order and position.
    pub(crate) fn share(&mut self, world: &World) -> Result<()> {
        ensure!(
            self.options.ranks == 1 || world.size() > 1,
            Config,
            "a sharded loader needs `Trainer::distribute`"
        );
        if world.size() > 1 {
            *self = world.broadcast(self)?.shard(world);
        }
        self.start().map(drop)
    }

    fn start(&self) -> Result<usize> {
        let (saved, samples) = (self.position.of.item()? as usize, self.dataset.sample_count());
        ensure!(
            saved == samples,
            Shape,
            "DataLoader: the position is one among {}, but the data set has {samples}",
            counted(saved, "sample")
        );
        Ok(samples.min(self.position.samples.item()? as usize))
    }

    fn batches_from(&self, start: usize) -> usize {
        let (left, size) = (self.dataset.sample_count() - start, self.options.batch_size);
        if self.options.drops_partial { left / size } else { left.div_ceil(size) }
    }

    fn end_epoch(&mut self) {
        // Any one draw moves the generator as far as the epoch's permutation does.
        self.position.rng.iter_mut().for_each(|rng| drop(rng.permutation(0)));
        self.position.epochs += 1.0;
        self.position.samples = Tensor::from(0_i64);
    }

    /// The samples of the current epoch, unless they keep their order.
    fn order(&self) -> Result<Option<Vec<usize>>> {
        let samples = self.dataset.sample_count();
        let drawn =
            self.position.rng.clone().map(|mut rng| rng.permutation(samples).to_vec::<i64>());
        let order = drawn.transpose()?.map(|order| order.into_iter().map(|i| i as usize).collect());
        if !self.options.is_bucketed {
            return Ok(order);
        }
        let order: Vec<_> = order.unwrap_or_else(|| (0..samples).collect());
        // The partial batch stays as it is, or dropping it would always drop the same bucket.
        let whole = samples - samples % self.options.batch_size;
        let mut places = Vec::from_iter(0..whole);
        places.sort_by_cached_key(|&place| self.dataset.bucket_of(order[place]));
        // A batch comes when its last sample would have, which interleaves the buckets.
        let mut batches = Vec::from_iter(places.chunks(self.options.batch_size));
        batches.sort_by_cached_key(|batch| batch.iter().max().copied());
        Ok(Some(
            batches.concat().into_iter().chain(whole..samples).map(|place| order[place]).collect(),
        ))
    }

    fn rest_of_epoch(&self) -> Result<Batches<B>> {
        let (start, samples, dataset) =
            (self.start()?, self.dataset.sample_count(), self.dataset.clone());
        let order = self.order()?;
        let (count, Options { batch_size, prefetch, rank, ranks, .. }) =
            (self.batches_from(start), self.options);
        let mut source = self.position.rng.clone().unwrap_or(Rng::new(self.epochs_done()? as u64));
        let (seed, dtype) = (source.split().key().to_vec::<i64>()?[0] as u64, source.dtype());
        let batches = (0..count).map(move |batch| {
            let first = start + batch * batch_size;
            let edge =
                |rank: usize| first + (batch_size.min(samples - first) * rank).div_ceil(ranks);
            let index = |i: usize| order.as_ref().map_or(i, |order| order[i]);
            let mut rng = Rng::new(seed.wrapping_add(edge(rank) as u64)).with_dtype(dtype);
            dataset.batch(&(edge(rank)..edge(rank + 1)).map(index).collect::<Vec<_>>(), &mut rng)
        });
        Ok(match prefetch.min(count) {
            0 => Box::new(batches),
            ahead => Box::new(Prefetched::new(batches, ahead)?),
        })
    }
}

/// A clone shares the data, and has a position of its own.
impl<B> Clone for DataLoader<B> {
    fn clone(&self) -> Self {
        Self {
            dataset: self.dataset.clone(),
            position: self.position.clone(),
            rest: Mutex::default(),
            ..*self
        }
    }
}

impl<B> Tree for DataLoader<B> {
    fn visit(&self, at: &TreePath<'_>, f: &mut dyn FnMut(&TreePath<'_>, &Tensor)) {
        self.position.visit(at, f);
    }

    fn visit_mut(&mut self, at: &TreePath<'_>, f: &mut dyn FnMut(&TreePath<'_>, &mut Tensor)) {
        self.rest = Mutex::default();
        self.position.visit_mut(at, f);
    }
}

impl<B> fmt::Debug for DataLoader<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DataLoader")
            .field("options", &self.options)
            .field("position", &self.position)
            .finish_non_exhaustive()
    }
}

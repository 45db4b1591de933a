//! Sequences of different lengths, padded into batches.

use luxel_core::internal::{TensorInternals, batch_len, check_same_leaves, counted};
use luxel_core::{Result, Rng, Tensor, Tree, concat, ensure};

use super::{Dataset, select_samples};

/// A [`Dataset`] of sequences, each a tree with its steps along the first axis.
///
/// A batch is padded with zeros at the end, to one of a few lengths, so that a compiled step needs few
/// plans. [`DataLoader::bucket`](crate::DataLoader::bucket) puts sequences of like length together.
///
/// ```
/// use luxel_core::Tensor;
/// use luxel_training::{DataLoader, Sequences};
///
/// let sequences = Sequences::new(&[Tensor::from([1.0, 2.0]), Tensor::from([3.0])])?.lengths([3])?;
/// let batch = DataLoader::from_dataset(sequences, 2)?.next_batch()?.unwrap();
/// assert_eq!(batch.steps, Tensor::from([[1.0, 2.0, 0.0], [3.0, 0.0, 0.0]]));
/// assert_eq!(batch.mask, Tensor::from([[true, true, false], [true, false, false]]));
/// # Ok::<(), luxel_core::Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias("pad_sequence", "collate"))]
pub struct Sequences<T, L = ()> {
    /// All the steps, end to end, and then one of zeros.
    steps: T,
    /// Where each sequence starts, and where the last one ends.
    starts: Vec<usize>,
    labels: L,
    lengths: Option<Vec<usize>>,
}

/// A batch of [`Sequences`].
#[derive(Clone, Debug, PartialEq, Tree)]
#[non_exhaustive]
pub struct Padded<T, L = ()> {
    /// The sequences, as `[batch, steps, ..]`.
    pub steps: T,
    /// `[batch, steps]`, which is false in the padding.
    pub mask: Tensor,
    /// What [`Sequences::labels`] gave for these sequences.
    pub labels: L,
}

impl<T: Tree> Sequences<T> {
    /// Copies the sequences into one data set.
    ///
    /// # Errors
    ///
    /// If there is none, the leaves of one differ in length, or two differ in more than their length.
    pub fn new(sequences: &[T]) -> Result<Self> {
        ensure!(!sequences.is_empty(), Shape, "Sequences: there is no sequence");
        let no_steps = |sequence: &T| sequence.map_leaves(|leaf| leaf.slice(0, ..0)).named_leaves();
        let mut starts = vec![0];
        for (index, sequence) in sequences.iter().enumerate() {
            let name = format!("sequence {index}");
            let len = batch_len(sequence).map_err(|error| error.during(&name))?;
            check_same_leaves(
                ("sequence 0", &no_steps(&sequences[0])),
                (&name, &no_steps(sequence)),
            )
            .map_err(|error| error.during("Sequences, leaving the lengths aside"))?;
            starts.push(starts[index] + len);
        }
        let all: Vec<_> = sequences.iter().map(Tree::leaves).collect();
        let joined = |(leaf, first): (usize, &Tensor)| {
            let padding = first.zeros_shaped([&[1], &first.shape()[1..]].concat());
            concat(all.iter().map(|leaves| &leaves[leaf]).chain([&padding]), 0)
        };
        let steps = sequences[0].with_leaves(all[0].iter().enumerate().map(joined));
        Ok(Self { steps, starts, labels: (), lengths: None })
    }

    /// Adds a tree with one row for each sequence, such as its class.
    ///
    /// # Errors
    ///
    /// If its first axes are not as long as there are sequences.
    pub fn labels<L: Tree>(self, labels: &L) -> Result<Sequences<T, L>> {
        let (count, rows) =
            (self.starts.len() - 1, batch_len(labels).map_err(|error| error.during("Sequences"))?);
        ensure!(
            rows == count,
            Shape,
            "Sequences: got {}, but {}",
            counted(count, "sequence"),
            counted(rows, "label")
        );
        let Self { steps, starts, lengths, .. } = self;
        Ok(Sequences { steps, starts, labels: labels.clone(), lengths })
    }
}

impl<T, L> Sequences<T, L> {
    /// Sets the lengths to which a batch may be padded. By default they are 8, 12, 16, 24, 32, 48 and so on.
    ///
    /// # Errors
    ///
    /// If a sequence is longer than all of them. None is ever cut.
    pub fn lengths(self, lengths: impl Into<Vec<usize>>) -> Result<Self> {
        let lengths = lengths.into();
        let longest = self.starts.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0);
        ensure!(
            lengths.iter().any(|&len| len >= longest),
            Config,
            "Sequences: the longest has {}, and fits none of the lengths {lengths:?}",
            counted(longest, "step")
        );
        Ok(Self { lengths: Some(lengths), ..self })
    }

    fn len_of(&self, index: usize) -> usize {
        self.starts[index + 1] - self.starts[index]
    }

    fn padded_len(&self, len: usize) -> usize {
        let power = len.max(8).next_power_of_two();
        let usual = [(power / 4 * 3).max(8), power];
        let fitting = self.lengths.as_deref().unwrap_or(&usual).iter().filter(|&&to| to >= len);
        *fitting.min().expect("the longest sequence fits")
    }
}

impl<T, L> Dataset for Sequences<T, L>
where
    T: Tree + Send + Sync + 'static,
    L: Tree + Send + Sync + 'static,
{
    type Batch = Padded<T, L>;

    fn sample_count(&self) -> usize {
        self.starts.len() - 1
    }

    fn bucket_of(&self, index: usize) -> usize {
        self.padded_len(self.len_of(index))
    }

    fn batch(&self, indices: &[usize], _: &mut Rng) -> Result<Padded<T, L>> {
        let count = self.sample_count();
        ensure!(
            indices.iter().all(|&index| index < count),
            Index,
            "Sequences: there are only {count}"
        );
        let len =
            self.padded_len(indices.iter().map(|&index| self.len_of(index)).max().unwrap_or(0));
        let (padding, shape) = (self.starts[count], [indices.len(), len]);
        let rows_of = |&index: &usize| {
            (self.starts[index]..self.starts[index + 1]).chain(std::iter::repeat(padding)).take(len)
        };
        let rows: Vec<_> = indices.iter().flat_map(rows_of).collect();
        let steps = select_samples(&self.steps, &rows)?
            .map_leaves(|leaf| leaf.reshape([&shape, &leaf.shape()[1..]].concat()));
        let mask = Tensor::from_vec(rows.iter().map(|&row| row != padding).collect(), shape)?;
        let has_labels = !self.labels.leaves().is_empty();
        Ok(Padded {
            mask: mask.moved(steps.leaves()[0].device())?,
            steps,
            labels: if has_labels {
                select_samples(&self.labels, indices)?
            } else {
                self.labels.clone()
            },
        })
    }
}

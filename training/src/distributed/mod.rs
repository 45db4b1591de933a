//! Training in several processes at once.

mod gpu;
mod launcher;
#[cfg_attr(not(feature = "mpi"), path = "alone.rs")]
mod link;

use std::fmt::Display;
use std::hash::{DefaultHasher, Hash, Hasher};

use luxel_core::internal::{FloatType, TensorInternals};
use luxel_core::internal::{counted, describe_leaf};
use luxel_core::{DType, Device, Error, Result, Tensor, Tree, ensure};

/// The processes of one job, each of which has a rank.
///
/// With the feature `mpi`, they are those that `mpirun` started. Without it there is one, so the
/// same program runs alone. The methods that exchange trees must be called by every process, in the
/// same order and with trees of the same shapes; otherwise they give an error.
///
/// ```
/// use luxel_core::{Error, Tensor};
/// use luxel_training::World;
///
/// World::run(|world| {
///     let count = world.sum(&Tensor::from(1.0))?;
///     assert_eq!(count.item()?, world.size() as f64);
///     Ok::<(), Error>(())
/// })?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct World {
    rank: usize,
    size: usize,
    local_rank: usize,
    local_size: usize,
}

type Leaves = [(String, Tensor)];

/// What a process is about to do. All compare notes first, so that a mismatch cannot hang them.
#[derive(Clone, Copy)]
enum Exchange {
    Broadcast,
    Sum,
    Mean,
    Compare,
    End,
}

const DOINGS: [&str; 5] =
    ["is broadcasting", "is adding", "is averaging", "is comparing", "has finished"];

impl World {
    /// This process alone.
    pub(crate) const ALONE: Self = Self { rank: 0, size: 1, local_rank: 0, local_size: 1 };

    /// Runs a job. With MPI, a program can do so once.
    ///
    /// If the job fails or panics in one of several processes, that one prints why and ends them all.
    ///
    /// # Errors
    ///
    /// Those of the job when there is one process. If MPI cannot start, or cannot be used beside
    /// threads. If a launcher started several processes that would each be a world of one: because
    /// the program lacks the feature, or because its MPI does not work with that launcher.
    pub fn run<T, E: Display + From<Error>>(
        job: impl FnOnce(&Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let link = link::Link::open()?;
        let (local_rank, local_size) = link.local_rank_and_size();
        let world = Self { rank: link.rank(), size: link.size(), local_rank, local_size };
        if world.size == 1 {
            launcher::check_alone(|name| std::env::var(name).ok())?;
            return job(&world);
        }
        let whole = || {
            let value = job(&world)?;
            world.agree(Exchange::End, &[], 0.0)?;
            Ok::<T, E>(value)
        };
        let cause = match std::panic::catch_unwind(std::panic::AssertUnwindSafe(whole)) {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "it panicked".to_owned(),
        };
        eprintln!(
            "error: rank {} of {} failed, which ends the job: {cause}",
            world.rank, world.size
        );
        link.abort()
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// This process's number among those of its machine, from 0.
    pub fn local_rank(&self) -> usize {
        self.local_rank
    }

    /// The number of processes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether this is rank 0, which prints and writes files for all.
    pub fn is_root(&self) -> bool {
        self.rank == 0
    }

    /// Rank 0's values, on the devices of this process's tree.
    ///
    /// # Errors
    ///
    /// If the processes are not all broadcasting such a tree.
    #[doc(alias = "synchronize")]
    pub fn broadcast<T: Tree>(&self, tree: &T) -> Result<T> {
        if self.size == 1 {
            return Ok(tree.clone());
        }
        Ok(tree.with_leaves(self.broadcast_leaves(&tree.named_leaves())?))
    }

    fn broadcast_leaves(&self, leaves: &Leaves) -> Result<Vec<Tensor>> {
        self.agree(Exchange::Broadcast, leaves, 0.0)?;
        let from_root = |(_, leaf): &(String, Tensor)| {
            let carrier =
                if leaf.dtype() == DType::Bool { DType::U8 } else { leaf.dtype().widened() };
            let values = link::broadcast(&leaf.cast(carrier).flatten_from(0))?;
            values.cast(leaf.dtype()).reshape(leaf.shape()).moved(leaf.device())
        };
        leaves.iter().map(from_root).collect()
    }

    /// The sum over all processes of each float and `i64`. Other leaves stay as they are.
    ///
    /// # Errors
    ///
    /// If the processes are not all adding such a tree.
    #[doc(alias = "allreduce")]
    pub fn sum<T: Tree>(&self, tree: &T) -> Result<T> {
        if self.size == 1 {
            return Ok(tree.clone());
        }
        Ok(tree.with_leaves(self.sum_leaves(tree.named_leaves())?))
    }

    fn sum_leaves(&self, mut leaves: Vec<(String, Tensor)>) -> Result<Vec<Tensor>> {
        self.agree(Exchange::Sum, &leaves, 0.0)?;
        add_up(&mut leaves, DType::is_float, 1.0)?;
        add_up(&mut leaves, |dtype| dtype == DType::I64, 1.0)?;
        Ok(leaves.into_iter().map(|(_, leaf)| leaf).collect())
    }

    /// The weighted mean over all processes of each float, in one flat exchange. Other leaves stay as
    /// they are. The values of a process with a weight of zero do not matter, even if they are NaN.
    ///
    /// # Errors
    ///
    /// If the processes are not all averaging such a tree, a weight is negative or not finite, or all are zero.
    pub fn mean<T: Tree>(&self, tree: &T, weight: f64) -> Result<T> {
        Ok(tree.with_leaves(self.mean_leaves(tree.named_leaves(), weight)?))
    }

    fn mean_leaves(&self, mut leaves: Vec<(String, Tensor)>, weight: f64) -> Result<Vec<Tensor>> {
        let weights = self.agree(Exchange::Mean, &leaves, weight)?;
        let total: f64 = weights.iter().sum();
        let are_valid =
            total > 0.0 && total.is_finite() && weights.iter().all(|&weight| weight >= 0.0);
        ensure!(
            are_valid,
            Config,
            "mean: the weights must be finite, not negative and not all zero, got {weights:?}"
        );
        if self.size > 1 {
            add_up(&mut leaves, DType::is_float, weight / total)?;
        }
        Ok(leaves.into_iter().map(|(_, leaf)| leaf).collect())
    }

    /// Checks that a few small tensors have the same values in all processes.
    pub(crate) fn check_same(&self, what: &str, tensors: &[Tensor]) -> Result<()> {
        let mut hasher = DefaultHasher::new();
        for leaf in tensors {
            leaf.cast(DType::F64)
                .to_vec::<f64>()?
                .iter()
                .for_each(|x| x.to_bits().hash(&mut hasher));
        }
        let hashes = self.agree(
            Exchange::Compare,
            &tensors.to_vec().named_leaves(),
            f64::from(hasher.finish() as u32),
        )?;
        ensure!(
            hashes.iter().all(|&hash| hash == hashes[0]),
            Config,
            "{what} differ between the processes; change them in all alike"
        );
        Ok(())
    }

    /// Checks that all processes are at the same exchange, and gives their weights.
    fn agree(&self, exchange: Exchange, leaves: &Leaves, weight: f64) -> Result<Vec<f64>> {
        if self.size == 1 {
            return Ok(vec![weight]);
        }
        let elements = leaves.iter().map(|(_, leaf)| leaf.len() as u64).sum();
        let own = [exchange as u64, elements, fingerprint(leaves), weight.to_bits()];
        let all = link::gather(own, self.size)?;
        if let Some((rank, other)) =
            all.iter().enumerate().find(|(_, other)| other[..3] != own[..3])
        {
            let doing = |note: &[u64; 4]| match DOINGS[note[0] as usize] {
                doing if note[0] == Exchange::End as u64 => doing.to_owned(),
                doing => format!("{doing} a tree of {}", counted(note[1], "number")),
            };
            let hint =
                if other[..2] == own[..2] { " with other paths, shapes or types" } else { "" };
            ensure!(
                false,
                Structure,
                "rank {} {}, but rank {rank} {}{hint}",
                self.rank,
                doing(&own),
                doing(other)
            );
        }
        Ok(all.iter().map(|note| f64::from_bits(note[3])).collect())
    }
}

/// A hash of a tree's paths, types and shapes, which is the same in every process of one program.
fn fingerprint(leaves: &Leaves) -> u64 {
    let mut hasher = DefaultHasher::new();
    leaves.iter().for_each(|(path, leaf)| (path, leaf.dtype(), leaf.shape()).hash(&mut hasher));
    hasher.finish()
}

/// Replaces the chosen leaves with the sum over all processes of `share` times them.
fn add_up(leaves: &mut Leaves, is_chosen: fn(DType) -> bool, share: f64) -> Result<()> {
    let chosen: Vec<_> = leaves.iter_mut().filter(|(_, leaf)| is_chosen(leaf.dtype())).collect();
    let dtypes = chosen.iter().map(|(_, leaf)| leaf.dtype().widened());
    let Some(widest) = dtypes.max_by_key(|&dtype| FloatType::of(dtype)) else { return Ok(()) };
    let parts = chosen.iter().map(|(_, leaf)| leaf.cast(widest).flatten_from(0).moved(Device::Cpu));
    let flat = luxel_core::concat(parts.collect::<Result<Vec<_>>>()?, 0);
    let (total, mut end) =
        (link::sum(&if share == 0.0 { flat.zeros_like() } else { flat * share })?, 0);
    for (path, leaf) in chosen {
        end += leaf.len();
        let own = total.slice(0, end - leaf.len()..end).reshape(leaf.shape()).cast(leaf.dtype());
        *leaf = own.moved(leaf.device()).map_err(|error| error.during(describe_leaf(path)))?;
    }
    Ok(())
}

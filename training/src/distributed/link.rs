//! The calls into MPI.

use std::sync::{Mutex, MutexGuard, PoisonError};

use luxel_core::{DType, Element, Error, ErrorKind, Result, Tensor, ensure};
use mpi::Threading;
use mpi::collective::SystemOperation;
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Equivalence, Root};

/// MPI counts elements in an `i32`, so longer vectors go in pieces.
const PIECE: usize = 1 << 28;

/// Whether MPI may be called. Holding the lock keeps two threads from calling it at once.
static IS_OPEN: Mutex<bool> = Mutex::new(false);

fn is_open() -> MutexGuard<'static, bool> {
    IS_OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn exchange<T>(f: impl FnOnce(SimpleCommunicator) -> T) -> Result<T> {
    let is_open = is_open();
    ensure!(*is_open, Config, "the job has ended; use a World only inside World::run");
    Ok(f(SimpleCommunicator::world()))
}

/// MPI, from its start until this is dropped.
pub struct Link(Universe);

impl Link {
    pub fn open() -> Result<Self> {
        let mut is_open = is_open();
        let (universe, _) =
            mpi::initialize_with_threading(Threading::Serialized).ok_or_else(|| {
                Error::new(ErrorKind::Config, "MPI can be started only once in a process")
            })?;
        *is_open = true;
        Ok(Self(universe))
    }

    pub fn rank(&self) -> usize {
        self.0.world().rank() as usize
    }

    pub fn size(&self) -> usize {
        self.0.world().size() as usize
    }

    pub fn abort(&self) -> ! {
        self.0.world().abort(1)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        *is_open() = false;
    }
}

/// Every process's note, by rank.
pub fn gather(note: [u64; 4], size: usize) -> Result<Vec<[u64; 4]>> {
    let mut all = vec![[0; 4]; size];
    exchange(|world| world.all_gather_into(&note[..], all.as_flattened_mut()))?;
    Ok(all)
}

/// Rank 0's vector.
pub fn broadcast(values: &Tensor) -> Result<Tensor> {
    fn typed<T: Element + Equivalence>(values: &Tensor) -> Result<Tensor> {
        let mut values = values.to_vec::<T>()?;
        exchange(|world| {
            values
                .chunks_mut(PIECE)
                .for_each(|piece| world.process_at_rank(0).broadcast_into(piece))
        })?;
        Ok(Tensor::from(values))
    }
    match values.dtype() {
        DType::F32 => typed::<f32>(values),
        DType::F64 => typed::<f64>(values),
        DType::U8 => typed::<u8>(values),
        _ => typed::<i64>(values),
    }
}

/// The sum of all processes' vectors.
pub fn sum(values: &Tensor) -> Result<Tensor> {
    fn typed<T: Element + Equivalence>(values: &Tensor) -> Result<Tensor> {
        let own = values.to_vec::<T>()?;
        let mut total = own.clone();
        let pieces = own.chunks(PIECE).zip(total.chunks_mut(PIECE));
        exchange(|world| {
            pieces
                .for_each(|(own, total)| world.all_reduce_into(own, total, SystemOperation::sum()))
        })?;
        Ok(Tensor::from(total))
    }
    match values.dtype() {
        DType::F32 => typed::<f32>(values),
        DType::F64 => typed::<f64>(values),
        _ => typed::<i64>(values),
    }
}

//! What stands in for MPI without the feature: a job of one process.

use luxel_core::{Result, Tensor, ensure};

pub struct Link;

impl Link {
    pub fn open() -> Result<Self> {
        // Open MPI sets the first, and MPICH and its relatives the second.
        let sizes = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"]
            .map(|name| std::env::var(name).ok()?.parse::<usize>().ok());
        let size = sizes.into_iter().flatten().max().unwrap_or(1);
        ensure!(
            size <= 1,
            Config,
            "{size} processes were started, but this program was built without the feature `mpi`"
        );
        Ok(Self)
    }

    pub fn rank(&self) -> usize {
        0
    }

    pub fn size(&self) -> usize {
        1
    }

    pub fn abort(&self) -> ! {
        std::process::exit(1)
    }
}

pub fn gather(note: [u64; 4], _size: usize) -> Result<Vec<[u64; 4]>> {
    Ok(vec![note])
}

pub fn broadcast(values: &Tensor) -> Result<Tensor> {
    Ok(values.clone())
}

pub fn sum(values: &Tensor) -> Result<Tensor> {
    Ok(values.clone())
}

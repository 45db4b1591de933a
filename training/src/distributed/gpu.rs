//! Giving each process of a machine its own GPU.

use luxel_core::internal::counted;
use luxel_core::{Device, Result, ensure};

use super::World;

impl World {
    /// This process's GPU: the one of its [local rank](Self::local_rank), or the only one that it
    /// sees, since a launcher may show each process just its own.
    ///
    /// # Errors
    ///
    /// If the machine has more processes than this one sees GPUs, and it sees several. If the GPU
    /// cannot be used, for the reasons that `require_gpu` gives.
    pub fn gpu(&self) -> Result<Device> {
        let chosen = || {
            let index = gpu_index(self.local_rank, self.local_size, Device::gpus()?.len())?;
            Device::Cuda(index).open()
        };
        chosen()
            .map_err(|error| error.during(format_args!("choosing the GPU of rank {}", self.rank)))
    }
}

fn gpu_index(local_rank: usize, processes: usize, gpus: usize) -> Result<usize> {
    if gpus <= 1 {
        return Ok(0);
    }
    ensure!(
        processes <= gpus,
        Device,
        "this machine runs {processes} processes but shows {}; start one process for each GPU, or show each process a single one through CUDA_VISIBLE_DEVICES",
        counted(gpus, "GPU")
    );
    Ok(local_rank)
}

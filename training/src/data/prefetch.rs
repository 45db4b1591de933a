//! Running an iterator ahead of its reader.

use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{self, JoinHandle};

use luxel_core::Result;

/// The items of an iterator that runs on a thread of its own. That thread ends once this is dropped.
pub struct Prefetched<T> {
    items: Receiver<T>,
    worker: Option<JoinHandle<()>>,
}

impl<T: Send + 'static> Prefetched<T> {
    /// At most `ahead` items are ready and unread, which must be at least one.
    pub fn new(items: impl Iterator<Item = T> + Send + 'static, ahead: usize) -> Result<Self> {
        let (sender, receiver) = sync_channel(ahead - 1);
        let work = move || _ = items.into_iter().try_for_each(|item| sender.send(item));
        let worker = thread::Builder::new().name("luxel-prefetch".into()).spawn(work)?;
        Ok(Self { items: receiver, worker: Some(worker) })
    }
}

impl<T> Iterator for Prefetched<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let item = self.items.recv().ok();
        // A panic of the worker must not pass for the end of the data.
        if item.is_none()
            && let Some(Err(panic)) = self.worker.take().map(JoinHandle::join)
        {
            std::panic::resume_unwind(panic);
        }
        item
    }
}

//! Reads the binary version of CIFAR-10.

use std::error::Error;
use std::fs;
use std::path::Path;

use luxel::prelude::*;

pub const CLASSES: usize = 10;
pub const SIDE: usize = 32;

/// A record is a label, and then the red, the green and the blue plane of an image.
const RECORD: usize = 1 + 3 * SIDE * SIDE;

/// Images of bytes `[count, 3, 32, 32]`, and their labels `[count]`.
pub type Labelled = (Tensor, Tensor);

/// The training images and the test images, from the unpacked archive or the folder around it.
pub fn load(folder: &Path) -> Result<[Labelled; 2], Box<dyn Error>> {
    let inner = folder.join("cifar-10-batches-bin");
    let folder = if inner.is_dir() { &inner } else { folder };
    let train = (1..=5).map(|number| read(&folder.join(format!("data_batch_{number}.bin"))));
    let train = concat(train.collect::<Result<Vec<_>, _>>()?, 0);
    Ok([train, read(&folder.join("test_batch.bin"))?].map(|records| {
        let [labels, pixels] = records.split(1, [1, RECORD - 1]);
        (pixels.reshape([labels.len(), 3, SIDE, SIDE]), labels.squeeze(1).cast(I64))
    }))
}

/// One file's records, as rows.
fn read(path: &Path) -> Result<Tensor, Box<dyn Error>> {
    let bytes = fs::read(path).map_err(|error| {
        format!("{path:?}: {error}; --data needs the files of cifar-10-binary.tar.gz, unpacked")
    })?;
    let len = bytes.len();
    if len == 0 || !len.is_multiple_of(RECORD) {
        Err(format!("{path:?}: expected whole records of {RECORD} bytes, got {len} bytes"))?;
    }
    let mut labels = bytes.iter().step_by(RECORD).enumerate();
    if let Some((record, label)) = labels.find(|&(_, &label)| usize::from(label) >= CLASSES) {
        Err(format!("{path:?}: expected labels from 0 to 9, got {label} in record {record}"))?;
    }
    Ok(Tensor::from_vec(bytes, [len / RECORD, RECORD])?)
}

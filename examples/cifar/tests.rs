//! The loader, the augmentation and the training, on files and images that are made here.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use super::*;

type Outcome = Result<(), Box<dyn Error>>;

/// A black image, but for one green pixel in row 2 and column 5.
fn record(label: u8) -> Vec<u8> {
    let mut bytes = vec![0; 3073];
    (bytes[0], bytes[1 + 1024 + 2 * 32 + 5]) = (label, 255);
    bytes
}

fn write_files(folder: &Path) -> Outcome {
    fs::create_dir_all(folder)?;
    for number in 1..=5 {
        let records = [record(number), record(0)].concat();
        fs::write(folder.join(format!("data_batch_{number}.bin")), records)?;
    }
    Ok(fs::write(folder.join("test_batch.bin"), record(9))?)
}

#[test]
fn the_published_layout_loads_from_either_folder() -> Outcome {
    let outer = tempfile::tempdir()?;
    let inner = outer.path().join("cifar-10-batches-bin");
    write_files(&inner)?;
    for folder in [outer.path(), &inner] {
        let [(images, labels), (test_images, test_labels)] = data::load(folder)?;
        assert_eq!(images.shape(), [10, 3, 32, 32]);
        assert_eq!(labels, Tensor::from([1, 0, 2, 0, 3, 0, 4, 0, 5, 0]));
        assert_eq!(test_images.nonzero()?, Tensor::from([[0, 1, 2, 5]]));
        assert_eq!(test_labels, Tensor::from([9]));
    }
    Ok(())
}

#[test]
fn each_bad_file_is_named_with_its_cause() -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("data_batch_3.bin");
    for (bytes, cause) in [
        (None, "needs the files of cifar-10-binary.tar.gz"),
        (Some(vec![]), "got 0 bytes"),
        (Some(record(1)[..3000].to_vec()), "records of 3073 bytes, got 3000 bytes"),
        (Some([record(9), record(10)].concat()), "got 10 in record 1"),
    ] {
        write_files(folder.path())?;
        bytes.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes))?;
        let message = data::load(folder.path()).unwrap_err().to_string();
        assert!(message.contains("data_batch_3.bin") && message.contains(cause), "{message}");
    }
    Ok(())
}

#[test]
fn augmenting_gives_every_shift_and_mirror_image_and_keeps_the_channels_together() -> Outcome {
    let dot = Tensor::arange(32 * 32).equal(f64::from(10 * 32 + 9)).cast(U8).reshape([32, 32]);
    let moved = augmented(&dot.broadcast_to([2000, 3, 32, 32]), &mut Rng::new(0))?;
    assert_eq!(moved.at(1, 0), moved.at(1, 2));
    let found = moved.at(1, 0).nonzero()?.to_vec::<i64>()?;
    assert_eq!(found.len(), 3 * 2000);
    let places: HashSet<_> = found.chunks(3).map(|at| (at[1], at[2])).collect();
    let columns = |row| (5..=13).chain(18..=26).map(move |column| (row, column));
    assert_eq!(places, (6..=14).flat_map(columns).collect());
    Ok(())
}

#[test]
fn the_network_learns_ten_noisy_colours() -> Outcome {
    let mut rng = Rng::new(0);
    let angles = Tensor::arange(10).cast(F32).unsqueeze(1) * std::f64::consts::TAU / 10.0;
    let colours = 128.0 + 80.0 * (angles + Tensor::from([0_f32, 2.0, 4.0])).cos();
    let mut draw = |count: usize| -> Result<Labelled> {
        let labels = Tensor::arange(count).remainder(10.0);
        let plain = colours.index_select(0, &labels)?.reshape([count, 3, 1, 1]);
        Ok(((plain + 20.0 * rng.normal([count, 3, 32, 32])).cast(U8), labels))
    };
    let (seen, (images, labels)) = (draw(640)?, draw(120)?);
    let logits = train(resnet(4), &seen, 12, &mut rng)?.call(&normalised(&images))?;
    assert!(accuracy(&logits, &labels)?.item()? > 0.95);
    let rows = 255.0 * surest(&images, &logits)?.mean([1, 3, 4]);
    assert!((rows - colours).abs().max(..).item()? < 10.0);
    Ok(())
}

#[test]
fn a_run_draws_its_picture() -> Outcome {
    let folder = tempfile::tempdir()?;
    write_files(folder.path())?;
    let path = folder.path().to_str().unwrap();
    run(Options::parse_from(["", "--short", "--data", path, "--out", path]))?;
    assert_eq!(image::image_dimensions(folder.path().join("cifar.png"))?, (68, 680));
    Ok(())
}

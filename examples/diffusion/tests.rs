//! The sampler on a known answer, and the whole example on images that are made here.

use std::fs;
use std::path::Path;

use super::*;

#[test]
fn the_exact_velocity_of_a_gaussian_carries_noise_to_it() -> Result<()> {
    let (mean, deviation) = (0.3, 0.5);
    let velocity = |(x, angles): &Noisy| {
        let (cos, sin) = (angles.cos(), angles.sin());
        let standard = (x - mean * &cos) / ((deviation * &cos).square() + sin.square());
        Ok((1.0 - deviation * deviation) * standard * cos * &sin - mean * sin)
    };
    let errors = sample(velocity, &[20_000], 500, &mut Rng::new(0))? - mean;
    let found = [errors.mean(..).item()?, errors.square().mean(..).sqrt().item()?];
    assert!(found[0].abs() < 0.015 && (found[1] - deviation).abs() < 0.015, "{found:?}");
    Ok(())
}

#[test]
fn a_model_of_two_images_draws_both_and_nothing_else() -> Result<()> {
    let stripes = Tensor::arange(4).less(2.0).cast(F32).broadcast_to([4, 4]);
    let (both, mut rng) = (stack([stripes.transpose(), stripes], 0), Rng::new(0));
    let network = train(UNet::new(8), &(255.0 * &both).cast(U8), 400, &mut rng)?;
    let samples = sample(|noisy| network.call(noisy), &[40, 1, 4, 4], 20, &mut rng)?;
    let is_near = (0.5 + 0.5 * samples - both).abs().max([2, 3]).less(0.25);
    let counts = is_near.sum(0).to_vec::<i64>()?;
    assert!(counts[0] >= 8 && counts[1] >= 8 && counts[0] + counts[1] >= 36, "{counts:?}");
    Ok(())
}

fn run_in(folder: &Path) -> Result<(), Box<dyn Error>> {
    let folder = folder.to_str().unwrap();
    run(Options::parse_from(["", "--short", "--steps", "1", "--data", folder, "--out", folder]))
}

#[test]
fn a_run_draws_its_picture_and_refuses_bad_files() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let path = |name: &str| folder.path().join(name);
    let message = run_in(folder.path()).unwrap_err().to_string();
    assert!(message.contains("train-images-idx3-ubyte.gz\" does not exist"), "{message}");

    let image = [&[0, 0, 8, 3, 0, 0, 0, 1, 0, 0, 0, 28, 0, 0, 0, 28][..], &[200; 784]].concat();
    for part in ["train", "t10k"] {
        fs::write(path(&format!("{part}-images-idx3-ubyte")), &image)?;
        fs::write(path(&format!("{part}-labels-idx1-ubyte")), [0, 0, 8, 1, 0, 0, 0, 1, 7])?;
    }
    run_in(folder.path())?;
    assert_eq!(image::image_dimensions(path("diffusion.png"))?, (480, 480));

    fs::write(path("t10k-images-idx3-ubyte"), &image[..500])?;
    let message = run_in(folder.path()).unwrap_err().to_string();
    assert!(message.contains("t10k-images-idx3-ubyte"), "{message}");
    Ok(())
}

//! Programs as users write them. From the first release on they are never edited, only added to.

mod arrays_and_graphs;
mod custom_layer;
mod custom_optimiser;
mod densities;
mod ensemble;
mod error_bars;
mod events_and_noise;
mod exchange;
mod extension;
mod inverse_problem;
mod kdv;
mod loops;
mod own_traits;
mod plots;
mod polynomial;
mod simulation;
mod stored;

#[track_caller]
fn assert_near(found: &luxel::Tensor, expected: impl Into<luxel::Tensor>, tolerance: f64) {
    let expected = expected.into();
    assert_eq!(found.shape(), expected.shape());
    let [a, b] = [found, &expected].map(|x| x.cast(luxel::DType::F64).to_vec::<f64>().unwrap());
    assert!(a.iter().zip(&b).all(|(a, b)| (a - b).abs() <= tolerance), "{a:?} is not {b:?}");
}

#[test]
fn custom_layer() -> luxel::Result<()> {
    custom_layer::run()
}

#[test]
fn custom_optimiser() -> luxel::Result<()> {
    custom_optimiser::run()
}

#[test]
fn ensemble() -> luxel::Result<()> {
    ensemble::run()
}

#[test]
fn kdv() -> luxel::Result<()> {
    kdv::run()
}

#[test]
fn own_traits() -> luxel::Result<()> {
    own_traits::run()
}

#[test]
fn polynomial() -> luxel::Result<()> {
    polynomial::run()
}

#[test]
fn simulation() -> luxel::Result<()> {
    simulation::run()
}

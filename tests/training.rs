//! Whole training runs, through the facade alone.

use luxel::prelude::*;

#[derive(Clone, Tree)]
struct Batch {
    images: Tensor,
    labels: Tensor,
}

/// Noisy images with a bright row for class 0, and a bright column for class 1.
fn stripes(rng: &mut Rng, count: usize) -> Batch {
    let labels = rng.uniform([count]).less(0.5);
    let line = rng.uniform([count, 1, 1, 16]).argmax(3).unsqueeze(3).equal(Tensor::arange(16));
    let stripe = labels.reshape([count, 1, 1, 1]).select(&line, line.transpose());
    Batch {
        images: stripe.cast(rng.dtype()) + 0.2 * rng.normal(stripe.shape()),
        labels: labels.cast(I64),
    }
}

/// The trained parameters, and their accuracy on fresh images.
fn train_classifier(dtype: DType) -> Result<(Params, f64)> {
    let model = chain![
        Conv::new(1, 8, [3, 3]).activation(Relu),
        MaxPool::new([7, 7]),
        Flatten,
        Dense::new(32, 2)
    ];
    let mut rng = Rng::new(0).with_dtype(dtype);
    let (mut ps, st) = model.setup(&mut rng);
    let mut adam = Adam::new(0.01).setup(&ps);
    for batch in DataLoader::new(&stripes(&mut rng, 12_000), 96)?.shuffle(rng.split()).epoch() {
        let batch = batch?;
        let grads =
            grad(|ps| cross_entropy(&model.apply(&batch.images, ps, &st)?.0, &batch.labels), &ps)?;
        adam.update(&mut ps, &grads)?;
    }
    let test = stripes(&mut rng, 500);
    let is_right = model.apply(&test.images, &ps, &st)?.0.argmax(1).equal(&test.labels);
    Ok((ps, is_right.cast(F64).mean(..).item()?))
}

#[test]
fn a_convolutional_network_learns_with_the_same_bits_on_any_thread_count() {
    for dtype in [F32, F64] {
        let [one, two, five] = [1, 2, 5].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| train_classifier(dtype)).unwrap()
        });
        assert!(one.1 > 0.98, "accuracy {}", one.1);
        assert!(one == two && one == five);
    }
}

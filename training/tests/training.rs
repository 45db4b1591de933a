//! The two most used losses.

use luxel_ad::grad;
use luxel_core::{DType, ErrorKind, Result, Tensor};
use luxel_training::{cross_entropy, mse};

fn assert_near(got: Result<Tensor>, expected: f64, tolerance: f64) {
    let got = got.unwrap().item().unwrap();
    assert!((got - expected).abs() <= tolerance, "{got} for {expected}");
}

#[test]
fn mse_never_broadcasts() {
    assert_near(mse(&Tensor::from([1.0, 5.0]), &Tensor::from([2.0, 2.0])), 5.0, 0.0);
    let message =
        mse(&Tensor::from([[1.0], [2.0]]), &Tensor::from([1.0, 2.0])).unwrap_err().to_string();
    assert_eq!(message, "mse: the prediction has shape [2, 1] but the target has [2]");
}

#[test]
fn cross_entropy_takes_labels_or_probabilities() {
    let logits = Tensor::from([[1.0, 3.0, 0.0], [2.0, 2.0, 4.0]]).log() + 1000.0;
    let expected = -(0.75_f64.ln() + 0.5_f64.ln()) / 2.0;
    assert_near(cross_entropy(&logits, &Tensor::from([1_u8, 2])), expected, 1e-12);
    assert_near(
        cross_entropy(&logits, &Tensor::from([[0.0, 1.0, 0.0], [0.0, 0.0, 1.0]])),
        expected,
        1e-12,
    );
    assert_near(
        cross_entropy(&logits.transpose().unsqueeze(0), &Tensor::from([[1_i64, 2]])),
        expected,
        1e-12,
    );
}

#[test]
fn a_bad_label_is_an_error_with_its_position_also_under_grad() {
    let logits = Tensor::zeros([2, 3], DType::F32);
    for label in [3_i64, -1] {
        let error = grad(|x| cross_entropy(x, &Tensor::from([0, label])), &logits).unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("cross_entropy: label {label} at position 1 is out of range for 3 classes")
        );
    }
    assert_eq!(
        cross_entropy(&logits, &Tensor::from([0_i64])).unwrap_err().kind(),
        ErrorKind::Shape
    );
    assert_eq!(
        cross_entropy(&logits, &Tensor::from([0_f32, 1.0])).unwrap_err().kind(),
        ErrorKind::DType
    );
}

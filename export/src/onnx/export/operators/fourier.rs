//! Fourier transforms, by `DFT`.

use luxel_core::DType;
use luxel_core::internal::Fourier;

use crate::onnx::export::sizes::{Size, product};
use crate::onnx::export::writer::Value;

pub fn fft<'w>(x: Value<'w>, transform: Fourier, shape: &[Size]) -> Value<'w> {
    let (writer, old) = (x.writer, x.shape());
    let (batch, signal) = old.split_at(old.len() - transform.input_axes());
    // In three axes, the signal lies on the default one of every opset.
    let signals = x.reshape(&[product(batch), signal[0].clone(), product(&signal[1..])]);
    // In `f32`, ONNX Runtime loses three digits at a length of 100.
    let signals = signals.cast(DType::F64);
    let complex = |x: Value<'w>| writer.node("DFT", &[x]);
    // Swapping the two parts turns the transform round. ONNX Runtime's own inverse has a factor in `f32`.
    let unscaled_inverse = |x: Value<'w>| complex(x.flip(&[2])).alike().flip(&[2]);
    let y = match transform {
        Fourier::Real => {
            let spectrum = &shape[batch.len()..];
            complex(signals).int("onesided", 1).shaped([&[product(batch)], spectrum].concat())
        }
        Fourier::Complex { is_inverse: false } => complex(signals).alike(),
        Fourier::Complex { is_inverse: true } => unscaled_inverse(signals),
        Fourier::RealAdjoint { .. } => {
            let mut widths = vec![(Size::ZERO, Size::ZERO); 3];
            widths[1].1 = &shape[batch.len()] - &signal[0];
            unscaled_inverse(signals.pad(&widths, writer.number(0.0, DType::F64))).narrow(2, 0, 1)
        }
    };
    y.cast(x.dtype()).reshape(shape)
}

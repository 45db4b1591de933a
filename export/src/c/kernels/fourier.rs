//! Fourier transforms, each as a complex one in double precision.

use luxel_core::internal::Fourier;

use crate::c::routine::{Kernel, Routine};
use crate::c::syntax::{Scalar, fill, sizes};
use crate::c::view::View;

impl Routine<'_> {
    pub fn fourier(&mut self, transform: Fourier, x: &View, y: &View) {
        let (x, n) = (self.contiguous(x), transform.signal_len(x.shape()));
        let half = 2 * (n / 2 + 1);
        // A real signal has no imaginary part at the zero and Nyquist frequencies.
        let spectrum =
            "at < x_len && at != 1 && (n % 2 == 1 || at != n + 1) ? (double)from[at] : 0";
        let (lens, sign, load, store) = match transform {
            Fourier::Real => {
                ([n, half], "-", "at % 2 == 0 ? (double)from[at / 2] : 0", "result[at]")
            }
            Fourier::RealAdjoint { .. } => ([half, n], "", spectrum, "result[2 * at]"),
            Fourier::Complex { is_inverse } => {
                ([2 * n; 2], if is_inverse { "" } else { "-" }, "(double)from[at]", "result[at]")
            }
        };
        let signals = y.layout.len() / lens[1];
        let body = sizes(&[("n", n), ("signals", signals), ("x_len", lens[0]), ("y_len", lens[1])])
            + &fill(
                include_str!("templates/fourier.c"),
                &[("sign", sign), ("load", load), ("store", store)],
            );
        let work = self.temporary(Scalar::F64, &[3, n, 2]);
        self.call(
            Kernel::new("fft").reads("x", &x).writes("work", &work).writes("y", y),
            y.scalar(),
            &body,
        );
    }
}

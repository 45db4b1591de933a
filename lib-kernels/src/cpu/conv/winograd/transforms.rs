//! The small linear maps of Winograd's F(2×2, 3×3), as Lavin and Gray give them in "Fast Algorithms
//! for Convolutional Neural Networks", 2016. Each acts along one axis, on numbers or on vectors.

use std::ops::{Add, Mul, Sub};

pub trait Linear: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {}

impl<V: Copy + Add<Output = V> + Sub<Output = V> + Mul<Output = V>> Linear for V {}

/// The points of a transformed tile.
pub const POINTS: usize = 16;

/// Applies a map along the rows of a square and then along its columns.
macro_rules! on_both_axes {
    ($square:expr, $from:literal => $to:literal, |$line:ident| $map:expr) => {{
        let square = $square;
        let mut half = [[square[0][0]; $from]; $to];
        for (i, &$line) in square.iter().enumerate() {
            for (half, value) in half.iter_mut().zip($map) {
                half[i] = value;
            }
        }
        let mut whole = [[square[0][0]; $to]; $to];
        for (j, &$line) in half.iter().enumerate() {
            for (whole, value) in whole.iter_mut().zip($map) {
                whole[j] = value;
            }
        }
        whole
    }};
}

#[inline(always)]
pub fn input<V: Linear>(tile: [[V; 4]; 4]) -> [[V; 4]; 4] {
    on_both_axes!(tile, 4 => 4, |d| [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]])
}

#[inline(always)]
pub fn filter<V: Linear>(filter: [[V; 3]; 3], half: V) -> [[V; 4]; 4] {
    on_both_axes!(filter, 3 => 4, |g| [g[0], half * (g[0] + g[2] + g[1]), half * (g[0] + g[2] - g[1]), g[2]])
}

#[inline(always)]
pub fn output<V: Linear>(products: [[V; 4]; 4]) -> [[V; 2]; 2] {
    on_both_axes!(products, 4 => 2, |m| [m[0] + m[1] + m[2], m[1] - m[2] + m[3]])
}

/// The transpose of `output`.
#[inline(always)]
pub fn output_gradient<V: Linear>(dy: [[V; 2]; 2]) -> [[V; 4]; 4] {
    on_both_axes!(dy, 2 => 4, |y| [y[0], y[0] + y[1], y[0] - y[1], y[1]])
}

/// The transpose of `filter`.
#[inline(always)]
pub fn filter_gradient<V: Linear>(du: [[V; 4]; 4], half: V) -> [[V; 3]; 3] {
    on_both_axes!(du, 4 => 3, |u| [u[0] + half * (u[1] + u[2]), half * (u[1] - u[2]), half * (u[1] + u[2]) + u[3]])
}

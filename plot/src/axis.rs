//! An axis's extent and its ticks.
//!
//! Plotters' own axes overflow, or never finish, on extents that are huge, tiny or not finite. So
//! it is given only *shares* of an axis, from 0 to 1. A *position* is a value after the scale: the
//! value itself, or its logarithm.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

/// Extents narrower than these are drawn as constants, since ticks could not divide them.
const MIN_RELATIVE_WIDTH: f64 = 1e-13;
const MIN_WIDTH: f64 = 1e-300;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    Linear,
    Log,
}

impl Scale {
    /// It is finite if and only if the value can be shown.
    pub fn position(self, value: f64) -> f64 {
        match self {
            Self::Linear => value,
            Self::Log => value.log10(),
        }
    }

    fn value(self, position: f64) -> f64 {
        match self {
            Self::Linear => position,
            Self::Log => 10_f64.powf(position).min(f64::MAX),
        }
    }
}

/// An interval of positions, which is finite and never empty.
#[derive(Clone, Copy)]
pub struct Extent {
    low: f64,
    high: f64,
}

impl Extent {
    /// From the least finite position to the greatest, if there is one.
    pub fn of(positions: impl IntoIterator<Item = f64>) -> Option<Self> {
        let finite = positions.into_iter().filter(|x| x.is_finite());
        let (low, high) = finite.map(|x| (x, x)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        let (extent, magnitude) = (Self { low, high }, low.abs().max(high.abs()));
        Some(if high - low > MIN_WIDTH.max(MIN_RELATIVE_WIDTH * magnitude) {
            extent
        } else {
            extent.widened(if magnitude > 100.0 * MIN_WIDTH { 0.1 * magnitude } else { 1.0 })
        })
    }

    /// With a margin at both ends.
    pub fn padded(self) -> Self {
        self.widened(0.08 * self.half_width())
    }

    fn widened(self, margin: f64) -> Self {
        Self { low: (self.low - margin).max(f64::MIN), high: (self.high + margin).min(f64::MAX) }
    }

    /// The whole width may overflow.
    pub fn half_width(self) -> f64 {
        self.high / 2.0 - self.low / 2.0
    }

    pub fn share(self, position: f64) -> f64 {
        (position / 2.0 - self.low / 2.0) / self.half_width()
    }

    pub fn position(self, share: f64) -> f64 {
        self.low * (1.0 - share) + self.high * share
    }
}

/// An axis as plotters sees it: from 0 to 1, with labelled ticks.
#[derive(Clone)]
pub struct Ticks(pub Vec<(f64, String)>);

impl Ticks {
    /// At round values, and no more than about `most`. There are at least two, since one shows no scale.
    pub fn new(scale: Scale, extent: Extent, most: usize) -> Self {
        let ticks = Self::round(scale, extent, most);
        if ticks.len() >= 2 {
            return Self(ticks);
        }
        let outermost = |most| match &Self::round(scale, extent, most)[..] {
            [first, .., last] => Some(vec![first.clone(), last.clone()]),
            _ => None,
        };
        let end = |share: f64| (share, format!("{:e}", scale.value(extent.position(share))));
        Self((most + 1..4 * most).find_map(outermost).unwrap_or_else(|| vec![end(0.0), end(1.0)]))
    }

    fn round(scale: Scale, extent: Extent, most: usize) -> Vec<(f64, String)> {
        let values = match scale {
            Scale::Linear => linear_ticks(extent, most),
            Scale::Log => log_ticks(extent, most),
        };
        let shares = values.into_iter().map(|(x, label)| (extent.share(scale.position(x)), label));
        shares.filter(|(share, _)| (-1e-9..1.0 + 1e-9).contains(share)).collect()
    }

    pub fn longest_label(&self) -> u32 {
        self.0.iter().map(|(_, label)| label.len() as u32).max().unwrap_or(0)
    }
}

/// The multiples of 1, 2 or 5 times a power of ten.
fn linear_ticks(extent: Extent, most: usize) -> Vec<(f64, String)> {
    let least_step = extent.half_width() / most as f64 * 2.0;
    let power = least_step.log10().floor() as i32;
    let (digit, power) = [(1, power), (2, power), (5, power)]
        .into_iter()
        .find(|&(digit, power)| decimal(digit, power) >= least_step)
        .unwrap_or((1, power + 1));
    let step = decimal(digit, power);
    let magnitude = extent.low.abs().max(extent.high.abs());
    let label = |value: f64| match magnitude {
        1e-3..1e6 => format!("{value:.*}", (-power).max(0) as usize),
        _ if value == 0.0 => "0".to_owned(),
        _ => format!("{value:e}"),
    };
    let multiples = (extent.low / step).floor() as i64..=(extent.high / step).ceil() as i64;
    multiples.map(|multiple| decimal(multiple * digit, power)).map(|x| (x, label(x))).collect()
}

/// Powers of ten, or finer ticks if too few of those fit.
fn log_ticks(extent: Extent, most: usize) -> Vec<(f64, String)> {
    let decades = extent.high - extent.low;
    if decades < 0.8 {
        let ends = [extent.low, extent.high].map(|end| Scale::Log.value(end));
        return Extent::of(ends).map_or_else(Vec::new, |values| linear_ticks(values, most));
    }
    let digits: &[i64] = if decades < 2_f64.max(most as f64 / 3.0) { &[1, 2, 5] } else { &[1] };
    let stride = (decades / most as f64).ceil() as i32;
    let is_plain = extent.low > -4.0 && extent.high < 6.0;
    (extent.low.floor() as i32..=extent.high.ceil() as i32)
        .filter(|power| power % stride == 0)
        .flat_map(|power| digits.iter().map(move |&digit| (digit, power)))
        .map(|(digit, power)| {
            let value = decimal(digit, power);
            (value, if is_plain { value.to_string() } else { format!("{digit}e{power}") })
        })
        .collect()
}

/// Parsing rounds once, so the result prints with no stray digits, as a product would not.
fn decimal(digits: i64, power: i32) -> f64 {
    format!("{digits}e{power}").parse().expect("this is a number's syntax")
}

impl Ranged for Ticks {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, share: &f64, (start, end): (i32, i32)) -> i32 {
        start + (share * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.0.iter().map(|&(share, _)| share).collect()
    }

    fn range(&self) -> Range<f64> {
        0.0..1.0
    }
}

impl ValueFormatter<f64> for Ticks {
    fn format_ext(&self, share: &f64) -> String {
        self.0.iter().find(|tick| tick.0 == *share).map(|tick| tick.1.clone()).unwrap_or_default()
    }
}

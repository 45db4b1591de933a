//! What the user asks to have drawn on one pair of axes.

use luxel_core::Tensor;

use crate::axis::Scale;

/// One pair of axes, and what is drawn on them.
///
/// Tensors may have any element type and be on any device. They are read and checked by
/// [`Figure::save`](crate::Figure::save). A *vector* is `[n]`, or that with further axes of
/// length 1, such as `[n, 1]`.
///
/// NaN, infinities, and values on a log axis that are not positive are left out. Each kind of
/// series takes the colours in turn, so the first line, the first points and the first band
/// match. An empty label stays out of the legend.
#[derive(Clone, Debug)]
#[must_use]
pub struct Panel {
    pub(crate) title: String,
    pub(crate) axis_labels: [String; 2],
    pub(crate) scales: [Scale; 2],
    pub(crate) colour_scale: Scale,
    pub(crate) series: Vec<(String, Series)>,
    pub(crate) field: Option<(Tensor, [[f64; 2]; 2])>,
}

#[derive(Clone, Debug)]
pub enum Series {
    Line([Tensor; 2]),
    Points([Tensor; 2]),
    Band([Tensor; 3]),
    Histogram(Tensor),
}

impl Series {
    /// The method that adds it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Line(_) => "line",
            Self::Points(_) => "points",
            Self::Band(_) => "band",
            Self::Histogram(_) => "histogram",
        }
    }
}

impl Panel {
    /// Empty axes. Any of the texts may be empty.
    pub fn new(title: impl AsRef<str>, x_label: impl AsRef<str>, y_label: impl AsRef<str>) -> Self {
        Self {
            title: printable(title.as_ref()),
            axis_labels: [x_label.as_ref(), y_label.as_ref()].map(printable),
            scales: [Scale::Linear; 2],
            colour_scale: Scale::Linear,
            series: Vec::new(),
            field: None,
        }
    }

    /// Joins the points of two vectors in order. A point that is left out makes a gap.
    pub fn line(self, label: impl AsRef<str>, x: &Tensor, y: &Tensor) -> Self {
        self.with(label.as_ref(), Series::Line([x, y].map(Tensor::clone)))
    }

    /// A scatter plot of two vectors.
    #[doc(alias = "scatter")]
    pub fn points(self, label: impl AsRef<str>, x: &Tensor, y: &Tensor) -> Self {
        self.with(label.as_ref(), Series::Points([x, y].map(Tensor::clone)))
    }

    /// Shades what lies between two curves, from three vectors. On a log axis, a finite `lower`
    /// that is not positive reaches the bottom of the panel.
    #[doc(alias = "fill_between")]
    pub fn band(self, label: impl AsRef<str>, x: &Tensor, lower: &Tensor, upper: &Tensor) -> Self {
        self.with(label.as_ref(), Series::Band([x, lower, upper].map(Tensor::clone)))
    }

    /// The density of all the elements of `values`, so the bars' area is 1. With
    /// [`log_x`](Self::log_x), the bins are equal in the logarithm and the density is per decade.
    /// Otherwise, for a tensor of integers, each bin spans equally many whole numbers.
    pub fn histogram(self, label: impl AsRef<str>, values: &Tensor) -> Self {
        self.with(label.as_ref(), Series::Histogram(values.clone()))
    }

    /// Colours the background by `values[i, j]`, with i along x, and adds a colour bar. `x` and `y`
    /// are the first cell's outer edge and the last one's, and may descend. The cells divide them
    /// equally, on each axis's scale. A second field replaces the first.
    #[doc(alias = "heatmap", alias = "imshow")]
    pub fn field(self, values: &Tensor, x: [f64; 2], y: [f64; 2]) -> Self {
        Self { field: Some((values.clone(), [x, y])), ..self }
    }

    /// Makes the x axis logarithmic.
    pub fn log_x(mut self) -> Self {
        self.scales[0] = Scale::Log;
        self
    }

    /// Makes the y axis logarithmic.
    pub fn log_y(mut self) -> Self {
        self.scales[1] = Scale::Log;
        self
    }

    /// Makes the field's colour bar logarithmic.
    #[doc(alias = "log_color")]
    pub fn log_colour(self) -> Self {
        Self { colour_scale: Scale::Log, ..self }
    }

    fn with(mut self, label: &str, series: Series) -> Self {
        self.series.push((printable(label), series));
        self
    }
}

/// XML forbids most of these characters even when they are escaped.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ")
}

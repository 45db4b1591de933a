//! Pooling, and the transpose of a sum over windows.

use luxel_core::internal::WindowAxis;

use super::conv::{flat_index, source, spatial_axes};
use crate::c::routine::{Kernel, Routine};
use crate::c::view::{View, counted};

/// Loops over the windows of `image`, each of which gives one element of `pooled`. The three pieces of code
/// come before a window, at each of its elements, and after it. `plane` is the index of the channel's first
/// element, `position` that of an element within the channel, and `window` the index in `pooled`.
fn for_each_window(
    window: &[WindowAxis],
    image: &View,
    pooled: &View,
    [start, each, end]: [&str; 3],
) -> String {
    let axes = spatial_axes(window, image, pooled);
    let position = flat_index("p", axes.iter().map(|axis| axis.1));
    let each = format!("const ptrdiff_t position = {position};\n{each}\n");
    let taps = axes.iter().enumerate().rev().fold(each, |body, (axis, &(window, len, _))| {
        let within =
            format!("{}if (p{axis} >= 0 && p{axis} < {len}) {{\n{body}}}\n", source(axis, window));
        counted(&format!("tap{axis}"), window.kernel, &within)
    });
    let body = format!("{start}\n{taps}{end}window++;\n");
    let windows = axes
        .iter()
        .enumerate()
        .rev()
        .fold(body, |body, (axis, &(.., len))| counted(&format!("q{axis}"), len, &body));
    let (channels, plane) =
        (image.shape()[0] * image.shape()[1], image.shape()[2..].iter().product::<usize>());
    let channel = format!("const ptrdiff_t plane = channel * {plane};\n{windows}");
    format!("ptrdiff_t window = 0;\n{}", counted("channel", channels, &channel))
}

impl Routine<'_> {
    fn pool(&mut self, label: &'static str, x: &View, y: &View, body: &str) {
        let x = self.contiguous(x);
        self.call(Kernel::new(label).reads("x", &x).writes("y", y), x.scalar(), body);
    }

    pub fn max_pool_index(&mut self, window: &[WindowAxis], x: &View, y: &View) {
        let each = "best = best < 0 || luxel_beats_${suffix}(x[plane + position], x[plane + best]) ? position : best;";
        self.pool(
            "max_pool",
            x,
            y,
            &for_each_window(window, x, y, ["ptrdiff_t best = -1;", each, "y[window] = best;\n"]),
        );
    }

    pub fn sum_pool(&mut self, window: &[WindowAxis], x: &View, y: &View) {
        let code = [
            "double sum = 0;",
            "sum += (double)x[plane + position];",
            "y[window] = (${type})sum;\n",
        ];
        self.pool("sum_pool", x, y, &for_each_window(window, x, y, code));
    }

    pub fn sum_unpool(&mut self, window: &[WindowAxis], dy: &View, dx: &View) {
        self.zero(dx);
        let code = ["const ${type} share = x[window];", "y[plane + position] += share;", ""];
        self.pool("sum_unpool", dy, dx, &for_each_window(window, dx, dy, code));
    }
}

//! Convolution and its two gradients.

use luxel_core::internal::{ConvOptions, WindowAxis};

use super::matmul::{panels, suits_panels};
use crate::c::routine::{Kernel, Routine};
use crate::c::syntax::sizes;
use crate::c::view::{View, counted};

/// One spatial axis: the window on it, and its length before and after.
pub type Axis = (WindowAxis, usize, usize);

pub fn spatial_axes(window: &[WindowAxis], x: &View, y: &View) -> Vec<Axis> {
    (0..window.len()).map(|axis| (window[axis], x.shape()[axis + 2], y.shape()[axis + 2])).collect()
}

/// The row-major index of the variables `<name>0`, `<name>1` and so on, whose axes have these lengths.
pub fn flat_index(name: &str, lens: impl Iterator<Item = usize>) -> String {
    let join = |index: String, (axis, len)| match axis {
        0 => format!("{name}0"),
        1 => format!("{index} * {len} + {name}{axis}"),
        _ => format!("({index}) * {len} + {name}{axis}"),
    };
    lens.enumerate().fold(String::new(), join)
}

/// Declares `p<axis>`, the input position that `tap<axis>` reads for the output position `q<axis>`.
pub fn source(axis: usize, window: WindowAxis) -> String {
    let WindowAxis { stride, dilation, before, .. } = window;
    format!("const ptrdiff_t p{axis} = q{axis} * {stride} + tap{axis} * {dilation} - {before};\n")
}

/// The shapes of a convolution, whichever of its three arrays is being computed.
struct Geometry {
    axes: Vec<Axis>,
    batch: usize,
    groups: usize,
    /// The channels of one group.
    inward: usize,
    outward: usize,
}

impl Geometry {
    fn new(options: &ConvOptions, x: &View, y: &View) -> Self {
        let (groups, axes) = (options.groups, spatial_axes(&options.window, x, y));
        Self {
            axes,
            batch: x.shape()[0],
            groups,
            inward: x.shape()[1] / groups,
            outward: y.shape()[1] / groups,
        }
    }

    /// The elements of one channel of the input, of the output and of a filter.
    fn planes(&self) -> [usize; 3] {
        self.axes.iter().fold([1; 3], |[x, y, taps], (window, before, after)| {
            [x * before, y * after, taps * window.kernel]
        })
    }

    /// Loops over the weights. `body` gets the index of one.
    fn for_each_weight(&self, body: impl FnOnce(&str) -> String) -> String {
        let tap = flat_index("tap", self.axes.iter().map(|axis| axis.0.kernel));
        let body = body(&format!("(out * {} + in) * {} + {tap}", self.inward, self.planes()[2]));
        let axes = self.axes.iter().enumerate().rev();
        let taps = axes.fold(body, |body, (axis, (window, ..))| {
            counted(&format!("tap{axis}"), window.kernel, &body)
        });
        counted("out", self.groups * self.outward, &counted("in", self.inward, &taps))
    }

    /// Loops over the positions at which a weight meets the image `sample`. `body` gets their indices in the
    /// input and in the output.
    fn for_each_position(&self, body: impl FnOnce(&str, &str) -> String) -> String {
        let Self { groups, inward, outward, .. } = *self;
        let [x_plane, y_plane, _] = self.planes();
        let from = flat_index("p", self.axes.iter().map(|axis| axis.1));
        let to = flat_index("q", self.axes.iter().map(|axis| axis.2));
        let body = body(
            &format!(
                "((sample * {groups} + out / {outward}) * {inward} + in) * {x_plane} + {from}"
            ),
            &format!("(sample * {} + out) * {y_plane} + {to}", groups * outward),
        );
        self.axes.iter().enumerate().rev().fold(body, |body, (axis, &(window, before, after))| {
            let (stride, round_up) = (window.stride, window.stride - 1);
            let padding = format!("{} - tap{axis} * {}", window.before, window.dilation);
            format!(
                "const ptrdiff_t start{axis} = ({padding} + {round_up}) / {stride};
                const ptrdiff_t end{axis} = ({padding} + {before} + {round_up}) / {stride};
                for (ptrdiff_t q{axis} = start{axis} > 0 ? start{axis} : 0; q{axis} < (end{axis} < {after} ? end{axis} : {after}); q{axis}++) {{
                {}{body}}}\n",
                source(axis, window)
            )
        })
    }

    /// The forward pass as a product of the weights with patches, which are read as the panels are packed.
    fn as_products(&self, y: &View) -> String {
        let [x_plane, y_plane, taps] = self.planes();
        let (mut find, mut taps_after, mut outputs_after) = (String::new(), taps, y_plane);
        let mut bounds = Vec::new();
        for (axis, &(window, before, after)) in self.axes.iter().enumerate() {
            (taps_after, outputs_after) = (taps_after / window.kernel, outputs_after / after);
            find += &format!(
                "const ptrdiff_t tap{axis} = term / {taps_after} % {}, q{axis} = j / {outputs_after} % {after};\n",
                window.kernel
            );
            find += &source(axis, window);
            bounds.push(format!("p{axis} >= 0 && p{axis} < {before}"));
        }
        let position = flat_index("p", self.axes.iter().map(|axis| axis.1));
        let patch =
            format!("{} ? image[term / {taps} * {x_plane} + {position}] : 0", bounds.join(" && "));
        let size = [self.outward, y_plane, self.inward * taps];
        let product =
            panels(y.scalar(), size, ["filters[i * k + term]", &patch, "result[i * n + j]"], &find);
        let pointers = format!(
            "const ${{type}} *const image = x + part * {}, *const filters = w + part % groups * {};
            ${{type}} *const result = y + part * {};\n",
            self.inward * x_plane,
            self.outward * self.inward * taps,
            self.outward * y_plane
        );
        sizes(&[("groups", self.groups)])
            + &counted("part", self.batch * self.groups, &(pointers + &product))
    }
}

impl Routine<'_> {
    pub fn conv(&mut self, options: &ConvOptions, x: &View, weight: &View, y: &View) {
        let geometry = Geometry::new(options, x, y);
        let [_, positions, taps] = geometry.planes();
        if x.layout.is_empty()
            || !suits_panels([geometry.outward, positions, geometry.inward * taps])
        {
            return self
                .spread(&geometry, [x, weight, y], |from, to| [to, from].map(str::to_owned));
        }
        let (x, weight) = (self.contiguous(x), self.contiguous(weight));
        let kernel = Kernel::new("conv").reads("x", &x).reads("w", &weight).writes("y", y);
        self.call(kernel, y.scalar(), &geometry.as_products(y));
    }

    pub fn conv_input_gradient(
        &mut self,
        options: &ConvOptions,
        dy: &View,
        weight: &View,
        dx: &View,
    ) {
        self.spread(&Geometry::new(options, dx, dy), [dy, weight, dx], |from, to| {
            [from, to].map(str::to_owned)
        });
    }

    /// Adds each weight times one image to another. `choose` gives the index to write and the index to read.
    fn spread(
        &mut self,
        geometry: &Geometry,
        [x, weight, y]: [&View; 3],
        choose: fn(&str, &str) -> [String; 2],
    ) {
        self.zero(y);
        if x.layout.is_empty() {
            return;
        }
        let (x, weight) = (self.contiguous(x), self.contiguous(weight));
        let body = geometry.for_each_weight(|at| {
            let positions = geometry.for_each_position(|from, to| {
                let [written, read] = choose(from, to);
                format!(
                    "${{type}} *const sum = y + {written};
                    *sum = luxel_multiply_add_${{suffix}}(weight, x[{read}], *sum);\n"
                )
            });
            format!("const ${{type}} weight = w[{at}];\n{positions}")
        });
        let kernel = Kernel::new("conv").reads("x", &x).reads("w", &weight).writes("y", y);
        self.call(kernel, y.scalar(), &counted("sample", geometry.batch, &body));
    }

    pub fn conv_weight_gradient(&mut self, options: &ConvOptions, x: &View, dy: &View, dw: &View) {
        if x.layout.is_empty() {
            return self.zero(dw);
        }
        let geometry = Geometry::new(options, x, dy);
        let (x, dy) = (self.contiguous(x), self.contiguous(dy));
        let terms = geometry.for_each_position(|from, to| {
            format!("sum += (double)x[{from}] * (double)dy[{to}];\n")
        });
        let body = geometry.for_each_weight(|at| {
            format!(
                "double sum = 0;\n{}dw[{at}] = (${{type}})sum;\n",
                counted("sample", geometry.batch, &terms)
            )
        });
        let kernel =
            Kernel::new("conv_weight_gradient").reads("x", &x).reads("dy", &dy).writes("dw", dw);
        self.call(kernel, dw.scalar(), &body);
    }
}

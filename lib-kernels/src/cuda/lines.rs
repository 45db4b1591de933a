//! Reductions and running sums. Each is one launch, or two where a few long lines are split.

use super::kernel::KernelBuilder;
use super::team::Teams;
use super::work::{View, Work};
use crate::error::Result;
use crate::ir::dtype::DType;
use crate::ir::layout::split_at_axis;
use crate::ir::ops::Reduction;

impl Work {
    pub fn reduce(&mut self, op: Reduction, x: &View, axes: &[usize], out: &View) -> Result<()> {
        if x.layout.is_empty() {
            return self.zero(out);
        }
        let teams = Teams::new(x, axes).split();
        if teams.parts == 1 {
            return self.reduce_into(op, x.dtype, &teams, out);
        }
        let partial = self.reduce_parts(op, x.dtype, &teams)?;
        self.reduce_into(op, partial.dtype, &Teams::new(&partial, &[1]), out)
    }

    /// The unrounded result of each part, as `[lines, parts]`.
    fn reduce_parts(&mut self, op: Reduction, dtype: DType, teams: &Teams) -> Result<View> {
        let wide = if op == Reduction::Sum && dtype.is_float() { DType::F64 } else { dtype };
        let partial = self.temporary(wide, &[teams.lines(), teams.parts])?;
        self.reduce_into(op, dtype, teams, &partial).and(Ok(partial))
    }

    fn reduce_into(
        &mut self,
        op: Reduction,
        dtype: DType,
        teams: &Teams,
        out: &View,
    ) -> Result<()> {
        // Adding −0 changes nothing, and neither does meeting an element twice in a maximum.
        let (total, start, combine) = match op {
            Reduction::Sum => ("Wide<T>", "-0.0", "plus"),
            Reduction::Max => ("T", "element(0)", "greater"),
            Reduction::Min => ("T", "element(0)", "lesser"),
        };
        let kernel = KernelBuilder::of(dtype).named("reduce").view("y", out).define(format_args!(
            "using Total = {total};\nconst auto combine = [](Total a, Total b) {{ return {combine}(a, b); }};"
        ));
        let body = format!("Total total = Total({start});\n{}", include_str!("kernels/reduce.cu"));
        self.for_each_line(teams, kernel, &body)
    }

    pub fn argmax(&mut self, x: &View, axis: usize, out: &View) -> Result<()> {
        let teams = Teams::new(x, &[axis]).split();
        let body = include_str!("kernels/argmax.cu");
        let kernel = |y| KernelBuilder::of(x.dtype).view("y", y);
        if teams.parts == 1 {
            return self.for_each_line(&teams, kernel(out), body);
        }
        let shape = [teams.lines(), teams.parts];
        let (peaks, places) =
            (self.temporary(x.dtype, &shape)?, self.temporary(DType::I64, &shape)?);
        let first = kernel(&places).view("peaks", &peaks).define("#define KEEPS_PEAKS");
        self.for_each_line(&teams, first, body)?;
        let second = kernel(out).view("places", &places).define("#define HAS_PLACES");
        self.for_each_line(&Teams::new(&peaks, &[1]), second, body)
    }

    /// Where a line is split, each part starts from the totals of those before it.
    pub fn cumsum(&mut self, x: &View, axis: usize, out: &View) -> Result<()> {
        let teams = Teams::new(x, &[axis]).split();
        let [_, _, inner] = split_at_axis(x.shape(), axis);
        let mut kernel = KernelBuilder::of(x.dtype).view("y", out).size("inner", inner);
        if teams.parts > 1 {
            let totals = self.reduce_parts(Reduction::Sum, x.dtype, &teams)?;
            kernel = kernel.view("totals", &totals).define("#define IS_SPLIT");
        }
        self.for_each_line(&teams, kernel, include_str!("kernels/cumsum.cu"))
    }
}

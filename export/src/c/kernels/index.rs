//! Reading and writing at indices. Each is checked, so no input leads outside a buffer.

use luxel_core::internal::tuning::REDUCTION_FAN;
use luxel_core::internal::{Binary, Layout, Write};

use super::scalars::{binary, cast};
use crate::c::routine::{Kernel, Routine};
use crate::c::view::{View, nest, times};

/// Loops over `index`. `body` gets the element of `table` that it selects, and that of `values` beside it.
fn for_each_index(
    axis: usize,
    [table, index, values]: [&View; 3],
    body: impl FnOnce(&str, &str) -> String,
) -> String {
    let mut strides = table.layout.strides.clone();
    let stride = std::mem::take(&mut strides[axis]);
    let lines = Layout::new(index.shape().into(), strides, table.layout.offset);
    nest("i", &[lines, index.layout.clone(), values.layout.clone()], |at| {
        let selected = format!("table[{} + {}]", at[0], times("position", stride));
        format!(
            "const int64_t position = indices[{}];
            if (position < 0 || position >= {len}) {{
                return ${{LIBRARY}}_BAD_INDEX;
            }}
            {}\n",
            at[1],
            body(&selected, &format!("values[{}]", at[2])),
            len = table.shape()[axis]
        )
    })
}

impl Routine<'_> {
    pub fn gather(&mut self, axis: usize, x: &View, index: &View, y: &View) {
        let body =
            for_each_index(axis, [x, index, y], |selected, value| format!("{value} = {selected};"));
        let kernel =
            Kernel::new("gather").reads("table", x).reads("indices", index).writes("values", y);
        self.call(kernel, y.scalar(), &body);
    }

    /// Changes the elements of `y` that `index` selects.
    pub fn scatter(&mut self, axis: usize, updates: &View, index: &View, y: &View, write: Write) {
        if index.layout.is_empty() {
            return;
        }
        let body = for_each_index(axis, [y, index, updates], |selected, value| {
            let value = cast(updates.scalar(), y.scalar(), value);
            match write {
                Write::Replace => format!("{selected} = {value};"),
                Write::Add => {
                    format!("{selected} = {};", binary(Binary::Add, y.scalar(), selected, &value))
                }
            }
        });
        let kernel = Kernel::new("scatter")
            .reads("values", updates)
            .reads("indices", index)
            .writes("table", y);
        self.call(kernel, y.scalar(), &body);
    }

    pub fn scatter_add(&mut self, axis: usize, updates: &View, index: &View, y: &View) {
        let needs_wide = y.scalar().wide() != y.scalar() && index.shape()[axis] > REDUCTION_FAN;
        let totals =
            if needs_wide { self.temporary(y.scalar().wide(), y.shape()) } else { y.clone() };
        self.zero(&totals);
        self.scatter(axis, updates, index, &totals, Write::Add);
        if needs_wide {
            self.copy(&totals, y, Write::Replace);
        }
    }
}

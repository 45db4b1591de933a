//! Graphs and programs as text.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use luxel_core::internal::{
    Access, Call, Instruction, Kernel, Primitive, Program, Source, Trips, Write,
};

use crate::dataflow::{Dataflow, Id, Opcode, Tables};
use crate::tile::TiledLoop;

const INDENT: &str = "  ";
const BODY_INDENT: &str = "    ";

/// Prints a line for each node that the outputs need.
pub struct GraphListing<'a>(pub &'a Dataflow, pub &'a Tables);

/// Prints a line for each instruction.
pub struct ProgramListing<'a>(pub &'a Program, pub &'a [Arc<Call>]);

impl Display for GraphListing<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write(f, self.0, INDENT)
    }
}

impl GraphListing<'_> {
    fn name(&self, op: &Opcode) -> String {
        let Self(_, tables) = self;
        match op {
            Opcode::Input(index) => format!("input {index}"),
            Opcode::Constant(index) => format!("constant {index}"),
            Opcode::Fill(bits) => format!("fill {:?}", f64::from_bits(*bits)),
            Opcode::Primitive(primitive) => primitive.label(),
            Opcode::Mask => "mask".to_owned(),
            Opcode::Biased(primitive) => format!("{}+bias", primitive.label()),
            Opcode::SparseProduct => "sparse_product".to_owned(),
            &Opcode::HalfProduct { transposed } => Primitive::MatMul { transposed }.label(),
            Opcode::Draw(_) => "draw".to_owned(),
            Opcode::Pack => "pack".to_owned(),
            Opcode::Panels => "panels".to_owned(),
            Opcode::PanelProduct => "panel_product".to_owned(),
            Opcode::Fence(index) => format!("checkpoint {index}"),
            Opcode::Term(sum, primitive) => format!("sum {sum} += {}", primitive.label()),
            Opcode::Host(index) => format!("call({})", tables.hosts[*index].name),
            Opcode::Loop(index) => {
                let TiledLoop { rows, size, .. } = tables.loops[*index];
                loop_name(rows, size.rows, size.chunks)
            }
            Opcode::ScatterInto { axis, .. } => format!("scatter_add(axis {axis}) into"),
            Opcode::Scan(scan) if scan.is_over_members => "members".to_owned(),
            Opcode::Scan(scan) => {
                scan_name(scan.trips, [false, true].map(|backwards| scan.runs(backwards)))
            }
            Opcode::Result(index) => format!("result {index} of"),
        }
    }

    fn write(&self, f: &mut Formatter<'_>, graph: &Dataflow, indent: &str) -> fmt::Result {
        let listed = |ids: &[Id]| ids.iter().map(|id| format!(" %{id}")).collect::<String>();
        let uses = graph.uses();
        for (id, node) in graph.nodes.iter().enumerate().filter(|&(id, _)| uses[id] > 0) {
            write!(f, "{indent}%{id}")?;
            if !matches!(node.op, Opcode::Host(_) | Opcode::Loop(_) | Opcode::Scan(_)) {
                write!(f, ": {}", node.spec.borrowed())?;
            }
            let note = if node.repeat.is_some() { " (repeated)" } else { "" };
            writeln!(f, " = {}{}{note}", self.name(&node.op), listed(&node.arguments))?;
            match &node.op {
                &Opcode::Loop(index) => {
                    self.write(f, &self.1.loops[index].bodies[0], &[indent, BODY_INDENT].concat())?
                }
                Opcode::Scan(scan) => self.write(f, &scan.body, &[indent, BODY_INDENT].concat())?,
                _ => {}
            }
        }
        write_return(f, indent, &listed(&graph.outputs))
    }
}

impl Display for ProgramListing<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write(f, self.0, INDENT)
    }
}

impl ProgramListing<'_> {
    fn name(&self, Instruction { kernel, inputs, .. }: &Instruction) -> String {
        match kernel {
            Kernel::Map(formula) => {
                format!("elementwise({} steps)", formula.steps().len() - inputs.len())
            }
            Kernel::Products(_) => "matmul".to_owned(),
            Kernel::Fold(op) => format!("{op:?}").to_lowercase(),
            Kernel::Copy(..) => "copy".to_owned(),
            Kernel::Primitive(primitive, _) => primitive.to_string(),
            Kernel::Affine(Some(_), ..) => "fused_conv".to_owned(),
            Kernel::Affine(None, ..) => "fused_dense".to_owned(),
            Kernel::Loop(tiled) if tiled.has_thread_for_each_row => {
                format!("loop({} members, a thread for each)", tiled.rows)
            }
            Kernel::Loop(tiled) => loop_name(tiled.rows, tiled.tile_rows, tiled.chunks),
            Kernel::SparseProduct { .. } => "sparse_product".to_owned(),
            Kernel::Panels { .. } => "panels".to_owned(),
            Kernel::PanelProduct(_) => "panel_product".to_owned(),
            Kernel::Operator(operator) => operator.name().to_owned(),
            Kernel::Scatter { .. } => "scatter".to_owned(),
            Kernel::Iterate(iteration) => {
                scan_name(iteration.trips, [!iteration.is_reversed, iteration.is_reversed])
            }
            Kernel::Draw(_) => "draw".to_owned(),
            Kernel::Host(index) | Kernel::Check(index) => {
                format!("custom_function({})", self.1[*index].name)
            }
        }
    }

    fn write(&self, f: &mut Formatter<'_>, program: &Program, indent: &str) -> fmt::Result {
        for instruction @ Instruction { kernel, inputs, outputs } in &program.instructions {
            let adds = matches!(
                kernel,
                Kernel::Products(Write::Add)
                    | Kernel::Copy(_, Write::Add)
                    | Kernel::Scatter { write: Write::Add, .. }
            );
            let sign = if adds { "+=" } else { "=" };
            let outputs: Vec<_> = outputs.iter().map(|slot| format!("b{slot}")).collect();
            let name = self.name(instruction);
            writeln!(f, "{indent}{} {sign} {name}{}", outputs.join(" "), accesses(inputs))?;
            let inner = [indent, BODY_INDENT].concat();
            kernel
                .bodies()
                .iter()
                .take(1)
                .try_for_each(|body| self.write(f, &body.program, &inner))?;
            if let Kernel::Iterate(iteration) = kernel {
                let next = iteration
                    .next
                    .iter()
                    .enumerate()
                    .map(|(carry, slot)| format!(" b{carry}←b{slot}"));
                writeln!(f, "{inner}carry{}", next.collect::<String>())?;
            }
        }
        write_return(f, indent, &accesses(&program.outputs))
    }
}

fn loop_name(rows: usize, tile_rows: usize, chunks: usize) -> String {
    format!("loop({rows} rows in tiles of {tile_rows}, chunks {chunks})")
}

fn scan_name(trips: Trips, directions: [bool; 2]) -> String {
    let direction = match directions {
        [true, true] => ", both ways",
        [false, true] => ", backwards",
        [_, false] => "",
    };
    match trips {
        Trips::Fixed(steps) => format!("scan({steps} steps{direction})"),
        Trips::While(limits) => format!("while(at most {} steps{direction})", limits.steps),
        Trips::Counted => format!("scan(counted steps{direction})"),
        Trips::AtMostOnce => "if".to_owned(),
    }
}

fn accesses(accesses: &[Access]) -> String {
    let name = |Access { source, layout }: &Access| match source {
        Source::Input(index) => format!(" x{index}{:?}", layout.shape),
        Source::Constant(index) => format!(" c{index}{:?}", layout.shape),
        Source::Slot(index) => format!(" b{index}{:?}", layout.shape),
    };
    accesses.iter().map(name).collect()
}

/// A loop's body that only adds to sums returns nothing.
fn write_return(f: &mut Formatter<'_>, indent: &str, values: &str) -> fmt::Result {
    if values.is_empty() { Ok(()) } else { writeln!(f, "{indent}return{values}") }
}

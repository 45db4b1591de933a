//! From a graph to a program: each value gets a buffer and a layout, and each node a kernel.

mod kernels;
mod loops;
mod memory;
mod repeats;
mod scans;
mod slots;

use luxel_core::internal::{
    Access, Array, Cpu, Formula, Instruction, Kernel, Layout, Meaning, Primitive, Program, Source,
    Spec, Write,
};
use luxel_core::{DType, Device, Result};
use rustc_hash::FxHashMap;

use crate::dataflow::{Dataflow, Id, Opcode, Tables};
use crate::products::Place;
use crate::schedule::{Group, Unit, schedule};

/// The program for a whole function.
pub fn lower(graph: &Dataflow, tables: &mut Tables, device: Device) -> Result<Program> {
    Lowering { device, ..Lowering::new(graph, tables, None) }.finish()
}

/// The program for an exporter, which has none of the CPU's small kernels.
pub fn lower_portably(graph: &Dataflow, tables: &mut Tables) -> Result<Program> {
    Lowering { is_portable: true, ..Lowering::new(graph, tables, None) }.finish()
}

/// What the program of a body knows of its loop.
#[derive(Clone, Copy)]
struct Enclosure<'a> {
    inputs: &'a [Access],
    /// The slots that last from one step or tile to the next: the carries, and then the sums.
    shared: &'a [Spec],
    first_sum: usize,
    is_feature_major: bool,
    is_tile: bool,
}

struct Lowering<'a> {
    graph: &'a Dataflow,
    tables: &'a mut Tables,
    device: Device,
    enclosure: Option<Enclosure<'a>>,
    is_in_tile: bool,
    is_portable: bool,
    /// Until it is finished, each value has a slot of its own.
    program: Program,
    values: Vec<Option<Access>>,
    /// For each node that has several.
    results: FxHashMap<Id, Vec<Access>>,
    fills: FxHashMap<(u64, usize, DType), Source>,
}

impl<'a> Lowering<'a> {
    fn new(graph: &'a Dataflow, tables: &'a mut Tables, enclosure: Option<Enclosure<'a>>) -> Self {
        let (results, fills) = Default::default();
        Self {
            graph,
            tables,
            device: Device::Cpu,
            enclosure,
            is_in_tile: false,
            is_portable: false,
            program: Program::default(),
            values: vec![None; graph.nodes.len()],
            results,
            fills,
        }
    }

    fn place(&self) -> Place {
        match (self.device, self.is_in_tile) {
            _ if self.is_portable => Place::Gpu,
            (Device::Cpu, false) => Place::Cpu,
            (Device::Cpu, true) => Place::Tile,
            _ => Place::Gpu,
        }
    }

    fn shared(&self) -> &'a [Spec] {
        self.enclosure.map_or(&[], |enclosure| enclosure.shared)
    }

    fn finish(self) -> Result<Program> {
        let (shared, mut program) = (self.shared().len(), self.unshared()?);
        slots::elide_copies(&mut program);
        Ok(slots::share_slots(program, shared))
    }

    /// The program, with a slot for each value.
    fn unshared(mut self) -> Result<Program> {
        self.shared().iter().for_each(|spec| _ = self.slot(spec));
        let units = schedule(self.graph, self.is_in_tile);
        let epilogues = self.epilogues(&units);
        for unit in &units {
            match *unit {
                Unit::Node(id) if epilogues.contains_key(&id) => {
                    let group = epilogues[&id];
                    self.values[group.outputs[0]] =
                        Some(self.large_affine(id, group.formula.clone())?);
                }
                Unit::Node(id) => self.values[id] = self.node(id)?,
                Unit::Group(ref group)
                    if group.inputs.first().is_some_and(|x| epilogues.contains_key(x)) => {}
                Unit::Group(ref group) => self.group(group),
            }
        }
        let outputs = self.graph.outputs.iter().map(|&id| self.value(id)).collect::<Result<_>>()?;
        Ok(Program { outputs, ..self.program })
    }

    /// The groups that run inside the large product whose only reader they are.
    fn epilogues<'u>(&self, units: &'u [Unit]) -> FxHashMap<Id, &'u Group> {
        let mut readers = vec![0; self.graph.nodes.len()];
        let inputs = units.iter().flat_map(|unit| match unit {
            Unit::Node(id) => &self.graph[*id].arguments[..],
            Unit::Group(group) => &group.inputs,
        });
        inputs.chain(&self.graph.outputs).for_each(|&id| readers[id] += 1);
        let epilogue = |unit: &'u Unit| match unit {
            Unit::Group(group) if group.inputs.len() == 1 && group.outputs.len() == 1 => {
                let product = group.inputs[0];
                (readers[product] == 1 && self.is_large_affine(product)).then_some((product, group))
            }
            _ => None,
        };
        units.iter().filter_map(epilogue).collect()
    }

    /// Where a value is. A fill gets its one element only now, since formulas need none.
    fn value(&mut self, id: Id) -> Result<Access> {
        match self.graph[id].op {
            Opcode::Fill(bits) => self.fill(f64::from_bits(bits), &self.graph[id].spec),
            _ => Ok(self.values[id].clone().expect("a value is computed before it is read")),
        }
    }

    fn fill(&mut self, value: f64, spec: &Spec) -> Result<Access> {
        Ok(Access {
            source: self.filled(value, 1, spec.dtype)?,
            layout: Layout::splat(spec.shape.clone()),
        })
    }

    /// A row or a column of consecutive ones.
    fn ones(&mut self, shape: [usize; 2], dtype: DType) -> Result<Access> {
        let layout = Layout::new(shape[..].into(), [1, 1][..].into(), 0);
        Ok(Access { source: self.filled(1.0, layout.len(), dtype)?, layout })
    }

    fn filled(&mut self, value: f64, len: usize, dtype: DType) -> Result<Source> {
        let key = (value.to_bits(), len, dtype);
        if !self.fills.contains_key(&key) {
            let source = self.constant(
                Array::full(&[len], value, dtype)?
                    .to_device(Cpu::new(), self.device)?
                    .contiguous(Cpu::new())?,
            );
            self.fills.insert(key, source);
        }
        Ok(self.fills[&key])
    }

    fn constant(&mut self, array: Array) -> Source {
        self.tables.constants.push(array.interned());
        Source::Constant(self.tables.constants.len() - 1)
    }

    fn arguments(&mut self, id: Id) -> Result<Vec<Access>> {
        let graph = self.graph;
        let argument = |(position, &x): (usize, &Id)| {
            let value = self.value(x)?;
            Ok(match graph[id].repeat {
                Some(repeat) => self.like_first_copy((repeat, position), value, &graph[x].spec),
                None => value,
            })
        };
        graph[id].arguments.iter().enumerate().map(argument).collect()
    }

    fn emit(&mut self, kernel: Kernel, inputs: Vec<Access>, outputs: Vec<usize>) {
        self.program.instructions.push(Instruction { kernel, inputs, outputs });
    }

    fn node(&mut self, id: Id) -> Result<Option<Access>> {
        let node = &self.graph[id];
        let row_major =
            |source| Access { source, layout: Layout::row_major(node.spec.shape.clone()) };
        Ok(Some(match node.op {
            Opcode::Fill(_) => return Ok(None),
            Opcode::Input(index) => {
                match self.enclosure.map(|enclosure| &enclosure.inputs[index]) {
                    Some(Access { source, layout }) => Access {
                        source: *source,
                        layout: layout.with_shape(node.spec.shape.clone()),
                    },
                    None => row_major(Source::Input(index)),
                }
            }
            Opcode::Constant(index) => row_major(Source::Constant(index)),
            Opcode::Result(index) => self.results[&node.arguments[0]][index].clone(),
            Opcode::Fence(_) => self.value(node.arguments[0])?,
            Opcode::Pack => self.pack(id)?,
            Opcode::Mask => self.primitive(id, &Primitive::Cast(DType::Bool))?,
            Opcode::Panels => {
                let inputs = self.arguments(id)?;
                self.result_of(Kernel::Panels { width: node.shape()[2] }, inputs, &node.spec)
            }
            Opcode::PanelProduct => self.large_affine(id, Formula::identity())?,
            Opcode::Biased(_) if self.is_large_affine(id) => {
                self.large_affine(id, Formula::identity())?
            }
            Opcode::Primitive(ref primitive) | Opcode::Biased(ref primitive) => {
                self.primitive(id, primitive)?
            }
            Opcode::Term(sum, ref primitive) => {
                let first = self.enclosure.map_or(0, |enclosure| enclosure.first_sum);
                return self.term(id, first + sum, primitive).map(|()| None);
            }
            Opcode::ScatterInto { axis, is_trusted } => {
                let inputs = self.arguments(id)?;
                self.updated(inputs, &node.spec, (axis, is_trusted), Write::Add)
            }
            Opcode::SparseProduct => {
                let inputs = self.arguments(id)?;
                self.result_of(Kernel::SparseProduct { rows: node.shape()[0] }, inputs, &node.spec)
            }
            Opcode::Draw(distribution) => {
                let inputs = self.arguments(id)?;
                self.result_of(Kernel::Draw(distribution), inputs, &node.spec)
            }
            Opcode::HalfProduct { transposed } => {
                let kernel = Kernel::Primitive(Primitive::MatMul { transposed }, node.spec.clone());
                let inputs = self.arguments(id)?;
                self.result_of(kernel, inputs, &node.spec)
            }
            Opcode::Scan(ref scan) => return self.scan(id, scan).map(|()| None),
            Opcode::Host(index) => {
                let (inputs, outputs) = (
                    self.arguments(id)?,
                    self.result_slots(id, &self.tables.hosts[index].outputs.clone()),
                );
                let host = &self.tables.hosts[index];
                let is_check = host.meaning == Some(Meaning::Check);
                let kernel = match host.operator.clone() {
                    Some(operator) => Kernel::Operator(operator),
                    None if is_check && self.device != Device::Cpu => Kernel::Check(index),
                    None => Kernel::Host(index),
                };
                self.emit(kernel, inputs, outputs);
                return Ok(None);
            }
            Opcode::Loop(index) => return self.tiled_loop(id, index).map(|()| None),
        }))
    }

    fn result_slots(&mut self, id: Id, specs: &[Spec]) -> Vec<usize> {
        let slots: Vec<_> = specs.iter().map(|spec| self.slot(spec)).collect();
        let result = |(&slot, spec): (&usize, &Spec)| Access {
            source: Source::Slot(slot),
            layout: Layout::row_major(spec.shape.clone()),
        };
        self.results.insert(id, slots.iter().zip(specs).map(result).collect());
        slots
    }

    fn group(&mut self, Group { formula, inputs, outputs }: &Group) {
        let spec = &self.graph[outputs[0]].spec;
        let inputs: Vec<_> =
            inputs.iter().map(|&x| self.values[x].clone().expect("it was computed")).collect();
        let order = self.order_like(&inputs, spec.shape.len());
        let mut layouts: Vec<_> =
            inputs.iter().map(|input| input.layout.permuted(&order)).collect();
        Layout::coalesce_together(&mut layouts);
        let inputs = inputs
            .iter()
            .zip(layouts)
            .map(|(input, layout)| Access { source: input.source, layout })
            .collect();
        let slots: Vec<_> = outputs.iter().map(|_| self.slot(spec)).collect();
        for (&id, &slot) in outputs.iter().zip(&slots) {
            self.values[id] = Some(Access {
                source: Source::Slot(slot),
                layout: memory::ordered(&spec.shape, &order),
            });
        }
        self.emit(Kernel::Map(formula.clone()), inputs, slots);
    }
}

//! A traced function from leaves to leaves, which is compiled when it is first run.

use std::fmt::Write;
use std::sync::{Arc, OnceLock};

use luxel_core::internal::{
    Array, Attempt, Call, Charge, Derivatives, Executable, Graph, Meter, Recording, Rule,
    TensorInternals, ValueId, attempt, enforce_budget, hide_derivatives,
};
use luxel_core::{Result, Tensor};
use smallvec::SmallVec;

use crate::fallbacks::{DerivedFallbacks, host_calls};
use crate::footprint::{ConstantBytes, drop_unused_constants};
use crate::listing::{GraphListing, ProgramListing};
use crate::options::CompileOptions;
use crate::passes::{Compilation, run_passes};

pub struct Function {
    graph: Graph,
    /// The bytes of the constants that no other function had when this one was traced.
    pub new_constant_bytes: usize,
    inputs: usize,
    outputs: Vec<ValueId>,
    /// The tensors of enclosing transforms that the function captured.
    captured: Vec<(ValueId, Tensor)>,
    compiled: OnceLock<(Arc<Code>, Charge)>,
    pub family: Family,
    _graph_charge: Charge,
}

/// What a function shares with the functions that transforms derive from it.
#[derive(Clone)]
pub struct Family {
    pub options: CompileOptions,
    /// It counts them all against the cache's budget.
    pub meter: Meter,
    pub fallbacks: DerivedFallbacks,
}

/// What compiling a function gives.
pub struct Code {
    pub executable: Executable,
    pub constant_bytes: ConstantBytes,
    pub hosts: Vec<Arc<Call>>,
    pub why_not_tiled: Option<String>,
}

impl Code {
    fn call_host(&self, index: usize, arrays: Vec<Array>) -> Result<Vec<Array>> {
        let inputs: Vec<_> = arrays.into_iter().map(Tensor::plain).collect();
        let outputs = self.hosts[index].apply(&inputs.iter().collect::<Vec<_>>())?;
        outputs.iter().map(|y| y.array().cloned()).collect()
    }
}

/// Like `get_or_try_init`. It holds no lock while `make` runs, since that may wait for a thread
/// that is calling the same function.
fn get_or_make<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

impl Function {
    pub fn new(recording: &Recording, family: Family) -> Result<Self> {
        let (mut graph, outputs) = Graph::new(recording, false)?;
        let captured = graph.take_traced();
        Ok(Self {
            new_constant_bytes: graph.finish(),
            _graph_charge: family.meter.charge(graph.bytes()),
            graph,
            inputs: recording.inputs().len(),
            outputs,
            captured,
            compiled: OnceLock::new(),
            family,
        })
    }

    pub fn trace_bytes(&self) -> usize {
        self.graph.bytes()
    }

    /// Such a function can only be replayed, and only while those transforms last.
    pub fn captures_traced(&self) -> bool {
        !self.captured.is_empty()
    }

    /// The same function with its captures as further inputs, and all its inputs.
    pub fn lifted(&self, inputs: &[Tensor]) -> Result<(Self, Vec<Tensor>)> {
        let (ids, captures): (Vec<_>, Vec<_>) = self.captured.iter().cloned().unzip();
        let all = [inputs, &captures].concat();
        let replay = |x: &[Tensor]| {
            self.graph.run((0..self.inputs).chain(ids).zip(x.iter().cloned()), &self.outputs)
        };
        Ok((Self::new(&Recording::trace(&all, replay)?, self.family.clone())?, all))
    }

    fn compile(&self) -> Result<Code> {
        let (program, Compilation { mut tables, device, options, not_tiled }) =
            run_passes(&self.graph, self.inputs, &self.outputs, self.family.options, |_, _, _| {})?;
        drop_unused_constants(&program, &mut tables.constants)?;
        Ok(Code {
            constant_bytes: ConstantBytes::new(&tables.captured, &tables.constants),
            executable: Executable::new(program, tables.constants, device, options.switches)?,
            hosts: tables.hosts,
            why_not_tiled: not_tiled
                .filter(|_| tables.loops.is_empty())
                .map(|reason| reason.to_string()),
        })
    }

    /// Compiles the function again, and prints it after each pass.
    pub fn passes(&self) -> Result<String> {
        let mut text = format!("trace:\n{}", self.graph.listing(self.inputs, &self.outputs));
        let (program, unit) = run_passes(
            &self.graph,
            self.inputs,
            &self.outputs,
            self.family.options,
            |name, graph, tables| {
                write!(text, "{name}:\n{}", GraphListing(graph, tables))
                    .expect("a string has room");
            },
        )?;
        Ok(format!("{text}lower:\n{}", ProgramListing(&program, &unit.tables.hosts)))
    }

    pub fn code(&self) -> Result<&Arc<Code>> {
        let compile = || {
            let code = self.compile()?;
            let charge = self.family.meter.charge(code.executable.code_bytes());
            enforce_budget();
            Ok((Arc::new(code), charge))
        };
        Ok(&get_or_make(&self.compiled, compile)?.0)
    }

    /// Runs the plan on plain tensors. For others it replays the operations, for their transforms
    /// to record.
    pub fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        if self.captures_traced() || inputs.iter().any(Tensor::is_traced) {
            return self.graph.run(
                inputs.iter().cloned().enumerate().chain(self.captured.iter().cloned()),
                &self.outputs,
            );
        }
        let code = self.code()?;
        let arrays = inputs.iter().map(Tensor::array).collect::<Result<SmallVec<[_; 16]>>>()?;
        let outputs = code.executable.run(&arrays, &|index, x| code.call_host(index, x))?;
        Ok(outputs.into_iter().map(Tensor::plain).collect())
    }

    /// Runs the plan on plain tensors, whose buffers it may take over.
    pub fn run_owned(&self, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let code = self.code()?;
        let arrays = inputs.into_iter().map(|x| x.array().cloned()).collect::<Result<_>>()?;
        let outputs = code.executable.run_owned(arrays, &|index, x| code.call_host(index, x))?;
        Ok(outputs.into_iter().map(Tensor::plain).collect())
    }

    /// The function as one operation, whose derivatives are compiled too.
    pub fn as_call(self: &Arc<Self>) -> Call {
        let function = self.clone();
        let outputs = self.outputs.iter().map(|&id| self.graph.specs()[id].clone()).collect();
        let call =
            Call::new("compile", Arc::new(move |x| function.run(x)), self.family.rule(), outputs);
        Call { switches: self.family.options.switches, ..call }
    }
}

impl Family {
    fn rule(&self) -> Rule {
        let family = self.clone();
        Rule::Recompute(Some(Derivatives::new(move |call| family.clone().compile_call(call))))
    }

    /// The same call, which traces and compiles its body when it first gets plain tensors.
    fn compile_call(mut self, call: Call) -> Call {
        // `vmap` has put an axis of its own in front.
        if call.batched_inputs.is_some() {
            self.options.batch_axis = None;
        }
        let (rule, switches) = (self.rule(), self.options.switches);
        let (body, function) = (call.body, OnceLock::new());
        let compiled = move |x: &[Tensor]| {
            if x.iter().any(Tensor::is_traced) {
                return body(x);
            }
            match get_or_make(&function, || {
                self.derive(hide_derivatives(|| attempt(|| Recording::trace(x, &*body)))?)
            })? {
                Some(function) => function.run(x),
                None => body(x),
            }
        };
        Call { name: "compile", body: Arc::new(compiled), rule, switches, ..call }
    }

    /// The function for a derived call, unless it can only run eagerly.
    fn derive(&self, trace: Attempt<Recording>) -> Result<Option<Function>> {
        let Attempt::Traced(recording) = trace else {
            self.fallbacks.add("a custom rule needs values, so the whole derivative runs eagerly");
            return Ok(None);
        };
        let function = Function::new(&recording, self.clone())?;
        if !function.captures_traced() {
            let Code { executable, hosts, .. } = &**function.code()?;
            host_calls(executable.program(), hosts).iter().for_each(|x| self.fallbacks.add(x));
        }
        Ok(Some(function))
    }
}

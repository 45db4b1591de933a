//! A function as C callers see it: its arguments, its scratch, and its declaration.

use luxel_core::internal::Write;
use luxel_core::{Result, Tensor, ensure};

use super::names::{Identifiers, in_comment};
use super::routine::{Routine, Scratch};
use super::syntax::{Scalar, wrapped};
use super::unit::Unit;
use super::view::Pointer;
use crate::function::{Named, tensors, trace};

/// Far above any real scratch, and low enough that a type of this size is valid for a 64-bit compiler.
const MAX_SCRATCH_ELEMENTS: usize = 1 << 36;

pub struct Argument {
    pub name: String,
    pub identifier: String,
    pub scalar: Scalar,
    pub shape: Vec<usize>,
}

pub struct Entry {
    pub symbol: String,
    pub inputs: Vec<Argument>,
    pub outputs: Vec<Argument>,
    /// The statements.
    code: String,
    scratch: Scratch,
}

impl Argument {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    fn pointer(&self) -> Pointer {
        Pointer::new(&self.identifier, self.scalar)
    }

    /// Its type with its axes, as C would declare an array.
    fn description(&self) -> String {
        let axes: String = self.shape.iter().map(|len| format!("[{len}]")).collect();
        let name = Some(in_comment(&self.name))
            .filter(|name| !self.identifier.ends_with(&format!("_{name}")));
        let origin = name.map(|name| format!(", which is \"{name}\"")).unwrap_or_default();
        format!("{} {}{axes}{origin}", self.scalar.name(), self.identifier)
    }
}

fn arguments(scope: &mut Identifiers, prefix: &str, named: Named) -> Vec<Argument> {
    let argument = |(name, x): (String, Tensor)| Argument {
        identifier: scope.fresh(prefix, &name),
        name,
        scalar: Scalar::of(x.dtype()),
        shape: x.shape().to_vec(),
    };
    named.into_iter().map(argument).collect()
}

impl Entry {
    /// Traces a function and writes its body. `scope` holds the names that its arguments may not have.
    pub fn new(
        unit: &mut Unit,
        symbol: String,
        mut scope: Identifiers,
        f: impl FnOnce(&[Tensor]) -> Result<Named>,
        like: Named,
    ) -> Result<Self> {
        let mut traced = trace(f, &tensors(&like), None)?;
        let program = traced.portable.lower()?;
        let inputs = arguments(&mut scope, "in", like);
        let outputs = arguments(&mut scope, "out", traced.outputs);

        let (mut routine, tables) = (Routine::new(unit), &traced.portable.tables);
        let pointers: Vec<_> = inputs.iter().map(Argument::pointer).collect();
        let mut results = routine.program(&program, &pointers, tables)?;
        // An output may overwrite an input, so every input is read before any output is written.
        for result in results.iter_mut().filter(|result| pointers.contains(&result.buffer)) {
            let copy = routine.temporary(result.scalar(), result.shape());
            routine.copy(result, &copy, Write::Replace);
            *result = copy;
        }
        for (result, output) in results.iter().zip(&outputs) {
            routine.copy(result, &output.pointer().row_major(&output.shape), Write::Replace);
        }
        let Routine { code, scratch, .. } = routine;
        ensure!(
            scratch.iter().all(|&len| len <= MAX_SCRATCH_ELEMENTS),
            Memory,
            "the scratch would have more than 2^36 elements; lower tape_steps, or export a smaller batch"
        );
        Ok(Self { symbol, inputs, outputs, code, scratch })
    }

    /// The arrays of the scratch. C and Fortran need at least one.
    pub fn scratch_arrays(&self) -> Vec<(Scalar, usize)> {
        let arrays: Vec<_> =
            Scalar::ALL.into_iter().zip(self.scratch).filter(|&(_, len)| len > 0).collect();
        if arrays.is_empty() { vec![(Scalar::U8, 1)] } else { arrays }
    }

    pub fn scratch_type(&self) -> String {
        let member = |(scalar, len): (Scalar, usize)| {
            format!("    {} {}[{len}];\n", scalar.name(), scalar.suffix())
        };
        let members: String = self.scratch_arrays().into_iter().map(member).collect();
        format!("typedef struct {{\n{members}}} {}_scratch;\n", self.symbol)
    }

    fn signature(&self, line_break: &str) -> String {
        let pointer = |qualifier: &str, x: &Argument| {
            format!("{qualifier}{} *{}", x.scalar.name(), x.identifier)
        };
        let inputs = self.inputs.iter().map(|x| pointer("const ", x));
        let outputs = self.outputs.iter().map(|y| pointer("", y));
        let all = inputs.chain(outputs).chain([format!("{}_scratch *scratch", self.symbol)]);
        format!("int {}({})", self.symbol, wrapped(all, line_break))
    }

    /// What the header says of it.
    pub fn declaration(&self) -> String {
        let line = |role: &str, x: &Argument| format!(" * {role} {}\n", x.description());
        let inputs = self.inputs.iter().map(|x| line("Reads ", x));
        let arguments: String =
            inputs.chain(self.outputs.iter().map(|y| line("Writes", y))).collect();
        format!(
            "{}\nsize_t {}_scratch_bytes(void);\n\n/*\n{arguments} */\n{};\n\n",
            self.scratch_type(),
            self.symbol,
            self.signature("\n    ")
        )
    }

    pub fn definition(&self) -> String {
        let all = self
            .inputs
            .iter()
            .chain(&self.outputs)
            .map(|x| &x.identifier[..])
            .chain(["scratch", "status"]);
        let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let words: rustc_hash::FxHashSet<_> = self.code.split(|c| !is_word(c)).collect();
        let unused: String = all
            .filter(|name| !words.contains(name))
            .map(|name| format!("(void){name};\n"))
            .collect();
        format!(
            "{} {{\nint status = 0;\n{unused}{}return 0;\n}}\n\n",
            self.signature("\n"),
            self.code
        )
    }
}

//! The static parts of a source file, which all of its functions share.

use indexmap::IndexMap;

use super::helpers::definitions_for;
use super::syntax::{Scalar, fill, indented};

const PRELUDE: &str = include_str!("prelude.c");

/// Equal kernels and equal constants are written once.
pub struct Unit {
    /// The library's name in capitals, which templates call `${LIBRARY}`.
    pub prefix: String,
    pub tape_steps: usize,
    /// The name of each kernel, by its parameters and its body.
    kernels: IndexMap<(String, String), String>,
    /// The name of each array, by its type and its elements.
    constants: IndexMap<(Scalar, String), String>,
}

/// A kernel reports a failure by returning one of the library's statuses.
pub fn can_fail(body: &str) -> bool {
    body.contains("${LIBRARY}")
}

impl Unit {
    pub fn new(library: &str, tape_steps: usize) -> Self {
        let (kernels, constants) = Default::default();
        Self { prefix: library.to_ascii_uppercase(), tape_steps, kernels, constants }
    }

    /// Gives the function's name.
    pub fn kernel(&mut self, label: &str, parameters: String, body: String) -> String {
        let name = format!("luxel_{label}_{}", self.kernels.len());
        self.kernels.entry((parameters, body)).or_insert(name).clone()
    }

    /// Gives the array's name.
    pub fn constant(&mut self, scalar: Scalar, elements: String) -> String {
        let name = format!("luxel_constant_{}", self.constants.len());
        self.constants.entry((scalar, elements)).or_insert(name).clone()
    }

    /// The whole file, which ends with `functions`.
    pub fn finish(self, library: &str, functions: &str) -> String {
        let kernel = |((parameters, body), name): (&(String, String), &String)| {
            let (result, end) = if can_fail(body) { ("int", "return 0;\n") } else { ("void", "") };
            format!("static {result} {name}({parameters}) {{\n{body}{end}}}\n\n")
        };
        let kernels: String = self.kernels.iter().map(kernel).collect();
        let code = kernels + functions;
        let code = definitions_for(&code) + &code;
        let mut text = fill(PRELUDE, &[("library", library)]);
        for ((scalar, elements), name) in self.constants {
            text += &format!("\nstatic const {} {name}[] = {{\n    ", scalar.name());
            text.extend([&elements, "\n};\n"]);
        }
        text + "\n" + &indented(&fill(&code, &[("LIBRARY", self.prefix)]))
    }
}

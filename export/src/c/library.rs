//! Functions that go into one pair of C files.

use std::path::Path;

use luxel_core::{Error, Result, ensure};
use luxel_io::internal::{naming, replace};

use super::entry::Entry;
use super::names::{Identifiers, check_name};
use super::status::STATUSES;
use super::syntax::fill;
use super::unit::Unit;
use super::{casadi, fortran};
use crate::Function;

const DEFAULT_TAPE_STEPS: usize = 4096;

/// The standard headers that the source includes, directly or not, which a header of the same name could hide.
const INCLUDED: [&str; 7] = ["features", "float", "math", "stdbool", "stddef", "stdint", "string"];

/// Functions to write as one `.c` and one `.h` file, in which they share their weights.
///
/// The code is C99, and needs only libm. It allocates nothing and has no mutable global: each function works in
/// a scratch that its caller provides. Shapes are those that the [`Function`] was given.
///
/// ```
/// use luxel_ad::grad;
/// use luxel_core::{DType, Tensor};
/// use luxel_export::{CLibrary, Function};
///
/// let energy = |x: &Tensor| Ok(x.cos().sum(..));
/// let x = Tensor::zeros([3], DType::F64);
/// let folder = tempfile::tempdir()?;
/// CLibrary::new("chain")
///     .function("energy", Function::new(energy, &x))
///     .function("slope", Function::new(|x| grad(energy, x), &x))
///     .save(&folder)?;
/// let header = std::fs::read_to_string(folder.path().join("chain.h"))?;
/// assert!(header.contains("int chain_slope(const double *in_x, double *out_y, chain_slope_scratch *scratch);"));
/// # Ok::<(), luxel_core::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct CLibrary<'a> {
    name: String,
    functions: Vec<(String, Function<'a>)>,
    externals: Vec<(String, Function<'a>)>,
    has_fortran: bool,
    tape_steps: usize,
}

impl<'a> CLibrary<'a> {
    /// A library without functions. Its name is that of its files, and begins each of its symbols.
    ///
    /// This name and the functions' are up to 24 ASCII letters, digits and underscores, and begin with a letter.
    pub fn new(name: impl Into<String>) -> Self {
        let (functions, externals) = Default::default();
        Self {
            name: name.into(),
            functions,
            externals,
            has_fortran: false,
            tape_steps: DEFAULT_TAPE_STEPS,
        }
    }

    /// Adds `int <library>_<name>(inputs.., outputs.., scratch)`, which takes a pointer to each array.
    pub fn function(mut self, name: impl Into<String>, function: Function<'a>) -> Self {
        self.functions.push((name.into(), function));
        self
    }

    /// Adds `<library>_<name>` for CasADi's `external`, with its first and second derivatives.
    ///
    /// CasADi sees each input and output as a column of doubles, in row-major order.
    pub fn casadi(mut self, name: impl Into<String>, function: Function<'a>) -> Self {
        self.externals.push((name.into(), function));
        self
    }

    /// Also writes `<library>_mod.f90`, a Fortran module that declares each [`function`](Self::function).
    pub fn fortran(self) -> Self {
        Self { has_fortran: true, ..self }
    }

    /// Sets how many steps of a `while_loop` or an adaptive solve the scratch can keep for reverse mode, which
    /// is 4,096 by default. A call that takes more returns the status `TAPE_FULL`.
    pub fn tape_steps(self, tape_steps: usize) -> Self {
        Self { tape_steps, ..self }
    }

    /// Writes the files into a folder, which is created if need be.
    ///
    /// # Errors
    ///
    /// A name that is not allowed or is used twice; an error of a function when it is traced; a part that reads
    /// values in plain Rust; and a file that cannot be written. All but the last leave the folder untouched.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        let (folder, files) = (folder.as_ref(), self.files()?);
        naming(folder, || Ok(std::fs::create_dir_all(folder)?))?;
        for (ending, text) in files {
            let path = folder.join(format!("{}{ending}", self.name));
            naming(&path, || replace(&path, |file| Ok(file.write_all(text.as_bytes())?)))?;
        }
        Ok(())
    }

    /// Checks the names, and gives every symbol that the files will define.
    fn symbols(&self) -> Result<Identifiers> {
        let library = &self.name;
        check_name("library", library)?;
        let lower_case = library.to_ascii_lowercase();
        let is_reserved =
            lower_case.split('_').next() == Some("luxel") || INCLUDED.contains(&&lower_case[..]);
        ensure!(
            !is_reserved,
            Config,
            "a library cannot be called {library}, which its own code uses"
        );
        let mut symbols = Identifiers::default();
        for name in STATUSES.iter().map(|(name, _)| *name).chain(["message", "mod", "h"]) {
            symbols.claim(&format!("{library}_{name}"))?;
        }
        for (name, _) in &self.functions {
            check_name("function", name)?;
            for ending in ["", "_scratch", "_scratch_bytes"] {
                symbols.claim(&format!("{library}_{name}{ending}"))?;
            }
        }
        for (name, _) in &self.externals {
            check_name("function", name)?;
            for prefix in casadi::DERIVATIVES {
                for ending in [""].iter().chain(&casadi::DESCRIPTIONS) {
                    symbols.claim(&format!("{prefix}{library}_{name}{ending}"))?;
                }
            }
        }
        Ok(symbols)
    }

    /// The end of each file's name, and its text.
    fn files(&self) -> Result<Vec<(&str, String)>> {
        let (library, symbols) = (&self.name, self.symbols()?);
        ensure!(self.tape_steps > 0, Config, "tape_steps must be at least 1");
        let mut unit = Unit::new(library, self.tape_steps);
        let (mut entries, mut declarations, mut definitions) =
            (Vec::new(), String::new(), message_function(library));
        for (name, function) in &self.functions {
            let symbol = format!("{library}_{name}");
            let entry = function
                .inputs()
                .and_then(|like| {
                    Entry::new(
                        &mut unit,
                        symbol.clone(),
                        symbols.clone(),
                        |x| function.call(x),
                        like,
                    )
                })
                .map_err(|error: Error| error.during(&symbol))?;
            declarations += &entry.declaration();
            definitions += &format!(
                "size_t {symbol}_scratch_bytes(void) {{\nreturn sizeof({symbol}_scratch);\n}}\n\n"
            );
            definitions += &entry.definition();
            entries.push(entry);
        }
        for (name, function) in &self.externals {
            let symbol = format!("{library}_{name}");
            let [declared, defined] = casadi::external(&mut unit, &symbol, function)
                .map_err(|error| error.during(&symbol))?;
            declarations += &declared;
            definitions += &defined;
        }
        let status = |(number, (name, _)): (usize, &(&str, &str))| {
            format!("    {}_{name} = {number}", unit.prefix)
        };
        let places = [
            ("LIBRARY", unit.prefix.clone()),
            ("library", library.clone()),
            ("statuses", Vec::from_iter(STATUSES.iter().enumerate().map(status)).join(",\n")),
            ("declarations", declarations),
        ];
        let mut files = vec![
            (".h", fill(include_str!("header.h"), &places)),
            (".c", unit.finish(library, &definitions)),
        ];
        files.extend(self.has_fortran.then(|| ("_mod.f90", fortran::module(library, &entries))));
        Ok(files)
    }
}

fn message_function(library: &str) -> String {
    let case = |(name, message): &(&str, &str)| {
        format!("case ${{LIBRARY}}_{name}: return \"{message}\";\n")
    };
    let cases: String = STATUSES.iter().map(case).collect();
    format!(
        "const char *{library}_message(int status) {{
            switch (status) {{
                {cases}default: return \"an unknown status\";
            }}
        }}\n\n"
    )
}

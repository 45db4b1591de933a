//! CasADi's convention for external functions: a function, its first and second derivatives, and what
//! describes each.
//!
//! CasADi finds a derivative by its name, and passes it the inputs, then the outputs, then any seeds. These
//! derivatives do not read the outputs, so they declare them as matrices without elements.

use std::rc::Rc;

use luxel_ad::{jacobian, jvp, vjp};
use luxel_core::internal::TensorInternals;
use luxel_core::{DType, Result, Tensor, Tree, ensure};

use super::entry::{Argument, Entry};
use super::names::Identifiers;
use super::syntax::fill;
use super::unit::Unit;
use crate::function::{Function, Named, tensors, trace};

/// The prefix of each function that CasADi may look for.
pub const DERIVATIVES: [&str; 7] =
    ["", "jac_", "fwd1_", "adj1_", "jac_jac_", "jac_fwd1_", "jac_adj1_"];

/// The endings of the symbols that describe one.
pub const DESCRIPTIONS: [&str; 7] =
    ["_n_in", "_n_out", "_name_in", "_name_out", "_sparsity_in", "_sparsity_out", "_work"];

/// An input or an output, which to CasADi is a column-major matrix.
#[derive(Clone)]
struct Port {
    name: String,
    sides: [usize; 2],
    /// Otherwise it is structurally zero, and takes no memory.
    is_dense: bool,
}

type Flat<'a> = dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + 'a;

/// A function from a vector for each dense input to a vector for each dense output.
#[derive(Clone)]
struct External<'a> {
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    f: Rc<Flat<'a>>,
}

impl Port {
    fn len(&self) -> usize {
        self.sides[0] * self.sides[1]
    }

    fn renamed(&self, prefix: &str) -> Self {
        Self { name: format!("{prefix}_{}", self.name), ..*self }
    }
}

fn dense(ports: &[Port]) -> impl Iterator<Item = &Port> {
    ports.iter().filter(|port| port.is_dense)
}

fn columns(scope: &mut Identifiers, prefix: &str, leaves: &Named) -> Result<Vec<Port>> {
    let column = |(name, x): &(String, Tensor)| {
        ensure!(
            x.dtype().is_float(),
            DType,
            "CasADi passes only floats, but {name:?} is {}",
            x.spec()
        );
        let name = scope.fresh(prefix, name)[prefix.len() + 1..].to_owned();
        Ok(Port { name, sides: [x.len(), 1], is_dense: true })
    };
    leaves.iter().map(column).collect()
}

impl<'a> External<'a> {
    fn new(function: &'a Function) -> Result<Self> {
        let inputs = function.inputs()?;
        let like = tensors(&inputs);
        let outputs = trace(|x| function.call(x), &like, None)?.outputs;
        let f = move |vectors: &[Tensor]| {
            let restored = |(x, like): (&Tensor, &Tensor)| {
                x.cast(like.dtype()).reshape(like.shape()).moved(like.device())
            };
            let inputs = vectors.iter().zip(&like).map(restored).collect::<Result<Vec<_>>>()?;
            let vector = |(_, y): &(String, Tensor)| {
                y.reshape([y.len()]).cast(DType::F64).moved(Default::default())
            };
            function.call(&inputs)?.iter().map(vector).collect()
        };
        // CasADi wants all of a function's names to differ.
        let mut scope = Identifiers::default();
        Ok(Self {
            inputs: columns(&mut scope, "io", &inputs)?,
            outputs: columns(&mut scope, "io", &outputs)?,
            f: Rc::new(f),
        })
    }

    /// The inputs of a derivative with these seeds.
    fn with_seeds(&self, seeds: &[Port], prefix: &str) -> Vec<Port> {
        let unread =
            self.outputs.iter().map(|port| Port { is_dense: false, ..port.renamed("out") });
        self.inputs
            .iter()
            .cloned()
            .chain(unread)
            .chain(seeds.iter().map(|port| port.renamed(prefix)))
            .collect()
    }

    /// A block for each output and each input.
    fn jacobian(&self) -> Self {
        let block = |y: &Port, x: &Port| Port {
            name: format!("jac_{}_{}", y.name, x.name),
            sides: [y.len(), x.len()],
            is_dense: y.is_dense && x.is_dense,
        };
        let outputs = self
            .outputs
            .iter()
            .flat_map(|y| self.inputs.iter().map(move |x| block(y, x)))
            .collect();
        let (inner, lens) = (self.f.clone(), Vec::from_iter(dense(&self.outputs).map(Port::len)));
        let f = move |x: &[Tensor]| {
            let by_input = jacobian(|x: &Vec<Tensor>| inner(x)?.to_flat(), &x.to_vec())?;
            let (mut blocks, mut start) = (Vec::new(), 0);
            for &len in &lens {
                let rows = by_input.iter().map(|matrix| matrix.slice(0, start..start + len));
                blocks.extend(rows.map(|block| block.transpose().reshape([block.len()])));
                start += len;
            }
            Ok(blocks)
        };
        Self { inputs: self.with_seeds(&[], ""), outputs, f: Rc::new(f) }
    }

    fn forward(&self) -> Self {
        let (inner, count) = (self.f.clone(), dense(&self.inputs).count());
        let f = move |x: &[Tensor]| {
            Ok(jvp(|x: &Vec<Tensor>| inner(x), &x[..count].to_vec(), &x[count..].to_vec())?.1)
        };
        let outputs = self.outputs.iter().map(|port| port.renamed("fwd")).collect();
        Self { inputs: self.with_seeds(&self.inputs, "fwd"), outputs, f: Rc::new(f) }
    }

    fn adjoint(&self) -> Self {
        let (inner, count) = (self.f.clone(), dense(&self.inputs).count());
        let f = move |x: &[Tensor]| {
            vjp(|x: &Vec<Tensor>| inner(x), &x[..count].to_vec())?.1.call(&x[count..].to_vec())
        };
        let outputs = self.inputs.iter().map(|port| port.renamed("adj")).collect();
        Self { inputs: self.with_seeds(&self.outputs, "adj"), outputs, f: Rc::new(f) }
    }

    /// The definitions of the function and of all that describes it.
    fn write(&self, unit: &mut Unit, symbol: &str) -> Result<String> {
        let like = dense(&self.inputs)
            .map(|port| (port.name.clone(), Tensor::zeros([port.len()], DType::F64)));
        let named = |x: &[Tensor]| {
            Ok(dense(&self.outputs).map(|port| port.name.clone()).zip((self.f)(x)?).collect())
        };
        let entry = Entry::new(
            unit,
            format!("luxel_{symbol}"),
            Identifiers::default(),
            named,
            like.collect(),
        )?;

        // CasADi passes a null pointer for an input that is zero, and for an output that it does not want.
        let zeros = entry.inputs.iter().map(Argument::len).max().unwrap_or(0);
        let unwanted = entry.outputs.iter().map(Argument::len).max().unwrap_or(0);
        let pointers = |array: &str, ports: &[Port], otherwise: usize| -> String {
            let present = ports.iter().enumerate().filter(|(_, port)| port.is_dense);
            present
                .map(|(index, _)| {
                    format!("{array}[{index}] ? {array}[{index}] : w + {otherwise}, ")
                })
                .collect()
        };
        let places = [
            ("symbol", symbol.to_owned()),
            (
                "arguments",
                pointers("arg", &self.inputs, 0) + &pointers("res", &self.outputs, zeros),
            ),
            ("zeros", zeros.to_string()),
            ("spare", (zeros + unwanted).to_string()),
            ("inputs", self.inputs.len().to_string()),
            ("outputs", self.outputs.len().to_string()),
            (
                "descriptions",
                describe(symbol, "in", &self.inputs) + &describe(symbol, "out", &self.outputs),
            ),
        ];
        Ok(format!(
            "{}\nstatic {}{}",
            entry.scratch_type(),
            entry.definition(),
            fill(include_str!("casadi.c"), &places)
        ))
    }
}

/// The functions that give the ports' number, names and sparsity patterns.
fn describe(symbol: &str, side: &str, ports: &[Port]) -> String {
    let (mut names, mut patterns, mut choices) = (String::new(), String::new(), String::new());
    for (index, Port { name, sides: [rows, columns], is_dense }) in ports.iter().enumerate() {
        // A pattern goes on with the start of each column, or else with a one for a dense matrix.
        let (len, dense) = if *is_dense { (3, ", 1") } else { (columns + 3, "") };
        patterns += &format!(
            "static const long long pattern{index}[{len}] = {{{rows}, {columns}{dense}}};\n"
        );
        names += &format!("i == {index} ? \"{name}\" : ");
        choices += &format!("i == {index} ? pattern{index} : ");
    }
    format!(
        "long long {symbol}_n_{side}(void) {{\nreturn {};\n}}\n
        const char *{symbol}_name_{side}(long long i) {{\nreturn {names}NULL;\n}}\n
        const long long *{symbol}_sparsity_{side}(long long i) {{\n{patterns}return {choices}NULL;\n}}\n\n",
        ports.len()
    )
}

/// The declarations and the definitions of a function and its derivatives.
pub fn external(unit: &mut Unit, symbol: &str, function: &Function) -> Result<[String; 2]> {
    let f = External::new(function)?;
    ensure!(
        !f.inputs.is_empty() && !f.outputs.is_empty(),
        Structure,
        "CasADi needs an input and an output"
    );
    let first = [f.jacobian(), f.forward(), f.adjoint()];
    let second = first.each_ref().map(External::jacobian);
    let all = [&f].into_iter().chain(&first).chain(&second);
    let [mut declarations, mut definitions] = [String::new(), String::new()];
    for (prefix, external) in DERIVATIVES.iter().zip(all) {
        let symbol = format!("{prefix}{symbol}");
        declarations += &fill(include_str!("casadi.h"), &[("symbol", &symbol)]);
        definitions += &external.write(unit, &symbol)?;
    }
    Ok([declarations, definitions])
}

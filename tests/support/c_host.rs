//! Builds exported C with a host that runs it on given tensors.

use std::fmt::Write as _;
use std::path::Path;
use std::process::Command;

use luxel::Element;
use luxel::export::{CLibrary, Function};
use luxel::prelude::*;

/// Each compiler with its language and its level of optimisation.
pub const COMPILERS: [&str; 4] = [
    "gcc -std=c99 -O2",
    "clang -std=c99 -O1",
    "g++ -x c++ -std=c++11 -O0",
    "clang++ -x c++ -std=c++17 -O0",
];

const WARNINGS: &str = "-Wall -Wextra -Wpedantic -Wshadow -Werror";

/// Runs a command in a folder, and gives what it prints. It panics if that fails.
#[track_caller]
pub fn run_in(folder: &Path, command: &str) -> Vec<u8> {
    let output = Command::new("sh")
        .args(["-c", command])
        .current_dir(folder)
        .output()
        .expect("there is a shell");
    let [printed, errors] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "{command}: {}\n{printed}\n{errors}", output.status);
    output.stdout
}

fn c_type(dtype: DType) -> &'static str {
    match dtype {
        F32 => "float",
        F64 => "double",
        I64 => "int64_t",
        U8 => "uint8_t",
        _ => "bool",
    }
}

fn to_bytes(x: &Tensor) -> Result<Vec<u8>> {
    Ok(match x.dtype() {
        F32 => x.to_vec()?.into_iter().flat_map(f32::to_ne_bytes).collect(),
        F64 => x.to_vec()?.into_iter().flat_map(f64::to_ne_bytes).collect(),
        I64 => x.to_vec()?.into_iter().flat_map(i64::to_ne_bytes).collect(),
        _ => x.cast(U8).to_vec()?,
    })
}

fn from_bytes(bytes: &[u8], like: &Tensor) -> Result<Tensor> {
    fn decode<T: Element, const SIZE: usize>(
        bytes: &[u8],
        element: fn([u8; SIZE]) -> T,
    ) -> Result<Tensor> {
        Tensor::from_vec(
            bytes.as_chunks().0.iter().copied().map(element).collect(),
            [bytes.len() / SIZE],
        )
    }
    let flat = match like.dtype() {
        F32 => decode(bytes, f32::from_ne_bytes),
        F64 => decode(bytes, f64::from_ne_bytes),
        I64 => decode(bytes, i64::from_ne_bytes),
        _ => decode(bytes, u8::from_ne_bytes),
    };
    Ok(flat?.cast(like.dtype()).reshape(like.shape()))
}

/// It reads the inputs, and prints the status and then the outputs. The scratch starts as NaN, so that a read
/// before a write shows.
fn host(inputs: &[Tensor], outputs: &[Tensor]) -> String {
    let (mut before, mut arguments, mut after) = (String::new(), String::new(), String::new());
    for (index, x) in inputs.iter().chain(outputs).enumerate() {
        let (name, len) = (c_type(x.dtype()), x.len());
        writeln!(before, "{name} *a{index} = ({name} *)calloc({}, sizeof({name}));", len.max(1))
            .unwrap();
        let transfer = |verb, stream| {
            format!("if ({verb}(a{index}, sizeof({name}), {len}, {stream}) != {len}) return 1;\n")
        };
        if index < inputs.len() {
            before += &transfer("fread", "stdin");
        } else {
            after += &transfer("fwrite", "stdout");
        }
        writeln!(after, "free(a{index});").unwrap();
        write!(arguments, "a{index}, ").unwrap();
    }
    format!(
        "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include \"unit.c\"
        int main(void) {{
        unit_f_scratch *scratch = (unit_f_scratch *)malloc(unit_f_scratch_bytes());
        memset((void *)scratch, 255, unit_f_scratch_bytes());
        {before}putchar(unit_f({arguments}scratch));
        {after}free(scratch);
        return 0;
        }}\n"
    )
}

/// What the C for `f` gives for `x` under a compiler: its outputs, or a status other than zero.
pub fn run_exported<X: Tree, Y: Tree>(
    (library, compiler): (CLibrary, &str),
    f: impl Fn(&X) -> Result<Y>,
    x: &X,
) -> Result<Result<Y, u8>> {
    let folder = tempfile::tempdir()?;
    let like = std::cell::RefCell::new(None);
    let noting =
        |x: &X| f(x).inspect(|y| *like.borrow_mut() = Some(y.map_leaves(Tensor::zeros_like)));
    { library }.function("f", Function::new(noting, x)).save(&folder)?;
    let like = like.take().expect("it was traced");

    let (inputs, outputs) = (x.leaves(), like.leaves());
    std::fs::write(folder.path().join("host.c"), host(&inputs, &outputs))?;
    std::fs::write(
        folder.path().join("inputs"),
        inputs.iter().map(to_bytes).collect::<Result<Vec<_>>>()?.concat(),
    )?;
    let printed = run_in(
        folder.path(),
        &format!("{compiler} {WARNINGS} host.c -lm -o host && ./host <inputs"),
    );
    let (&status, mut bytes) = printed.split_first().expect("the status comes first");
    if status != 0 {
        return Ok(Err(status));
    }
    let output = |y: &Tensor| {
        from_bytes(bytes.split_off(..y.len() * y.dtype().size()).expect("all is printed"), y)
    };
    Ok(Ok(like.with_leaves(outputs.iter().map(output).collect::<Result<Vec<_>>>()?)))
}

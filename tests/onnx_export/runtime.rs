//! ONNX's checker and ONNX Runtime, in one process of the Python that `LUXEL_PYTHON` names.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError};

use luxel::export::OnnxFile;
use luxel::io::npz;
use luxel::prelude::*;
use tempfile::TempDir;

/// It ends when the tests do, since that closes its input.
static PYTHON: LazyLock<Mutex<Child>> = LazyLock::new(|| {
    let python = std::env::var_os("LUXEL_PYTHON").expect("LUXEL_PYTHON is set");
    let mut command = Command::new(python);
    command.args(["-c", include_str!("run_onnx.py")]).stdin(Stdio::piped()).stdout(Stdio::piped());
    Mutex::new(command.spawn().expect("Python starts"))
});

/// An exported file, in a folder of its own.
pub struct Saved(pub TempDir);

impl Saved {
    pub fn new(file: &OnnxFile) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        file.save(folder.path().join("model.onnx"))?;
        Ok(Self(folder))
    }

    /// Checks the file and runs it.
    pub fn run(&self, inputs: &impl Tree) -> Result<Vec<Tensor>> {
        let folder = self.0.path();
        npz::save(folder.join("inputs.npz"), &inputs.leaves())?;
        let mut python = PYTHON.lock().unwrap_or_else(PoisonError::into_inner);
        writeln!(python.stdin.as_mut().expect("it is piped"), "{}", folder.display())?;
        let mut answer = String::new();
        BufReader::new(python.stdout.as_mut().expect("it is piped")).read_line(&mut answer)?;
        if answer.trim_end().is_empty() && !answer.is_empty() {
            let outputs = npz::read(folder.join("outputs.npz"))?;
            return Ok((0..outputs.len())
                .map(|index| outputs[&index.to_string()].clone())
                .collect());
        }
        Err(std::io::Error::other(format!("ONNX Runtime gave no result: {answer}")).into())
    }
}

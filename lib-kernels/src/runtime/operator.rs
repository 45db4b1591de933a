//! The entry point of the operators that only the CPU has a kernel for.

use crate::cpu::Cpu;
use crate::error::Result;
use crate::ir::layout::Layout;
use crate::ir::operator::Operator;
use crate::memory::array::Array;

#[doc(hidden)]
impl Operator {
    pub fn apply(&self, cpu: Cpu, inputs: &[&Array]) -> Result<Vec<Array>> {
        let specs = self.infer(&Vec::from_iter(inputs.iter().map(|x| x.spec())))?;
        let results =
            cpu.run_operator(self, &Vec::from_iter(inputs.iter().map(|x| x.operand())))?;
        let results = results.into_iter().zip(specs);
        Ok(results
            .map(|(values, spec)| Array::new(values, Layout::row_major(spec.shape)))
            .collect())
    }
}

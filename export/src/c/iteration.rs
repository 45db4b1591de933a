//! A loop over steps, as a loop in C.

use luxel_core::internal::tuning::REDUCTION_FAN;
use luxel_core::internal::{Instruction, Iteration, Joined, Trips, Write};

use super::program::Frame;
use super::routine::Routine;
use super::syntax::Scalar;
use super::view::{Pointer, View};

/// The names of one loop's variables, which end in its depth.
struct Variables {
    /// How many steps have been taken.
    done: String,
    /// The index into the stacks.
    step: String,
    depth: usize,
}

impl Variables {
    /// How many steps of an inner loop have been read from, or written to, these joined tapes.
    fn position(&self, role: &str, counts: usize) -> String {
        format!("{role}{}_{counts}", self.depth)
    }
}

/// Tapes of one inner loop share their counts, and so their position.
fn distinct_counts(joined: &[Joined]) -> Vec<usize> {
    let mut counts: Vec<_> = joined.iter().map(|joined| joined.counts).collect();
    counts.sort_unstable();
    counts.dedup();
    counts
}

/// An expression for whether any element of a whole buffer is not zero.
fn any(x: &View) -> String {
    match x.layout.len() {
        1 => format!("{} != 0", x.buffer.element()),
        len => format!("luxel_any_{}({}, {len})", x.scalar().suffix(), x.buffer.expression(0)),
    }
}

impl Routine<'_> {
    pub fn iteration(&mut self, instruction: &Instruction, iteration: &Iteration, frame: Frame) {
        let (program, depth) = (&iteration.body.program, self.depth);
        let names = Variables { done: format!("done{depth}"), step: format!("step{depth}"), depth };
        let wholes: Vec<_> =
            instruction.inputs.iter().map(|x| frame.buffer(x.source).clone()).collect();
        let outputs: Vec<_> =
            instruction.outputs.iter().map(|&slot| frame.slots[slot].clone()).collect();
        let (shared, rest) = outputs.split_at(iteration.shared_slots());
        let (stacks, count) = rest.split_at(iteration.stacked.len());
        let slots = self.slots(program, shared);
        let whole = |slot: usize| slots[slot].row_major(&[program.slots[slot].1]);

        let sums: Vec<_> = (iteration.next.len()..shared.len()).map(whole).collect();
        let long_sums = self.start_sums(&sums, iteration.trips);
        self.line("{");
        self.open_loop(iteration, &names, &wholes, || whole(0));
        self.depth += 1;
        let inputs = self.step_inputs(iteration, &names, &wholes);
        let body = Frame { inputs: &inputs, slots: &slots, ..frame };
        self.instructions(program, body);
        self.store(iteration, &names, stacks, body);
        for (carry, &next) in
            iteration.next.iter().enumerate().filter(|(carry, next)| carry != *next)
        {
            self.copy(&whole(next), &whole(carry), Write::Replace);
        }
        if !long_sums.is_empty() {
            self.line(format!("if ({} % {REDUCTION_FAN} == 0) {{", names.done));
            long_sums.iter().for_each(|(sum, total)| self.flush(sum, total));
            self.line("}");
        }
        self.depth -= 1;
        self.line("}");
        if let [count] = count {
            self.line(format!("{} = {};", count.element(), names.done));
        }
        self.line("}");
        for (sum, total) in &long_sums {
            self.flush(sum, total);
            self.copy(total, sum, Write::Replace);
        }
    }

    /// Clears the sums. A long sum of floats also gets a total in `double`, and those pairs are returned.
    fn start_sums(&mut self, sums: &[View], trips: Trips) -> Vec<(View, View)> {
        let is_short = matches!(trips, Trips::Fixed(..=REDUCTION_FAN) | Trips::AtMostOnce);
        let mut long_sums = Vec::new();
        for sum in sums {
            self.zero(sum);
            if sum.scalar() == Scalar::F32 && !is_short {
                let total = self.temporary(Scalar::F64, sum.shape());
                self.zero(&total);
                long_sums.push((sum.clone(), total));
            }
        }
        long_sums
    }

    fn flush(&mut self, sum: &View, total: &View) {
        self.copy(sum, total, Write::Add);
        self.zero(sum);
    }

    /// Declares the loop's variables, and starts its body.
    fn open_loop(
        &mut self,
        iteration: &Iteration,
        names: &Variables,
        wholes: &[Pointer],
        condition: impl FnOnce() -> View,
    ) {
        let Variables { done, step, .. } = names;
        self.line(format!("int64_t {done} = 0;"));
        for counts in distinct_counts(&iteration.joined_stacks) {
            self.line(format!("int64_t {} = 0;", names.position("written", counts)));
        }
        for counts in distinct_counts(&iteration.joined_inputs) {
            let read = names.position("read", counts);
            self.line(format!("int64_t {read} = 0;"));
            if let (Trips::Fixed(steps), true) = (iteration.trips, iteration.is_reversed) {
                let count = wholes[counts].advanced("i", 1).element();
                self.line(format!(
                    "for (ptrdiff_t i = 0; i < {steps}; i++) {{\n{read} += {count};\n}}"
                ));
            }
        }
        let count = match iteration.trips {
            Trips::Fixed(count) => Some(count.to_string()),
            Trips::Counted => wholes.last().map(Pointer::element),
            Trips::While(_) | Trips::AtMostOnce => None,
        };
        let goes_on = match (&count, iteration.trips) {
            (Some(count), _) => format!("{done} < {count}"),
            (None, Trips::AtMostOnce) => format!("{done} == 0 && {}", any(&condition())),
            (None, _) => any(&condition()),
        };
        self.line(format!("for (; {goes_on}; {done}++) {{"));
        if let Trips::While(limits) = iteration.trips {
            let left = i64::try_from(limits.steps.saturating_sub(limits.taken)).unwrap_or(i64::MAX);
            self.fail_if(&format!("{done} >= {left}"), "STEP_LIMIT");
        }
        let index =
            count.filter(|_| iteration.is_reversed).map(|count| format!("{count} - 1 - {done}"));
        self.line(format!(
            "const int64_t {step} = {};\n(void){step};",
            index.as_ref().unwrap_or(done)
        ));
        if matches!(iteration.trips, Trips::While(_) | Trips::Counted)
            && !iteration.stacked.is_empty()
        {
            self.fail_if(&format!("{step} >= {}", self.unit.tape_steps), "TAPE_FULL");
        }
    }

    fn fail_if(&mut self, condition: &str, status: &str) {
        self.line(format!("if ({condition}) {{\nreturn ${{LIBRARY}}_{status};\n}}"));
    }

    /// The body's inputs, advanced to this step.
    fn step_inputs(
        &mut self,
        iteration: &Iteration,
        names: &Variables,
        wholes: &[Pointer],
    ) -> Vec<Pointer> {
        let stepped = wholes.iter().zip(&iteration.strides);
        let mut inputs: Vec<_> =
            stepped.map(|(whole, &stride)| whole.advanced(&names.step, stride)).collect();
        let mut starts = Vec::new();
        for counts in distinct_counts(&iteration.joined_inputs) {
            let (read, count) = (names.position("read", counts), inputs[counts].element());
            let (sign, start) = if iteration.is_reversed {
                ('-', read.clone())
            } else {
                ('+', format!("({read} - {count})"))
            };
            self.line(format!("{read} {sign}= {count};"));
            starts.push((counts, start));
        }
        for &Joined { tapes, counts } in &iteration.joined_inputs {
            let (_, start) =
                starts.iter().find(|(other, _)| *other == counts).expect("each has a start");
            inputs[tapes] = wholes[tapes].advanced(start, iteration.strides[tapes]);
        }
        inputs
    }

    /// Adds this step's outputs to the stacks.
    fn store(&mut self, iteration: &Iteration, names: &Variables, stacks: &[Pointer], body: Frame) {
        let outputs: Vec<_> = iteration.body.program.outputs.iter().map(|y| body.view(y)).collect();
        for (index, (stack, &(_, len))) in stacks.iter().zip(&iteration.stacked).enumerate() {
            if iteration.joined_stacks.iter().all(|joined| joined.tapes != index) {
                let to =
                    stack.advanced(&names.step, len).view(iteration.body.stores[index].clone());
                self.copy(&outputs[index], &to, Write::Replace);
            }
        }
        for counts in distinct_counts(&iteration.joined_stacks) {
            let (written, count) =
                (names.position("written", counts), outputs[counts].buffer.element());
            self.fail_if(&format!("{written} + {count} > {}", self.unit.tape_steps), "TAPE_FULL");
            for joined in iteration.joined_stacks.iter().filter(|joined| joined.counts == counts) {
                let (tape, len) = (&outputs[joined.tapes], iteration.stacked[joined.tapes].1);
                let to = stacks[joined.tapes].advanced(&written, len).expression(0);
                let (from, name) =
                    (tape.buffer.expression(tape.layout.offset), tape.scalar().name());
                self.line(format!(
                    "memcpy({to}, {from}, (size_t){count} * {len} * sizeof({name}));"
                ));
            }
            self.line(format!("{written} += {count};"));
        }
    }
}

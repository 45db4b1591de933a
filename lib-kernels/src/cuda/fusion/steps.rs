//! A loop over steps, inside a kernel.

use super::places::{Operand, Place, Scope, body_bytes};
use super::writer::{Team, Writer};
use crate::error::Result;
use crate::ir::dtype::{DType, FloatType};
use crate::ir::program::{Instruction, Iteration, Write};
use crate::ir::trips::{Limits, Trips};

/// The steps or tiles whose terms are added in `f32`, before their sum moves to `f64`.
pub const SHORT_SUM: usize = 32;

/// A sum in `f32`, and the total in `f64` that it moves to.
pub struct LongSum {
    pub sum: Operand,
    pub total: Operand,
}

/// The names of a loop's variables.
pub struct Counters {
    /// The steps taken so far.
    pub done: String,
    /// Which slice this step reads and writes.
    pub step: String,
    /// The number of steps, if that is known at the start.
    pub count: Option<String>,
}

pub fn needs_total(dtype: DType) -> bool {
    FloatType::of(dtype).is_some_and(FloatType::needs_wide_sums)
}

impl Writer<'_> {
    pub fn iterate(
        &mut self,
        outer: &mut Scope,
        instruction: &Instruction,
        iteration: &Iteration,
    ) -> Result<()> {
        let mut inputs: Vec<_> =
            instruction.inputs.iter().map(|x| self.operand(outer, x)).collect();
        if iteration.trips == Trips::AtMostOnce {
            return self
                .with_own_memory(|own| own.all_steps(outer, &inputs, instruction, iteration));
        }
        if self.can_start_staging() {
            let fixed =
                inputs.iter_mut().zip(&iteration.strides).filter(|(_, stride)| **stride == 0);
            fixed.for_each(|(x, _)| x.place.is_invariant = true);
        }
        let invariants = inputs.iter().filter(|x| x.place.is_invariant).cloned();
        self.with_own_memory(|own| {
            own.with_staging(&iteration.body.program, invariants, |own| {
                own.all_steps(outer, &inputs, instruction, iteration)
            })
        })
    }

    fn all_steps(
        &mut self,
        outer: &mut Scope,
        inputs: &[Operand],
        Instruction { outputs, .. }: &Instruction,
        iteration: &Iteration,
    ) -> Result<()> {
        let (program, carries) = (&iteration.body.program, iteration.next.len());
        let (results, stacks) = outputs.split_at(iteration.shared_slots());
        let whole = |place: &Place, slot: usize| place.row_major(&[program.slots[slot].1]);
        let results: Vec<_> = results.iter().map(|&slot| outer.slot(slot)).collect();

        // A block moves its carries and sums to shared memory, if they are not there.
        let moves = self.team != Team::Thread && iteration.trips != Trips::AtMostOnce;
        let (mut own, kept_free) = (Vec::new(), body_bytes(program, results.len()));
        for (slot, result) in results.iter().enumerate() {
            let moved = (moves && !result.is_shared())
                .then(|| self.allocate_shared(program.slots[slot], kept_free))
                .flatten();
            if let Some(moved) = moved.as_ref().filter(|_| slot < carries) {
                self.copy(whole(result, slot), whole(moved, slot), Write::Replace);
            }
            own.push(moved.unwrap_or_else(|| result.clone()));
        }
        let is_long = !matches!(iteration.trips, Trips::Fixed(..=SHORT_SUM) | Trips::AtMostOnce);
        let mut long_sums = Vec::new();
        for (slot, place) in own.iter().enumerate().skip(carries) {
            self.zero(whole(place, slot));
            if is_long && needs_total(place.dtype) {
                let total =
                    whole(&self.allocate((DType::F64, program.slots[slot].1), kept_free), slot);
                self.zero(total.clone());
                long_sums.push(LongSum { sum: whole(place, slot), total });
            }
        }

        let counters = self.counters(inputs, iteration.trips);
        let Counters { done, step, count } = &counters;
        let recording = self.start_recording(iteration, &counters)?;
        let step_after = |done: &str| match count.as_ref().filter(|_| iteration.is_reversed) {
            Some(count) => format!("{count} - 1 - {done}"),
            None => done.to_owned(),
        };
        let ahead = self.plan_ahead(inputs, iteration, kept_free);
        // A fetch is no statement, so nothing else would order it after the writing of its input.
        self.barrier();
        self.fetch_ahead(&ahead, &step_after(done));
        self.deliver_ahead(&ahead);
        let head = match count {
            Some(count) => format!("for (; {done} < {count}; {done}++)"),
            None if iteration.trips == Trips::AtMostOnce => format!("for (; {done} < 1; {done}++)"),
            None => format!("for (;; {done}++)"),
        };
        self.enclose(format_args!("#pragma unroll 1\n{head}"), |writer| {
            if iteration.trips.has_condition() {
                writer.break_unless(&whole(&own[0], 0));
            }
            if let Trips::While(limits) = iteration.trips {
                writer.admit(done, limits, iteration.stacked_bytes())?;
            }
            writer.move_long_sums(done, &long_sums)?;
            writer.line(format_args!("const long long {step} = {};", step_after(done)));
            if let Some(count) = count {
                writer.fetch_ahead(&ahead, &step_after(&format!("min({done} + 1, {count} - 1)")));
            }
            let slices = inputs.iter().zip(&iteration.strides);
            let mut inputs =
                Vec::from_iter(slices.map(|(x, &stride)| writer.slice(&x.place, step, stride)));
            ahead.iter().for_each(|x| inputs[x.input] = x.slice.place.clone());
            let slots = writer.allocate_slots(program, own.iter().cloned().map(Some).collect());
            let mut scope = Scope::Body { inputs, slots };
            writer.instructions(&mut scope, program)?;
            if matches!(iteration.trips, Trips::While(_)) {
                writer.stop_after_bad_index();
            }

            let targets = writer.end_step(&recording, &scope, iteration, &counters)?;
            for (index, (from, to)) in
                program.outputs.iter().zip(&iteration.body.stores).enumerate()
            {
                if iteration.joined_stacks.iter().any(|joined| joined.tapes == index) {
                    continue;
                }
                let target = targets.get(index).cloned().unwrap_or_else(|| {
                    writer.advanced(&outer.slot(stacks[index]), step, iteration.stacked[index].1)
                });
                writer.copy(writer.operand(&scope, from), target.view(to.clone()), Write::Replace);
            }
            for (carry, &slot) in
                iteration.next.iter().enumerate().filter(|&(carry, &slot)| carry != slot)
            {
                writer.copy(
                    whole(&scope.slot(slot), carry),
                    whole(&own[carry], carry),
                    Write::Replace,
                );
            }
            writer.deliver_ahead(&ahead);
            Ok(())
        })?;

        for LongSum { sum, total } in long_sums {
            self.expression("x0 + x1", &[total, sum.clone()], sum);
        }
        for (slot, (own, result)) in own.iter().zip(&results).enumerate() {
            if own.location != result.location {
                self.copy(whole(own, slot), whole(result, slot), Write::Replace);
            }
        }
        if let Some(&slot) = stacks.get(iteration.stacked.len()) {
            self.expression(done, &[], outer.slot(slot).row_major(&[1]));
        }
        recording.into_tapes().zip(stacks).for_each(|(tape, &slot)| outer.set_tape(slot, tape));
        Ok(())
    }

    fn counters(&mut self, inputs: &[Operand], trips: Trips) -> Counters {
        let [done, step] = ["done", "step"].map(|stem| self.name(stem));
        self.line(format_args!("long long {done} = 0;"));
        let count = match (trips, inputs.last()) {
            (Trips::Fixed(count), _) => Some(self.count("steps", count)),
            (Trips::Counted, Some(count)) => {
                let (name, pointer) = (self.name("steps"), self.pointer(&count.place));
                self.line(format_args!("const long long {name} = {pointer}[0];"));
                Some(name)
            }
            _ => None,
        };
        Counters { done, step, count }
    }

    /// Leaves the loop if no element of its condition holds.
    fn break_unless(&mut self, condition: &Operand) {
        let (pointer, len) = (self.pointer(&condition.place), condition.layout.len());
        match self.team {
            Team::Thread => self.line(format_args!("if (!any<{len}>({pointer})) break;")),
            _ => self.line(format_args!("if (!any_in_block<{len}>({pointer})) break;")),
        }
    }

    /// Ends the kernel with an error if the loop may take no further step.
    fn admit(&mut self, done: &str, limits: Limits, step_bytes: usize) -> Result<()> {
        let most = limits.admitted(step_bytes);
        let verdict =
            move |failed| if failed == 0 { Ok(()) } else { limits.admit(most, step_bytes) };
        let most = self.count("most", most);
        self.stop_if(&format!("{done} >= {most}"), "1", verdict)
    }

    /// Ends the kernel if a condition holds, which must be so for the whole team. The host then
    /// judges the largest of the numbers that were left for it, or else zero.
    pub fn stop_if(
        &mut self,
        condition: &str,
        number: &str,
        verdict: impl Fn(i64) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let word = self.work.check(verdict)?;
        let word = self.pointer(&Place::of(&word));
        self.line(format_args!("if ({condition}) return signal({word}, {number});"));
        self.can_stop = true;
        Ok(())
    }

    /// Moves sums to their totals once in so many steps.
    pub fn move_long_sums(&mut self, done: &str, sums: &[LongSum]) -> Result<()> {
        if sums.is_empty() {
            return Ok(());
        }
        self.enclose(format_args!("if ({done} > 0 && {done} % {SHORT_SUM} == 0)"), |writer| {
            for LongSum { sum, total } in sums {
                writer.copy(sum.clone(), total.clone(), Write::Add);
                writer.zero(sum.clone());
            }
            Ok(())
        })
    }
}

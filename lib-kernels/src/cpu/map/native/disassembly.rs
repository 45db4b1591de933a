//! Checks the assembler against iced-x86's disassembler. Nothing is run, so every processor checks
//! every instruction set.

use iced_x86::{
    CpuidFeature, Decoder, DecoderOptions, FlowControl, Formatter, Instruction, IntelFormatter,
    MemorySizeOptions, NumberBase,
};

use super::Broadcasts;
use super::Variant;
use super::frame::assemble;
use super::trace::{Node, trace};
use super::x86::{
    Arithmetic, Assembler, General, Integer, Jump, Operand, Predicate, Register, Transform,
};
use crate::cpu::simd::InstructionSet;
use crate::ir::dtype::DType;
use crate::ir::formula::Formula;

const GENERALS: [(General, &str); 7] = [
    (General::Rax, "rax"),
    (General::Rcx, "rcx"),
    (General::Rdx, "rdx"),
    (General::Rsi, "rsi"),
    (General::Rdi, "rdi"),
    (General::R8, "r8"),
    (General::R9, "r9"),
];

/// None, either side of a byte's range with and without AVX-512's scaling, and the largest.
const OFFSETS: [usize; 8] = [0, 1, 64, 127, 128, 127 * 64, 128 * 64, i32::MAX as usize];

fn decode(bytes: &[u8], start: usize) -> Vec<Instruction> {
    Decoder::with_ip(64, &bytes[start..], start as u64, DecoderOptions::NONE).into_iter().collect()
}

/// Every form of address, with its text.
fn addresses() -> Vec<(Operand, String)> {
    let mut all = Vec::from([0, 8, 1 << 20].map(|at| (Operand::Code(at), format!("[{at}]"))));
    for offset in OFFSETS {
        let end = if offset == 0 { "]".to_owned() } else { format!("+{offset}]") };
        for (base, name) in GENERALS {
            all.push((Operand::At(base, offset), format!("[{name}{end}")));
            all.extend(GENERALS.map(|(index, other)| {
                (Operand::Indexed([base, index], offset), format!("[{name}+{other}{end}"))
            }));
        }
    }
    all
}

/// An instruction set and a precision.
struct Target {
    is_avx512: bool,
    is_double: bool,
    formatter: IntelFormatter,
}

impl Target {
    fn all() -> [Self; 4] {
        [[false, false], [false, true], [true, false], [true, true]].map(
            |[is_avx512, is_double]| {
                let mut formatter = IntelFormatter::new();
                let options = formatter.options_mut();
                options.set_number_base(NumberBase::Decimal);
                options.set_memory_size_options(MemorySizeOptions::Never);
                options.set_branch_leading_zeros(false);
                options.set_show_branch_size(false);
                options.set_use_pseudo_ops(true);
                Self { is_avx512, is_double, formatter }
            },
        )
    }

    fn assembler(&self) -> Assembler {
        Assembler { bytes: Vec::new(), is_avx512: self.is_avx512, is_double: self.is_double }
    }

    /// In `expected`, `%` begins a vector register's name, `#` is `s` or `d` for floats, and `@` is
    /// `d` or `q` for integers.
    #[track_caller]
    fn check(&mut self, write: impl FnOnce(&mut Assembler), expected: &str) {
        let mut assembler = self.assembler();
        write(&mut assembler);
        let mut text = String::new();
        for instruction in decode(&assembler.bytes, 0) {
            text.push_str(if text.is_empty() { "" } else { "; " });
            self.formatter.format(&instruction, &mut text);
        }
        let [float, integer] = if self.is_double { ["d", "q"] } else { ["s", "d"] };
        let expected = expected.replace('%', if self.is_avx512 { "zmm" } else { "ymm" });
        assert_eq!(text, expected.replace('#', float).replace('@', integer));
    }

    /// Each register in each place, and each way for the places to share a low and a high one.
    fn registers<const N: usize>(&self) -> Vec<[Register; N]> {
        let count = self.assembler().registers();
        let rotations = [0, 1, 7, 13].into_iter().flat_map(|step| {
            (0..count).map(move |first| std::array::from_fn(|place| (first + place * step) % count))
        });
        let shared = (0..1_usize << N)
            .map(|bits| std::array::from_fn(|place| (bits >> place & 1) * (count - 1)));
        rotations.chain(shared).map(|all: [usize; N]| all.map(|x| x as Register)).collect()
    }

    /// Each address with a few registers, and each register with many addresses.
    fn accesses(&self) -> Vec<(Register, Operand, String)> {
        let (count, addresses) = (self.assembler().registers(), addresses());
        let pair = |(index, (address, text)): (usize, (Operand, String))| {
            [0, 8, 16].map(|shift| (((index + shift) % count) as Register, address, text.clone()))
        };
        addresses.into_iter().enumerate().flat_map(pair).collect()
    }
}

#[test]
fn moves() {
    for mut target in Target::all() {
        for (x, at, text) in target.accesses() {
            target.check(|code| code.load(x, at), &format!("vmovup# %{x},{text}"));
            target.check(|code| code.store(at, x), &format!("vmovup# {text},%{x}"));
            target.check(|code| code.broadcast(x, at), &format!("vbroadcasts# %{x},{text}"));
        }
        for [to, from] in target.registers() {
            let expected = format!("vmovup# %{to},%{from}");
            target.check(|code| code.load(to, Operand::Register(from)), &expected);
        }
    }
}

/// A mask has 32-bit lanes in either precision, so these moves are always of singles.
#[test]
fn masked_moves() {
    let mask = Operand::At(General::R8, 0);
    for mut target in Target::all() {
        for (x, at, text) in target.accesses() {
            let [set, load, store] = match target.is_avx512 {
                true => [
                    format!("vmovup# %0,{text}; vpmovd2m k2,%0"),
                    format!("vmovups %{x}{{k2}}{{z}},{text}"),
                    format!("vmovups {text}{{k2}},%{x}"),
                ],
                false => [
                    String::new(),
                    format!("vmovup# %15,[r8]; vmaskmovps %{x},%15,{text}"),
                    format!("vmovup# %15,[r8]; vmaskmovps {text},%15,%{x}"),
                ],
            };
            target.check(|code| code.set_tail(at), &set);
            target.check(|code| code.load_part(x, at, mask), &load);
            target.check(|code| code.store_part(at, x, mask), &store);
        }
    }
}

#[test]
fn transforms() {
    for mut target in Target::all() {
        let round = if target.is_avx512 { "vrndscalep#" } else { "vroundp#" };
        // A rounding's immediate is its mode, plus 8 to raise no exception.
        for (op, name, immediate) in [
            (Transform::Sqrt, "vsqrtp#", ""),
            (Transform::Round, round, ",8"),
            (Transform::Floor, round, ",9"),
            (Transform::Ceil, round, ",10"),
            (Transform::ShiftLeft(23), "vpsll@", ",23"),
            (Transform::ShiftRight(52), "vpsrl@", ",52"),
        ] {
            for [to, x] in target.registers() {
                let expected = format!("{name} %{to},%{x}{immediate}");
                target.check(|code| code.transform(op, to, x), &expected);
            }
        }
    }
}

#[test]
fn arithmetic() {
    for mut target in Target::all() {
        for (op, name) in [
            (Arithmetic::Add, "vaddp#"),
            (Arithmetic::Sub, "vsubp#"),
            (Arithmetic::Mul, "vmulp#"),
            (Arithmetic::Div, "vdivp#"),
            (Arithmetic::IfLess, "vminp#"),
            (Arithmetic::IfGreater, "vmaxp#"),
            (Arithmetic::And, "vandp#"),
            (Arithmetic::Clear, "vandnp#"),
            (Arithmetic::Xor, "vxorp#"),
            (Arithmetic::AddBits, "vpadd@"),
            (Arithmetic::SubBits, "vpsub@"),
        ] {
            for [to, a, b] in target.registers() {
                let expected = format!("{name} %{to},%{a},%{b}");
                target.check(|code| code.arithmetic(op, to, [a, b]), &expected);
            }
        }
    }
}

#[test]
fn multiply_adds() {
    for mut target in Target::all() {
        for [to, a, b, c] in target.registers() {
            let expected = match to {
                _ if to == a => format!("vfmadd213p# %{to},%{b},%{c}"),
                _ if to == b => format!("vfmadd213p# %{to},%{a},%{c}"),
                _ if to == c => format!("vfmadd231p# %{to},%{a},%{b}"),
                _ => format!("vmovup# %{to},%{c}; vfmadd231p# %{to},%{a},%{b}"),
            };
            target.check(|code| code.mul_add(to, [a, b, c]), &expected);
        }
    }
}

#[test]
fn selections() {
    for mut target in Target::all() {
        for (predicate, name) in [
            (Predicate::Equal, "vcmpeqp#"),
            (Predicate::Less, "vcmpltp#"),
            (Predicate::LessEqual, "vcmplep#"),
            (Predicate::NotEqual, "vcmpneqp#"),
        ] {
            for [to, a, b, yes, no] in target.registers() {
                let expected = match target.is_avx512 {
                    true => format!("{name} k1,%{a},%{b}; vblendmp# %{to}{{k1}},%{no},%{yes}"),
                    false => format!("{name} %15,%{a},%{b}; vblendvp# %{to},%{no},%{yes},%15"),
                };
                target.check(|code| code.select(predicate, to, [a, b, yes, no]), &expected);
            }
        }
    }
}

#[test]
fn integer_instructions() {
    let [mut target, ..] = Target::all();
    let registers = GENERALS.map(|(general, name)| (Operand::General(general), name.to_owned()));
    for (first, name) in GENERALS {
        target.check(|code| code.decrement(first), &format!("dec {name}"));
        for (second, text) in addresses().into_iter().chain(registers.clone()) {
            for (op, expected) in [
                (Integer::AddTo, format!("add {text},{name}")),
                (Integer::Xor, format!("xor {name},{text}")),
                (Integer::Compare, format!("cmp {name},{text}")),
                (Integer::Load, format!("mov {name},{text}")),
            ] {
                target.check(|code| code.integer(op, first, second), &expected);
            }
        }
        for (at, text) in addresses() {
            let expected = format!("lea {name},{text}");
            target.check(|code| code.integer(Integer::LoadAddress, first, at), &expected);
        }
    }
    for (at, text) in addresses() {
        target.check(|code| code.prefetch(at, false), &format!("prefetcht0 {text}"));
        target.check(|code| code.prefetch(at, true), &format!("prefetchw {text}"));
    }
}

#[test]
fn control_flow() {
    let [mut target, ..] = Target::all();
    target.check(Assembler::enter, "endbr64");
    target.check(Assembler::leave, "vzeroupper; ret");
    for (jump, name) in
        [(Jump::Always, "jmp"), (Jump::Zero, "je"), (Jump::NotAbove, "jbe"), (Jump::Above, "ja")]
    {
        for to in OFFSETS {
            let write = |code: &mut Assembler| {
                let end = code.jump(jump);
                code.aim(end, to);
            };
            target.check(write, &format!("{name} {to}"));
        }
    }
}

/// Whole functions, long enough to spill, in which the forms follow each other.
#[test]
fn functions_keep_to_their_instruction_set_their_code_and_their_constants() {
    use CpuidFeature::*;

    let formula = Formula::new(|x| {
        let terms: Vec<_> = (0..36).map(|i| x + f64::from(i)).collect();
        let sum = terms.iter().fold(x, |sum, &term| sum + term);
        terms.iter().fold(sum, |product, &term| product * term).tanh().erf().log()
    });
    let general = [X64, INTEL386, CET_IBT, SSE, AVX];
    for (instruction_set, features) in
        [(InstructionSet::Avx2, [AVX2, FMA]), (InstructionSet::Avx512, [AVX512F, AVX512DQ])]
    {
        let traces = [
            (DType::F32, trace::<f32>(formula.code())),
            (DType::F64, trace::<f64>(formula.code())),
        ];
        for (dtype, nodes) in traces.map(|(dtype, nodes)| (dtype, nodes.unwrap())) {
            let pool_len = 8 * nodes.iter().filter(|x| matches!(x, Node::Constant(_))).count();
            for (stride, is_streamed, has_prefetchw) in
                [(1, false, true), (1, true, false), (1, true, true), (0, false, false)]
            {
                let broadcasts = Broadcasts::new([stride].into_iter());
                let variant = Variant { instruction_set, dtype, broadcasts, is_streamed };
                let function = assemble(nodes.clone(), 1, variant, has_prefetchw);
                assert!(function.spill_bytes > 0);
                let code = decode(&function.bytes, function.entry);
                assert_eq!(code.last().unwrap().flow_control(), FlowControl::Return);
                for instruction in &code {
                    let is_allowed = |x| {
                        general.contains(x)
                            || features.contains(x)
                            || has_prefetchw && *x == PREFETCHW
                    };
                    assert!(!instruction.is_invalid());
                    assert!(instruction.cpuid_features().iter().all(is_allowed), "{instruction}");
                    if instruction.is_jcc_near() || instruction.is_jmp_near() {
                        assert!(code.iter().any(|x| x.ip() == instruction.near_branch_target()));
                    } else if instruction.is_ip_rel_memory_operand() {
                        let at = instruction.ip_rel_memory_address() as usize;
                        assert!(at < pool_len && at.is_multiple_of(8), "{instruction}");
                    }
                }
            }
        }
    }
}

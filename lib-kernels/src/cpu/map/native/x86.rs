//! Encodes the few x86-64 instructions that formulas need, for AVX2 or AVX-512. The encodings are
//! those of Intel's Software Developer's Manual, volume 2.

/// A vector register's number.
pub type Register = u8;

/// General registers, by their numbers.
#[derive(Clone, Copy)]
pub enum General {
    Rax = 0,
    Rcx = 1,
    Rdx = 2,
    Rsi = 6,
    Rdi = 7,
    R8 = 8,
    R9 = 9,
}

#[derive(Clone, Copy)]
pub enum Operand {
    Register(Register),
    General(General),
    /// An offset from a base.
    At(General, usize),
    /// An offset from the sum of two registers.
    Indexed([General; 2], usize),
    /// A position in the code. The instruction must end with it.
    Code(usize),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Transform {
    Sqrt,
    Round,
    Floor,
    Ceil,
    ShiftLeft(u8),
    ShiftRight(u8),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
    /// `vminps`: `if a < b { a } else { b }`
    IfLess,
    /// `vmaxps`: `if a > b { a } else { b }`
    IfGreater,
    And,
    /// `!a & b`
    Clear,
    Xor,
    AddBits,
    SubBits,
}

/// The immediates of `vcmpps`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Predicate {
    Equal = 0,
    Less = 1,
    LessEqual = 2,
    NotEqual = 4,
}

/// Opcodes of 64-bit instructions, whose first operand is a register.
#[derive(Clone, Copy)]
pub enum Integer {
    /// Adds the first operand to the second.
    AddTo = 0x01,
    Xor = 0x33,
    Compare = 0x3B,
    Load = 0x8B,
    LoadAddress = 0x8D,
}

/// Last opcode bytes of jumps.
#[derive(Clone, Copy, PartialEq)]
pub enum Jump {
    Always = 0xE9,
    Zero = 0x84,
    NotAbove = 0x86,
    Above = 0x87,
}

/// What a VEX or an EVEX prefix says of an instruction, and its opcode.
#[derive(Clone, Copy)]
struct Opcode {
    prefix: u8,
    map: u8,
    w: bool,
    byte: u8,
    /// EVEX's z and aaa.
    masking: u8,
}

const PREFIX_66: u8 = 1;
const PREFIX_F3: u8 = 2;
const MAP_0F: u8 = 1;
const MAP_0F38: u8 = 2;
const MAP_0F3A: u8 = 3;
const ZEROING: u8 = 0x80;

/// With AVX-512, the mask registers for a comparison and for the end of a row.
const CONDITION: u8 = 1;
const TAIL: u8 = 2;

/// With AVX2, the vector register for both.
const MASK: Register = 15;

pub struct Assembler {
    pub bytes: Vec<u8>,
    pub is_avx512: bool,
    pub is_double: bool,
}

impl Assembler {
    pub fn vector_bytes(&self) -> usize {
        if self.is_avx512 { 64 } else { 32 }
    }

    /// How many registers, from the first on, are free for values.
    pub fn registers(&self) -> usize {
        if self.is_avx512 { 32 } else { MASK.into() }
    }

    pub fn load(&mut self, to: Register, from: Operand) {
        self.vector(self.float(0x10), to, 0, from);
    }

    pub fn store(&mut self, to: Operand, from: Register) {
        self.vector(self.float(0x11), from, 0, to);
    }

    pub fn broadcast(&mut self, to: Register, from: Operand) {
        self.vector(self.sized(MAP_0F38, [0x18, 0x19]), to, 0, from);
    }

    /// Prepares for partial loads and stores, which skip the 32-bit lanes that are zero in `mask`:
    /// `vpmovd2m` for masked moves with AVX-512, and nothing for AVX2's `vmaskmovps`.
    pub fn set_tail(&mut self, mask: Operand) {
        if self.is_avx512 {
            self.load(0, mask);
            self.vector(opcode(PREFIX_F3, MAP_0F38, 0x39), TAIL, 0, Operand::Register(0));
        }
    }

    pub fn load_part(&mut self, to: Register, from: Operand, mask: Operand) {
        if self.is_avx512 {
            self.vector(Opcode { masking: ZEROING | TAIL, ..opcode(0, MAP_0F, 0x10) }, to, 0, from);
        } else {
            self.load(MASK, mask);
            self.vector(opcode(PREFIX_66, MAP_0F38, 0x2C), to, MASK, from);
        }
    }

    pub fn store_part(&mut self, to: Operand, from: Register, mask: Operand) {
        if self.is_avx512 {
            self.vector(Opcode { masking: TAIL, ..opcode(0, MAP_0F, 0x11) }, from, 0, to);
        } else {
            self.load(MASK, mask);
            self.vector(opcode(PREFIX_66, MAP_0F38, 0x2E), from, MASK, to);
        }
    }

    pub fn transform(&mut self, op: Transform, to: Register, x: Register) {
        let (round, shift) = (self.sized(MAP_0F3A, [0x08, 0x09]), self.sized(MAP_0F, [0x72, 0x73]));
        let (opcode, first, second, immediate) = match op {
            Transform::Sqrt => (self.float(0x51), to, 0, None),
            Transform::Round => (round, to, 0, Some(8)),
            Transform::Floor => (round, to, 0, Some(9)),
            Transform::Ceil => (round, to, 0, Some(10)),
            Transform::ShiftLeft(places) => (shift, 6, to, Some(places)),
            Transform::ShiftRight(places) => (shift, 2, to, Some(places)),
        };
        self.vector(opcode, first, second, Operand::Register(x));
        self.bytes.extend(immediate);
    }

    pub fn arithmetic(&mut self, op: Arithmetic, to: Register, [a, b]: [Register; 2]) {
        let opcode = match op {
            Arithmetic::Add => self.float(0x58),
            Arithmetic::Sub => self.float(0x5C),
            Arithmetic::Mul => self.float(0x59),
            Arithmetic::Div => self.float(0x5E),
            Arithmetic::IfLess => self.float(0x5D),
            Arithmetic::IfGreater => self.float(0x5F),
            Arithmetic::And => self.float(0x54),
            Arithmetic::Clear => self.float(0x55),
            Arithmetic::Xor => self.float(0x57),
            Arithmetic::AddBits => self.sized(MAP_0F, [0xFE, 0xD4]),
            Arithmetic::SubBits => self.sized(MAP_0F, [0xFA, 0xFB]),
        };
        self.vector(opcode, to, a, Operand::Register(b));
    }

    /// `to = a * b + c`
    pub fn mul_add(&mut self, to: Register, [a, b, c]: [Register; 3]) {
        if ![a, b, c].contains(&to) {
            self.load(to, Operand::Register(c));
        }
        // One form overwrites a factor, and the other the term.
        let (byte, second, third) = match to {
            _ if to == a => (0xA8, b, c),
            _ if to == b => (0xA8, a, c),
            _ => (0xB8, a, b),
        };
        let opcode = Opcode { w: self.is_double, ..opcode(PREFIX_66, MAP_0F38, byte) };
        self.vector(opcode, to, second, Operand::Register(third));
    }

    /// `vcmpps`, and then `vblendmps` or `vblendvps`.
    pub fn select(&mut self, predicate: Predicate, to: Register, arguments: [Register; 4]) {
        let [a, b, if_true, if_false] = arguments;
        let mask = if self.is_avx512 { CONDITION } else { MASK };
        self.vector(self.float(0xC2), mask, a, Operand::Register(b));
        self.bytes.push(predicate as u8);
        let blend = match self.is_avx512 {
            true => Opcode { masking: CONDITION, ..self.sized(MAP_0F38, [0x65; 2]) },
            false => self.sized(MAP_0F3A, [0x4A, 0x4B]),
        };
        self.vector(blend, to, if_false, Operand::Register(if_true));
        self.bytes.extend((!self.is_avx512).then_some(MASK << 4));
    }

    pub fn integer(&mut self, op: Integer, first: General, second: Operand) {
        let [x, b] = extensions(second);
        self.bytes.extend([0x48 | (first as u8 >> 3) << 2 | x << 1 | b, op as u8]);
        self.operands(first as u8, second);
    }

    pub fn decrement(&mut self, register: General) {
        self.bytes.extend([0x48 | register as u8 >> 3, 0xFF]);
        self.operands(1, Operand::General(register));
    }

    /// A line that will be written is also taken from the other cores' caches.
    pub fn prefetch(&mut self, address: Operand, is_written: bool) {
        let [x, b] = extensions(address);
        self.bytes.extend([0x40 | x << 1 | b, 0x0F, if is_written { 0x0D } else { 0x18 }]);
        self.operands(1, address);
    }

    /// Gives the position after the jump, for `aim`.
    pub fn jump(&mut self, jump: Jump) -> usize {
        self.bytes.extend((jump != Jump::Always).then_some(0x0F));
        self.bytes.extend([jump as u8, 0, 0, 0, 0]);
        self.bytes.len()
    }

    /// Makes the 32 bits before `end` the distance from there to `target`.
    pub fn aim(&mut self, end: usize, target: usize) {
        let distance = i32::try_from(target as isize - end as isize).expect("the code is short");
        self.bytes[end - 4..end].copy_from_slice(&distance.to_le_bytes());
    }

    /// `endbr64`, which an indirect call may be required to land on.
    pub fn enter(&mut self) {
        self.bytes.extend([0xF3, 0x0F, 0x1E, 0xFA]);
    }

    /// `vzeroupper` and `ret`.
    pub fn leave(&mut self) {
        self.bytes.extend([0xC5, 0xF8, 0x77, 0xC3]);
    }

    /// An instruction whose prefix gives the precision.
    fn float(&self, byte: u8) -> Opcode {
        Opcode {
            prefix: if self.is_double { PREFIX_66 } else { 0 },
            ..self.sized(MAP_0F, [byte; 2])
        }
    }

    /// An instruction with an opcode for each precision.
    fn sized(&self, map: u8, bytes: [u8; 2]) -> Opcode {
        let byte = bytes[usize::from(self.is_double)];
        Opcode { w: self.is_double && self.is_avx512, ..opcode(PREFIX_66, map, byte) }
    }

    fn vector(&mut self, opcode: Opcode, first: Register, second: Register, third: Operand) {
        let Opcode { prefix, map, w, byte, masking } = opcode;
        let [x, b] = extensions(third);
        // Most of the bits that extend a register's number are stored inverted.
        let high = ((first >> 3 & 1) << 7 | x << 6 | b << 5) ^ 0xE0 | map;
        let middle = u8::from(w) << 7 | (!second & 15) << 3 | 4 | prefix;
        if self.is_avx512 {
            let low = masking | 0x40 | (!second & 16) >> 1;
            self.bytes.extend([0x62, high | !first & 16, middle, low, byte]);
        } else {
            self.bytes.extend([0xC4, high, middle, byte]);
        }
        self.operands(first, third);
    }

    /// The ModR/M byte and what follows it. Offsets are never short ones, which AVX-512 scales.
    fn operands(&mut self, first: u8, second: Operand) {
        const INDEXED: u8 = 4;
        const RELATIVE: u8 = 5;
        let mode = |mode: u8, rest: u8| mode << 6 | (first & 7) << 3 | rest & 7;
        let (base, index, offset) = match second {
            Operand::Register(register) => return self.bytes.push(mode(3, register)),
            Operand::General(register) => return self.bytes.push(mode(3, register as u8)),
            Operand::Code(target) => {
                self.bytes.extend([mode(0, RELATIVE), 0, 0, 0, 0]);
                return self.aim(self.bytes.len(), target);
            }
            Operand::At(base, offset) => (base as u8, None, offset),
            Operand::Indexed([base, index], offset) => (base as u8, Some(index as u8), offset),
        };
        self.bytes.push(mode(if offset == 0 { 0 } else { 2 }, index.map_or(base, |_| INDEXED)));
        self.bytes.extend(index.map(|index| (index & 7) << 3 | base & 7));
        if offset != 0 {
            self.bytes.extend(i32::try_from(offset).expect("the code is short").to_le_bytes());
        }
    }
}

fn opcode(prefix: u8, map: u8, byte: u8) -> Opcode {
    Opcode { prefix, map, w: false, byte, masking: 0 }
}

/// The X and B bits of a prefix, which hold the high bits of the last operand's registers.
fn extensions(operand: Operand) -> [u8; 2] {
    match operand {
        Operand::Register(register) => [register >> 4, register >> 3 & 1],
        Operand::General(base) | Operand::At(base, _) => [0, base as u8 >> 3],
        Operand::Indexed([base, index], _) => [index as u8 >> 3, base as u8 >> 3],
        Operand::Code(_) => [0, 0],
    }
}

//! Operators that only move elements.

use luxel_core::Tensor;

use super::{Value, Writer};
use crate::onnx::export::graph::Span;
use crate::onnx::export::sizes::{Polynomial, Size, product};

/// A number that is repeated up to so many times is stored, as a norm's statistics would be.
const MAX_EXPANDED_CONSTANT: i64 = 4096;

impl Writer {
    pub fn concat<'w>(&'w self, parts: &[Value<'w>], axis: usize) -> Value<'w> {
        match Vec::from_iter(parts.iter().copied().filter(|part| !part.is_empty()))[..] {
            [] => parts[0],
            [part] => part,
            ref parts => {
                let len = parts.iter().fold(Size::ZERO, |len, part| &len + part.len(axis));
                self.node("Concat", parts).int("axis", axis).shaped(parts[0].shape_with(axis, len))
            }
        }
    }
}

impl<'w> Value<'w> {
    /// The value that it is a reshape of, or itself.
    pub fn before_reshape(self) -> Self {
        let reshape = self.producer(&["Reshape"]).map(|reshape| reshape.inputs[0]);
        // One that keeps the shape is there to confirm it.
        reshape.filter(|source| source.shape() != self.shape()).unwrap_or(self)
    }

    pub fn reshape(self, shape: &[Size]) -> Self {
        match [self, self.before_reshape()] {
            [x, _] | [_, x] if x.shape() == shape => x,
            [_, x] => x.reshape_directly(shape),
        }
    }

    /// Names the lengths by constants where it can: 0 copies one, and −1 stands for the rest.
    fn reshape_directly(self, shape: &[Size]) -> Self {
        let (writer, old) = (self.writer, self.shape());
        let mut lens = shape.to_vec();
        let mut varying = Vec::from_iter((0..shape.len()).filter(|&i| shape[i].fixed().is_none()));
        let has_no_zero = shape.iter().all(|len| writer.is_never_zero(len));
        if has_no_zero && varying.len() > 1 {
            let copied;
            (copied, varying) = varying.iter().partition(|&&i| old.get(i) == Some(&shape[i]));
            copied.into_iter().for_each(|axis: usize| lens[axis] = Size::ZERO);
        }
        let has_formula = |&axis: &usize| Polynomial::fit(&shape[axis], &writer.probes).is_some();
        let rest = varying.iter().copied().min_by_key(has_formula);
        if let Some(axis) = rest.filter(|_| has_no_zero || (varying.len() == 1 && !self.is_empty()))
        {
            lens[axis] = Size::Fixed(-1);
        }
        let node = writer.node("Reshape", &[self, writer.sizes(&lens)]);
        if has_no_zero { node } else { node.int("allowzero", 1) }.shaped(shape.to_vec())
    }

    /// Notes its shape, which only the caller knows.
    pub fn declared(self, shape: Vec<Size>) -> Self {
        self.writer.entries.borrow_mut()[self.index].shape = shape;
        self
    }

    /// Makes the run fail unless it has as many elements as its shape says. It then has that shape.
    pub fn confirmed(self) -> Self {
        let reshape = self.writer.node("Reshape", &[self, self.writer.sizes(&self.shape())]);
        reshape.int("allowzero", 1).alike()
    }

    pub fn unsqueeze(self, axis: usize) -> Self {
        let mut shape = self.shape();
        shape.insert(axis, Size::ONE);
        self.reshape(&shape)
    }

    /// Lays a vector along one of so many axes.
    pub fn along(self, axis: usize, rank: usize) -> Self {
        let mut shape = vec![Size::ONE; rank - axis];
        shape[0] = product(&self.shape());
        self.reshape(&shape)
    }

    /// Puts axes of length one in front.
    pub fn with_rank(self, rank: usize) -> Self {
        self.reshape(&[vec![Size::ONE; rank - self.rank()], self.shape()].concat())
    }

    pub fn expand(self, shape: &[Size]) -> Self {
        let own = [vec![Size::ONE; shape.len() - self.rank()], self.shape()].concat();
        if own == shape {
            return self.reshape(shape);
        }
        let fixed: Option<Vec<_>> = shape.iter().map(|len| Some(len.fixed()? as usize)).collect();
        let is_short = product(shape).fixed().is_some_and(|count| count <= MAX_EXPANDED_CONSTANT);
        if let (Some(x), Some(shape), true) =
            (self.as_constant(), fixed, is_short && self.rank() == 0)
        {
            return self.writer.constant(&x.broadcast_to(shape));
        }
        // A length of 1 keeps the operand's, which then need not be computed.
        let len = |(new, old): (&Size, &Size)| if new == old { Size::ONE } else { new.clone() };
        let lens = self.writer.sizes(&Vec::from_iter(shape.iter().zip(&own).map(len)));
        self.writer.node("Expand", &[self, lens]).shaped(shape.to_vec())
    }

    pub fn permute(self, axes: &[usize]) -> Self {
        let shape: Vec<_> = axes.iter().map(|&axis| self.len(axis)).collect();
        if axes.iter().filter(|&&axis| self.len(axis) != Size::ONE).is_sorted() {
            return self.reshape(&shape);
        }
        self.writer.node("Transpose", &[self]).ints("perm", axes.iter().copied()).shaped(shape)
    }

    /// Swaps the last two axes.
    pub fn transpose(self) -> Self {
        let rank = self.rank();
        self.permute(&Vec::from_iter((0..rank - 2).chain([rank - 1, rank - 2])))
    }

    pub fn flip(self, axes: &[usize]) -> Self {
        if axes.is_empty() {
            return self;
        }
        let each = |value: i64| self.writer.constant(&Tensor::from(vec![value; axes.len()]));
        let inputs = [self, each(-1), each(i64::MIN), self.writer.axes(axes), each(-1)];
        self.writer.node("Slice", &inputs).alike()
    }

    pub fn slice(self, region: &[Span]) -> Self {
        let writer = self.writer;
        let axes =
            Vec::from_iter((0..self.rank()).filter(|&axis| region[axis].len != self.len(axis)));
        if axes.is_empty() {
            return self;
        }
        let (mut starts, mut ends, mut steps) = (Vec::new(), Vec::new(), Vec::new());
        let mut may_overrun = false;
        for &axis in &axes {
            let (Span { start, len, step }, whole) = (&region[axis], self.len(axis));
            let end = &(start + &(&(len - 1) * step)) + 1;
            let reaches_the_end =
                (&whole - &end).zip(step, |left, step| i64::from(left < step)) == Size::ONE;
            // ONNX counts a negative bound from the end.
            let from_either_end = |bound: &Size| match bound - &whole {
                Size::Fixed(back @ ..0) if bound.fixed().is_none() => Size::Fixed(back),
                _ => bound.clone(),
            };
            let end = if reaches_the_end { Size::Fixed(i64::MAX) } else { from_either_end(&end) };
            starts.push(from_either_end(start));
            may_overrun |=
                end.fixed().is_none() || start.fixed().is_none() && whole.fixed().is_some();
            ends.push(end);
            steps.push(step.clone());
        }
        let mut inputs = vec![self, writer.sizes(&starts), writer.sizes(&ends), writer.axes(&axes)];
        inputs.extend(steps.iter().any(|step| *step != Size::ONE).then(|| writer.sizes(&steps)));
        let shape = region.iter().map(|span| span.len.clone()).collect();
        let part = writer.node("Slice", &inputs).shaped(shape);
        // ONNX would shorten a slice that is too long.
        if may_overrun { part.confirmed() } else { part }
    }

    /// So many indices of one axis.
    pub fn narrow(self, axis: usize, start: impl Into<Size>, len: impl Into<Size>) -> Self {
        let mut region = Vec::from_iter(self.shape().into_iter().map(Span::whole));
        region[axis] = Span { start: start.into(), ..Span::whole(len.into()) };
        self.slice(&region)
    }

    /// Adds so many elements before and after on each axis.
    pub fn pad(self, widths: &[(Size, Size)], with: Self) -> Self {
        let (before, after): (Vec<_>, Vec<_>) = widths.iter().cloned().unzip();
        let lens = self.shape().into_iter().zip(widths);
        let shape: Vec<_> = lens.map(|(len, (before, after))| &(before + after) + len).collect();
        if shape == self.shape() {
            return self;
        }
        let widths = self.writer.sizes(&[before, after].concat());
        self.writer.node("Pad", &[self, widths, with]).shaped(shape)
    }

    /// Puts the axes of `index` in the place of one.
    pub fn take(self, axis: usize, index: Self) -> Self {
        let mut shape = self.shape();
        shape.splice(axis..=axis, index.shape());
        self.writer.node("Gather", &[self, index]).int("axis", axis).shaped(shape)
    }

    /// Reads along an axis at an index of the result's shape.
    pub fn gather(self, axis: usize, index: Self) -> Self {
        self.writer.node("GatherElements", &[self, index]).int("axis", axis).shaped(index.shape())
    }

    /// Adds it into zeros of this length along an axis, at an index that broadcasts to its shape.
    pub fn scatter_add(self, axis: usize, index: Self, len: Size) -> Self {
        let zeros = self.writer.zeros(self.dtype(), &self.shape_with(axis, len));
        let node = self.writer.node("ScatterElements", &[zeros, index.expand(&self.shape()), self]);
        node.int("axis", axis).text("reduction", "add").alike()
    }
}

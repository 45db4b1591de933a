//! Adding a primitive to a graph in its simplest form. No rule changes a result.

use luxel_core::DType;
use luxel_core::internal::{Binary, Primitive, Shape, Spec};

use crate::dataflow::{Arguments, Dataflow, Id, Opcode};

impl Dataflow {
    pub fn apply(&mut self, primitive: Primitive, arguments: &[Id], spec: Spec) -> Id {
        let is_empty_product =
            matches!(primitive, Primitive::MatMul { .. }) && self[arguments[0]].len() == 0;
        if spec.shape.contains(&0) || is_empty_product {
            return self.fill(0.0, spec);
        }
        if let Some(result) = self.in_f32(&primitive, arguments, &spec) {
            return result;
        }
        let simpler = if primitive.is_elementwise() {
            self.with_float_masks(&primitive, arguments, &spec)
                .or_else(|| self.elementwise(&primitive, arguments, &spec))
        } else if let Primitive::MatMul { transposed } = primitive {
            self.with_own_transpose(transposed, arguments, &spec)
        } else {
            self.rearranged(&primitive, arguments[0], &spec)
        };
        simpler.unwrap_or_else(|| {
            let mut arguments = Arguments::from_slice(arguments);
            if matches!(primitive, Primitive::Binary(Binary::Add | Binary::Mul)) {
                arguments.sort_unstable();
            }
            self.push(Opcode::Primitive(primitive), &arguments, spec)
        })
    }

    pub fn fill(&mut self, value: f64, spec: Spec) -> Id {
        self.push(Opcode::Fill(value.to_bits()), &[], spec)
    }

    pub fn reshape(&mut self, x: Id, shape: &[usize]) -> Id {
        self.apply(Primitive::Reshape(shape.into()), &[x], self.spec_with(x, shape))
    }

    pub fn broadcast(&mut self, x: Id, shape: &[usize]) -> Id {
        self.apply(Primitive::Broadcast(shape.into()), &[x], self.spec_with(x, shape))
    }

    pub fn permute(&mut self, x: Id, axes: &[usize]) -> Id {
        let shape: Shape = axes.iter().map(|&axis| self[x].shape()[axis]).collect();
        self.apply(Primitive::Permute(axes.into()), &[x], self.spec_with(x, &shape))
    }

    pub fn binary(&mut self, op: Binary, a: Id, b: Id) -> Id {
        self.apply(Primitive::Binary(op), &[a, b], self[a].spec.clone())
    }

    pub fn cast(&mut self, x: Id, dtype: DType) -> Id {
        self.apply(Primitive::Cast(dtype), &[x], Spec { dtype, ..self[x].spec.clone() })
    }

    /// The `bool` form of floats that are each 0 or 1.
    pub fn mask(&mut self, floats: Id) -> Id {
        self.push(Opcode::Mask, &[floats], Spec { dtype: DType::Bool, ..self[floats].spec.clone() })
    }

    /// The floats, each 0 or 1, that a mask was made from.
    fn float_mask(&self, mask: Id) -> Option<Id> {
        (self[mask].op == Opcode::Mask).then(|| self[mask].arguments[0])
    }

    /// Keeps masks as floats, so that they stay inside a formula.
    fn with_float_masks(
        &mut self,
        primitive: &Primitive,
        arguments: &[Id],
        spec: &Spec,
    ) -> Option<Id> {
        let (x, dtype) = (arguments[0], self[arguments[0]].spec.dtype);
        let floats: Arguments = match *primitive {
            Primitive::Compare(_) if dtype.is_float() && spec.dtype == DType::Bool => {
                arguments.into()
            }
            Primitive::Compare(_) | Primitive::Binary(_) | Primitive::Select
                if dtype == DType::Bool && spec.dtype == DType::Bool =>
            {
                let dtype =
                    arguments.iter().find_map(|&x| Some(self[self.float_mask(x)?].spec.dtype))?;
                arguments.iter().map(|&x| self.cast(x, dtype)).collect()
            }
            Primitive::Select if dtype == DType::Bool && spec.dtype.is_float() => {
                let mask = self.cast(x, spec.dtype);
                return Some(self.apply(
                    Primitive::Select,
                    &[mask, arguments[1], arguments[2]],
                    spec.clone(),
                ));
            }
            Primitive::Cast(to) if to.is_float() && dtype == DType::Bool => {
                return match self[x].op {
                    Opcode::Fill(bits) => Some(self.fill(f64::from_bits(bits), spec.clone())),
                    _ => self.float_mask(x).map(|floats| self.cast(floats, to)),
                };
            }
            _ => return None,
        };
        let result = self.apply(primitive.clone(), &floats, self[floats[0]].spec.clone());
        Some(self.push(Opcode::Mask, &[result], spec.clone()))
    }

    fn elementwise(&mut self, primitive: &Primitive, arguments: &[Id], spec: &Spec) -> Option<Id> {
        let is_one = |x: Id| self[x].op == Opcode::Fill(1_f64.to_bits());
        match (primitive, arguments) {
            (Primitive::Binary(Binary::Mul), &[one, x] | &[x, one]) if is_one(one) => {
                return Some(x);
            }
            // For floats, it would turn −0 into 0.
            (Primitive::Binary(Binary::Add), &[zero, x] | &[x, zero])
                if self[zero].op == Opcode::Fill(0) && !spec.dtype.is_float() =>
            {
                return Some(x);
            }
            (Primitive::Cast(_), &[x]) if self[x].spec.dtype == spec.dtype => return Some(x),
            _ => {}
        }
        // Work on the elements before they are repeated, and keep sums of products together.
        let mut views = arguments.iter().map(|&x| &self[x]).filter(|x| !x.is_fill());
        let first = views.next()?;
        let view = first.primitive().filter(|view| {
            first.is_broadcast()
                || matches!(
                    (view, primitive),
                    (Primitive::Permute(_), Primitive::Binary(Binary::Add))
                )
        })?;
        let (view, shape) = (view.clone(), Shape::from_slice(self[first.arguments[0]].shape()));
        if !views.all(|x| x.op == first.op && self[x.arguments[0]].shape() == &shape[..]) {
            return None;
        }
        let inner = |&x: &Id| match self[x].op {
            Opcode::Fill(bits) => self.fill(f64::from_bits(bits), self.spec_with(x, &shape)),
            _ => self[x].arguments[0],
        };
        let inner: Arguments = arguments.iter().map(inner).collect();
        let result = self.apply(primitive.clone(), &inner, Spec { shape, ..*spec });
        Some(self.apply(view, &[result], spec.clone()))
    }

    /// Gives a product of a matrix with its own transpose that matrix twice. No later pass can then store the two
    /// apart, so the kernel sees that the result is symmetric.
    fn with_own_transpose(
        &mut self,
        mut transposed: [bool; 2],
        arguments: &[Id],
        spec: &Spec,
    ) -> Option<Id> {
        let rank = spec.shape.len();
        let is_transpose_of_other = |&side: &usize| {
            let (node, swapped) =
                (&self[arguments[side]], (0..rank - 2).chain([rank - 1, rank - 2]));
            matches!(node.primitive(), Some(Primitive::Permute(axes)) if axes.iter().copied().eq(swapped))
                && node.arguments[0] == arguments[1 - side]
        };
        let side = (0..2).find(is_transpose_of_other)?;
        transposed[side] = !transposed[side];
        Some(self.apply(Primitive::MatMul { transposed }, &[arguments[1 - side]; 2], spec.clone()))
    }

    /// Reduces before repeating, if those are different axes.
    fn reduced_first(
        &mut self,
        reduce: &Primitive,
        axes: &[usize],
        x: Id,
        spec: &Spec,
    ) -> Option<Id> {
        let source = self[x].arguments[0];
        let mut shape = Shape::from_slice(self[source].shape());
        if shape.len() != spec.shape.len()
            || axes.iter().any(|&axis| shape[axis] != self[x].shape()[axis])
        {
            return None;
        }
        axes.iter().for_each(|&axis| shape[axis] = 1);
        let reduced = self.apply(reduce.clone(), &[source], Spec { shape, ..*spec });
        Some(self.broadcast(reduced, &spec.shape))
    }

    fn rearranged(&mut self, primitive: &Primitive, x: Id, spec: &Spec) -> Option<Id> {
        use Primitive::{Broadcast, Flip, Permute, Reduce, Reshape, Slice};
        let keeps_shape = self[x].shape() == &spec.shape[..];
        match primitive {
            Reshape(_) | Broadcast(_) | Slice(_) | Reduce { .. } if keeps_shape => return Some(x),
            Permute(axes) if axes.is_sorted() => return Some(x),
            Broadcast(shape) if shape.iter().product::<usize>() == self[x].len() => {
                return Some(self.reshape(x, shape));
            }
            Reduce { axes, .. } if self[x].is_broadcast() => {
                return self.reduced_first(primitive, axes, x, spec);
            }
            Reshape(_) | Broadcast(_) | Permute(_) | Slice(_) | Flip(_) => {}
            _ => return None,
        }
        let inner = self[x].arguments.first().copied();
        Some(match (&self[x].op, primitive) {
            (&Opcode::Fill(bits), _) => self.fill(f64::from_bits(bits), spec.clone()),
            (Opcode::Mask, _) => {
                let floats =
                    self.apply(primitive.clone(), &[inner?], self.spec_with(inner?, &spec.shape));
                self.push(Opcode::Mask, &[floats], spec.clone())
            }
            (Opcode::Primitive(Reshape(_)), Reshape(shape)) => self.reshape(inner?, shape),
            (Opcode::Primitive(Broadcast(_)), Broadcast(shape)) => self.broadcast(inner?, shape),
            (Opcode::Primitive(Permute(first)), Permute(second)) => {
                let axes: Shape = second.iter().map(|&axis| first[axis]).collect();
                self.permute(inner?, &axes)
            }
            _ => return None,
        })
    }
}

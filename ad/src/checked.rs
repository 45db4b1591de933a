//! An error that depends on values, in code that may be compiled or mapped.

use std::sync::Arc;

use luxel_core::extend::has_values;
use luxel_core::internal::{Call, Meaning, Op, TensorInternals};
use luxel_core::{DType, Error, Result, Tensor, Tree, ensure};

use crate::custom_op::{CustomOp, apply_shared};
use crate::rules::batch::repeated;

const NAME: &str = "a check";

/// The same tree, or an error unless `holds`, which is one `bool`.
///
/// Under `compile` the check waits for the values, and runs if the tree's floats or their derivatives are used.
/// `error` then gets the values of `details`. Under `vmap` they are those of the first member that fails, and
/// the message names that member.
///
/// ```
/// use luxel_ad::extend::checked;
/// use luxel_core::{Error, ErrorKind, Tensor};
///
/// let negative = |x: &Tensor| Ok(Error::new(ErrorKind::NotFinite, format!("{} is negative", x.item()?)));
/// let root = |x: &Tensor| checked(&x.sqrt(), &x.greater_equal(0.0), x, negative);
/// let error = luxel_ad::vmap(root, &Tensor::from([4.0, -2.0])).unwrap_err();
/// assert_eq!(error.to_string(), "member 1: -2 is negative");
/// ```
///
/// # Errors
///
/// What `error` gives, and a condition that is not one `bool`.
pub fn checked<Y: Tree, D: Tree + Send + Sync + 'static>(
    tree: &Y,
    holds: &Tensor,
    details: &D,
    error: impl Fn(&D) -> Result<Error> + Send + Sync + 'static,
) -> Result<Y> {
    let spec = holds.spec();
    ensure!(
        spec.dtype == DType::Bool && holds.len() == 1,
        Shape,
        "checked: the condition must be one bool, got {spec}"
    );
    let like = details.map_leaves(Tensor::zeros_like);
    let check = Check(Arc::new(move |leaves| error(&like.with_leaves(leaves))));
    let inputs = Vec::from_iter(
        [holds.reshape([])].iter().chain(&details.leaves()).map(Tensor::stop_gradient),
    );
    if has_values(&inputs) && !inputs.iter().any(Tensor::is_traced) {
        return check.evaluate(&inputs).and(Ok(tree.clone()));
    }
    let one = check.record(&inputs)?.remove(0);
    Ok(tree.map_leaves(|leaf| after(&one, leaf)))
}

/// Makes floats depend on a check's result. As a factor, it does so for their derivatives too.
pub fn after(check: &Tensor, x: &Tensor) -> Tensor {
    if x.dtype().is_float() { x * check.cast(x.dtype()) } else { x.clone() }
}

pub fn as_check(op: &Op) -> Option<&Arc<Call>> {
    if let Op::Call(call) = op {
        Some(call).filter(|call| call.meaning == Some(Meaning::Check))
    } else {
        None
    }
}

/// It takes the conditions and the details, after any axes of members, and gives the conditions.
#[derive(Clone)]
struct Check(Arc<dyn Fn(Vec<Tensor>) -> Result<Error> + Send + Sync>);

impl Check {
    fn record(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        apply_shared(Arc::new(self.clone()), inputs, Some(Meaning::Check))
    }
}

impl CustomOp for Check {
    fn name(&self) -> &'static str {
        NAME
    }

    fn output_like(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        Ok(vec![inputs[0].clone()])
    }

    fn evaluate(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let Some(mut rest) = inputs[0].to_vec::<bool>()?.iter().position(|holds| !holds) else {
            return Ok(vec![inputs[0].clone()]);
        };
        let mut member = Vec::new();
        for &len in inputs[0].shape().iter().rev() {
            member.insert(0, rest % len);
            rest /= len;
        }
        let own = |x: &Tensor| member.iter().fold(x.clone(), |x, &index| x.at(0, index));
        let error = (self.0)(inputs[1..].iter().map(own).collect())?;
        Err(match member[..] {
            [] => error,
            [index] => error.during(format_args!("member {index}")),
            _ => error.during(format_args!("member {member:?}")),
        })
    }

    fn batch(&self, inputs: &[Tensor], is_batched: &[bool]) -> Result<Option<Vec<Tensor>>> {
        let size = inputs
            .iter()
            .zip(is_batched)
            .find_map(|(x, &flag)| flag.then(|| x.shape()[0]))
            .unwrap_or(0);
        let batch = |(x, &flag): (&Tensor, &bool)| if flag { x.clone() } else { repeated(x, size) };
        self.record(&Vec::from_iter(inputs.iter().zip(is_batched).map(batch))).map(Some)
    }
}

/// Whether an operation's errors need no name in front.
pub fn speaks_for_itself(name: &str) -> bool {
    name == NAME
}

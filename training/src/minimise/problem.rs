//! A loss of a tree, seen as a function of one vector of `f64`.

use std::sync::Arc;

use luxel_core::internal::TensorInternals;
use luxel_core::{DType, Error, ErrorKind, Result, Tensor, Tree, TreePath};

use crate::finite::first_not_finite;
use crate::gradient::loss_and_gradient;
use crate::mean_over_chunks;
use crate::runner::Runner;

/// The loss, no state, and the gradient.
type Evaluation<P> = (Tensor, (), P);

/// The loss with its gradient.
#[derive(Clone)]
pub struct Problem<P, B> {
    runner: Runner<(P, (), B), Evaluation<P>>,
    pub is_eager: bool,
    pub chunk_size: Option<usize>,
}

/// Parameters, with the loss and the gradient there.
#[derive(Clone)]
pub struct Point<P> {
    pub ps: P,
    /// The fitted leaves of `ps`, so rounded to their types.
    pub x: Vec<f64>,
    pub loss: f64,
    pub loss_type: DType,
    pub gradient: Vec<f64>,
}

impl<P> Point<P> {
    pub fn is_finite(&self) -> bool {
        self.loss.is_finite() && self.x.iter().chain(&self.gradient).all(|x| x.is_finite())
    }
}

impl<P: Tree + 'static, B: Tree + 'static> Problem<P, B> {
    pub fn new(loss: impl Fn(&P, &B) -> Result<Tensor> + Send + Sync + 'static) -> Self {
        let stateless = move |ps: &P, (): &(), data: &B| Ok((loss(ps, data)?, ()));
        Self {
            runner: Runner::new(move |(ps, (), batch): &(P, (), B)| {
                loss_and_gradient(&stateless, &(ps.clone(), (), batch.clone(), None))
            }),
            is_eager: false,
            chunk_size: None,
        }
    }

    pub fn evaluate(&self, ps: P, data: &B) -> Result<Point<P>> {
        let on = |data: &B| self.runner.call(&(ps.clone(), (), data.clone()), self.is_eager);
        let (loss, (), gradient) =
            self.chunk_size.map_or_else(|| on(data), |size| mean_over_chunks(data, size, on))?;
        let (x, gradient) = (to_vector(&ps)?, to_vector(&gradient)?);
        Ok(Point { ps, x, loss: loss.item()?, loss_type: loss.dtype(), gradient })
    }
}

impl<P, B> Problem<P, B> {
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.runner.eager, &other.runner.eager)
            && (self.is_eager, self.chunk_size) == (other.is_eager, other.chunk_size)
    }
}

/// Says what is not finite at a point from which a search should start.
pub fn check_start<P: Tree>(point: &Point<P>) -> Result<()> {
    if point.is_finite() {
        return Ok(());
    }
    let in_leaves = |vector: &[f64]| {
        // A leaf that is not fitted may well be infinite, as a mask is.
        first_not_finite(
            with_vector(&point.ps.map_leaves(Tensor::zeros_like), vector)?.named_leaves(),
        )
    };
    let fault = match (in_leaves(&point.x)?, in_leaves(&point.gradient)?) {
        (Some(fault), _) => fault,
        (None, Some(fault)) if point.loss.is_finite() => format!("the gradient of {fault}"),
        _ => format!("the loss is {}", point.loss),
    };
    Err(Error::new(ErrorKind::NotFinite, format!("at the minimiser's starting point, {fault}")))
}

fn is_fitted(path: &TreePath, leaf: &Tensor) -> bool {
    leaf.dtype().is_float() && !path.is_frozen()
}

/// The leaves that are fitted, in order. A tree visits tied leaves once.
pub fn fitted_leaves(tree: &impl Tree) -> Vec<Tensor> {
    let mut leaves = Vec::new();
    tree.visit(&TreePath::ROOT, &mut |path, leaf| {
        leaves.extend(is_fitted(path, leaf).then(|| leaf.clone()));
    });
    leaves
}

fn to_vector(tree: &impl Tree) -> Result<Vec<f64>> {
    let mut vector = Vec::new();
    for leaf in fitted_leaves(tree) {
        vector.extend(leaf.cast(DType::F64).to_vec::<f64>()?);
    }
    Ok(vector)
}

/// The tree with its fitted leaves taken from a vector, each in its own type and on its own device.
pub fn with_vector<P: Tree>(like: &P, mut vector: &[f64]) -> Result<P> {
    like.try_map_leaves(|path, leaf| {
        if !is_fitted(path, leaf) {
            return Ok(leaf.clone());
        }
        let values;
        (values, vector) = vector.split_at(leaf.len());
        Tensor::from_vec(values.to_vec(), leaf.shape())?.cast(leaf.dtype()).moved(leaf.device())
    })
}

/// Whether two trees are known to hold the same data: by identity, or else by the bits on the host.
pub fn is_same_data<B: Tree>(a: &B, b: &B) -> bool {
    let is_same = |(a, b): (&Tensor, &Tensor)| match (a.array(), b.array()) {
        (Ok(a), Ok(b)) => std::ptr::eq(a, b) || a.has_same_bits(b),
        _ => false,
    };
    let (mine, theirs) = (a.leaves(), b.leaves());
    a.same_structure(b) && mine.len() == theirs.len() && mine.iter().zip(&theirs).all(is_same)
}

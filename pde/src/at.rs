//! Fields and their derivatives at a set of points.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use luxel_ad::{derivatives_up_to, laplacian};
use luxel_core::extend::ensure;
use luxel_core::{Error, ErrorKind, Result, Tensor, concat};
use luxel_device_utils::Transfer;

use crate::domain::check_points;
use crate::names::{Names, Quantity};

/// Up to this many axes, a Laplacian is a sum of partial derivatives, which other terms can share.
const MAX_SEPARATE_AXES: usize = 3;

type Function<'a> = dyn Fn(&Tensor) -> Result<Tensor> + 'a;

/// Coordinates, fields and their derivatives at a set of points, by name.
///
/// Each is a vector with a number for each point, so arithmetic on them cannot broadcast into a matrix. Under
/// `compile`, `Trainer` and `Minimiser`, all of them share one pass through the network.
///
/// | name | gives |
/// | --- | --- |
/// | `x`, `t` | A coordinate. |
/// | `u` | A field. |
/// | `u_x`, `u_xxt`, `u_x0_x3` | A partial derivative. Underscores between the axes are optional. |
/// | `normal_x` | A component of the outward normal, on a boundary. |
/// | `nu` | An [unknown coefficient](crate::Problem::unknown), as a scalar. |
///
/// ```
/// use luxel_core::Tensor;
/// use luxel_pde::At;
///
/// let u = |p: &Tensor| Ok(p.slice(1, ..1).pow(3.0) * p.slice(1, 1..));
/// let at = At::new(["x", "t"], ["u"], &Tensor::from([[2.0, 5.0]]), u)?;
/// let [u_xx, u_xt] = at.all(["u_xx", "u_xt"])?;
/// assert_eq!((u_xx.item()?, u_xt.item()?), (60.0, 12.0));
/// # Ok::<(), luxel_core::Error>(())
/// ```
pub struct At<'a> {
    shared: Rc<Shared<'a>>,
    points: Tensor,
    normals: Option<Tensor>,
    /// All the fields, by their orders along each axis.
    known: RefCell<BTreeMap<Vec<usize>, Tensor>>,
}

impl fmt::Debug for At<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Names { coordinates, fields, coefficients } = &self.shared.names;
        f.debug_struct("At")
            .field("coordinates", coordinates)
            .field("fields", fields)
            .field("coefficients", coefficients)
            .field("points", &self.points.shape())
            .finish_non_exhaustive()
    }
}

/// What is the same at any points.
struct Shared<'a> {
    names: Names,
    coefficients: Vec<Tensor>,
    fields: Box<Function<'a>>,
    /// The unit vector along each axis. Using the same ones lets equal work be merged.
    directions: Vec<Tensor>,
    /// The highest order that has been asked for along each axis, of each field that has been.
    orders: RefCell<Vec<Option<Vec<usize>>>>,
}

impl<'a> At<'a> {
    /// The fields that `function` gives, as `[count, fields]`, at the rows of `points`. A coordinate named `t` is time.
    ///
    /// # Errors
    ///
    /// If a name is repeated, or the points are not floats with a column for each coordinate.
    pub fn new<'n>(
        coordinates: impl IntoIterator<Item = &'n str>,
        fields: impl IntoIterator<Item = &'n str>,
        points: &Tensor,
        function: impl Fn(&Tensor) -> Result<Tensor> + 'a,
    ) -> Result<Self> {
        let coordinates = coordinates.into_iter().map(str::to_owned).collect();
        let names =
            Names::new(coordinates, fields.into_iter().map(str::to_owned).collect(), Vec::new())?;
        Self::with_coefficients(names, Vec::new(), points, function)
    }

    pub(crate) fn with_coefficients(
        names: Names,
        coefficients: Vec<Tensor>,
        points: &Tensor,
        function: impl Fn(&Tensor) -> Result<Tensor> + 'a,
    ) -> Result<Self> {
        let (axes, count) = (names.coordinates.len(), names.fields.len());
        check_points(points, axes)?;
        let fields = Box::new(move |x: &Tensor| {
            let (y, expected) = (function(x)?, [x.shape()[0], count]);
            ensure!(
                y.shape() == expected,
                Shape,
                "the fields must have shape {expected:?}, got {:?}",
                y.shape()
            );
            Ok(y)
        });
        let directions = Tensor::eye(axes, points.dtype()).to_device(&points.device())?.unstack(0);
        let orders = RefCell::new(vec![None; count]);
        let shared = Rc::new(Shared { names, coefficients, fields, directions, orders });
        Ok(Self { shared, points: points.clone(), normals: None, known: RefCell::default() })
    }

    /// The same fields at other points, for a term that is not local.
    ///
    /// # Errors
    ///
    /// Unless the points are floats, with a column for each coordinate.
    pub fn elsewhere(&self, points: &Tensor) -> Result<Self> {
        check_points(points, self.shared.directions.len())?;
        Ok(Self {
            shared: self.shared.clone(),
            points: points.clone(),
            normals: None,
            known: RefCell::default(),
        })
    }

    /// Gives the points their outward normals.
    ///
    /// # Errors
    ///
    /// Unless the normals have the shape of the points.
    pub fn with_normals(self, normals: &Tensor) -> Result<Self> {
        let (expected, found) = (self.points.shape(), normals.shape());
        ensure!(
            found == expected,
            Shape,
            "the normals must have shape {expected:?}, got {found:?}"
        );
        Ok(Self { normals: Some(normals.clone()), ..self })
    }

    /// The points, as rows.
    pub fn points(&self) -> &Tensor {
        &self.points
    }

    /// What has this name.
    ///
    /// # Errors
    ///
    /// If nothing has, and those of the function.
    pub fn get(&self, name: &str) -> Result<Tensor> {
        match self.shared.names.find(name)? {
            Quantity::Coordinate(axis) => Ok(self.points.at(1, axis)),
            Quantity::Normal(axis) => Ok(self.normals()?.at(1, axis)),
            Quantity::Coefficient(index) => Ok(self.shared.coefficients[index].clone()),
            Quantity::Partial(field, orders) => self.of_orders(field, &orders),
        }
    }

    /// [`get`](Self::get) for several names.
    ///
    /// # Errors
    ///
    /// Those of [`get`](Self::get).
    pub fn all<const N: usize>(&self, names: [&str; N]) -> Result<[Tensor; N]> {
        let found = names.iter().map(|name| self.get(name)).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|index| found[index].clone()))
    }

    /// The field of this index, differentiated once along each listed axis. So `partial(0, [1, 1])` is `u_yy`.
    ///
    /// # Errors
    ///
    /// An index that is out of range, and those of the function.
    pub fn partial(&self, field: usize, axes: impl AsRef<[usize]>) -> Result<Tensor> {
        let (axes, fields) = (axes.as_ref(), self.shared.names.fields.len());
        let mut orders = vec![0; self.shared.directions.len()];
        ensure!(
            field < fields && axes.iter().all(|&axis| axis < orders.len()),
            Index,
            "expected a field below {fields} and axes below {}, got field {field} and axes {axes:?}",
            orders.len()
        );
        axes.iter().for_each(|&axis| orders[axis] += 1);
        self.of_orders(field, &orders)
    }

    /// The Laplacian in space of a field, or of a derivative of one.
    ///
    /// # Errors
    ///
    /// Those of [`get`](Self::get).
    pub fn laplacian(&self, name: &str) -> Result<Tensor> {
        let (field, orders) = self.shared.names.partial(name)?;
        let axes: Vec<_> = self.shared.names.space_axes().collect();
        if axes.len() <= MAX_SEPARATE_AXES || axes.last() != Some(&(axes.len() - 1)) {
            return self.summed(|axis| self.of_orders(field, &raised(&orders, axis, 2)));
        }
        axes.iter().for_each(|&axis| self.note(field, &raised(&orders, axis, 2)));
        let [space, time] = self.points.split(1, [axes.len(), orders.len() - axes.len()]);
        laplacian(
            |space| self.elsewhere(&concat([space, &time], 1))?.of_orders(field, &orders),
            &space,
        )
    }

    /// The derivative of a field along the outward normal in space.
    ///
    /// # Errors
    ///
    /// If the points have no normals, and those of [`get`](Self::get).
    pub fn normal_derivative(&self, name: &str) -> Result<Tensor> {
        let ((field, orders), normals) = (self.shared.names.partial(name)?, self.normals()?);
        self.summed(|axis| {
            Ok(normals.at(1, axis) * self.of_orders(field, &raised(&orders, axis, 1))?)
        })
    }

    fn summed(&self, term: impl Fn(usize) -> Result<Tensor>) -> Result<Tensor> {
        let terms = self.shared.names.space_axes().map(term).reduce(|a, b| Ok(a? + b?));
        terms.unwrap_or_else(|| {
            Err(Error::new(ErrorKind::Config, "there is no coordinate of space"))
        })
    }

    fn normals(&self) -> Result<&Tensor> {
        let message = "these points have no normals: only penalties on a boundary do";
        self.normals.as_ref().ok_or_else(|| Error::new(ErrorKind::Config, message))
    }

    fn note(&self, field: usize, orders: &[usize]) {
        let mut all = self.shared.orders.borrow_mut();
        let highest = all[field].get_or_insert_with(|| orders.to_vec());
        highest.iter_mut().zip(orders).for_each(|(highest, &order)| *highest = order.max(*highest));
    }

    pub(crate) fn highest_orders(&self) -> Vec<Option<Vec<usize>>> {
        self.shared.orders.borrow().clone()
    }

    fn of_orders(&self, field: usize, orders: &[usize]) -> Result<Tensor> {
        self.note(field, orders);
        Ok(self.every_field(orders)?.at(1, field))
    }

    fn every_field(&self, orders: &[usize]) -> Result<Tensor> {
        if let Some(known) = self.known.borrow().get(orders) {
            return Ok(known.clone());
        }
        let mut lower = orders.to_vec();
        let Some(axis) = orders.iter().rposition(|&order| order > 0) else {
            let values = (self.shared.fields)(&self.points)?;
            return Ok(self.known.borrow_mut().entry(lower).or_insert(values).clone());
        };
        lower[axis] = 0;
        let inner = |x: &Tensor| self.elsewhere(x)?.every_field(&lower);
        let tower =
            derivatives_up_to(orders[axis], inner, &self.points, &self.shared.directions[axis])?;
        let mut known = self.known.borrow_mut();
        for (order, values) in tower.into_iter().enumerate() {
            known.entry(raised(&lower, axis, order)).or_insert(values);
        }
        Ok(known[orders].clone())
    }
}

fn raised(orders: &[usize], axis: usize, by: usize) -> Vec<usize> {
    let mut orders = orders.to_vec();
    orders[axis] += by;
    orders
}

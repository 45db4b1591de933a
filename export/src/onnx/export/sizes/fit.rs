//! Formulas for the numbers that depend on the dynamic axes.

use luxel_core::DType;
use luxel_core::internal::FloatType;

use super::{Probes, Size};

/// How a number in a tensor follows the variables.
pub enum Formula {
    Fixed(f64),
    Whole(Size, Polynomial),
    Power(PowerLaw),
}

/// A sum of terms, each a whole coefficient and the variables that it multiplies.
pub struct Polynomial(pub Vec<(i64, Vec<usize>)>);

/// A coefficient times a product of factors `(variable + offset)^exponent`, such as the 1/n in a mean's gradient.
pub struct PowerLaw {
    pub coefficient: f64,
    /// The offset and the exponent for each variable.
    pub factors: Vec<(f64, f64)>,
}

impl Formula {
    /// From the number's value at each probe.
    pub fn fit(values: &[f64], dtype: DType, probes: &Probes) -> Option<Self> {
        if values.iter().all(|x| x.to_bits() == values[0].to_bits()) {
            return Some(Self::Fixed(values[0]));
        }
        let whole = |size: Size| Some(Self::Whole(size.clone(), Polynomial::fit(&size, probes)?));
        let power =
            || PowerLaw::fit(values, FloatType::of(dtype)?.epsilon(), probes).map(Self::Power);
        Size::of_floats(values.iter().copied()).and_then(whole).or_else(power)
    }

    pub fn at(&self, point: &[i64]) -> f64 {
        match self {
            Self::Fixed(value) => *value,
            Self::Whole(_, polynomial) => polynomial.at(point) as f64,
            Self::Power(law) => law.at(point),
        }
    }
}

impl Polynomial {
    /// Interpolates on the grid of probes, and checks the result on all of them.
    pub fn fit(size: &Size, probes: &Probes) -> Option<Self> {
        let count = probes.grid.iter().map(Vec::len).product();
        let mut coefficients: Vec<_> = (0..count).map(|probe| i128::from(size.at(probe))).collect();
        let mut variables = vec![Vec::new(); count];
        let mut stride = 1;
        for (variable, nodes) in probes.grid.iter().enumerate() {
            for index in 0..count {
                let degree = index / stride % nodes.len();
                variables[index].extend([variable].repeat(degree));
                if degree == 0 {
                    interpolate(&mut coefficients[index..], stride, nodes);
                }
            }
            stride *= nodes.len();
        }
        let terms = coefficients.into_iter().zip(variables).filter(|(factor, _)| *factor != 0);
        let terms =
            terms.rev().map(|(factor, variables)| Some((factor.try_into().ok()?, variables)));
        let fitted = Self(terms.collect::<Option<_>>()?);
        let mut points = probes.points.iter().enumerate();
        points.all(|(probe, point)| fitted.at(point) == size.at(probe)).then_some(fitted)
    }

    pub fn at(&self, point: &[i64]) -> i64 {
        let term = |(factor, variables): &(i64, Vec<usize>)| {
            variables.iter().fold(*factor, |term, &variable| term.saturating_mul(point[variable]))
        };
        self.0.iter().map(term).fold(0, i64::saturating_add)
    }

    /// Such as `2*batch + 1`.
    pub fn spelled(&self, names: &[String]) -> String {
        let term = |(factor, variables): &(i64, Vec<usize>)| {
            let factor = (*factor != 1 || variables.is_empty()).then(|| factor.to_string());
            let names = variables.iter().map(|&variable| names[variable].clone());
            Vec::from_iter(factor.into_iter().chain(names)).join("*")
        };
        Vec::from_iter(self.0.iter().map(term)).join(" + ").replace("+ -", "- ")
    }
}

/// Turns the values at these nodes into the coefficients of the powers, by Newton's divided differences. Those
/// are whole numbers if the coefficients are.
fn interpolate(line: &mut [i128], stride: usize, nodes: &[i64]) {
    for order in 1..nodes.len() {
        for i in (order..nodes.len()).rev() {
            let difference = line[i * stride] - line[(i - 1) * stride];
            line[i * stride] = difference / i128::from(nodes[i] - nodes[i - order]);
        }
    }
    for (first, &node) in nodes.iter().enumerate().rev() {
        for i in first..nodes.len() - 1 {
            line[i * stride] -= i128::from(node) * line[(i + 1) * stride];
        }
    }
}

impl PowerLaw {
    const OFFSETS: [f64; 3] = [0.0, -1.0, 1.0];
    const EXPONENTS: [f64; 7] = [0.0, -1.0, 1.0, -2.0, 2.0, -0.5, 0.5];

    /// The values have been rounded a few times, each time by at most this `epsilon`.
    fn fit(values: &[f64], epsilon: f64, probes: &Probes) -> Option<Self> {
        let is_close = |a: f64, b: f64| (a / b - 1.0).abs() <= 4.0 * epsilon;
        let (mut factors, mut stride) = (Vec::new(), 1);
        for nodes in &probes.grid {
            let mut candidates = Self::EXPONENTS
                .into_iter()
                .flat_map(|exponent| Self::OFFSETS.map(|offset| (offset, exponent)));
            factors.push(candidates.find(|&(offset, exponent)| {
                let ratio = (nodes[1] as f64 + offset) / (nodes[0] as f64 + offset);
                is_close(values[0] * ratio.powf(exponent), values[stride])
            })?);
            stride *= nodes.len();
        }
        let mut law = Self { coefficient: 1.0, factors };
        law.coefficient = values[0] / law.at(&probes.points[0]);
        let mut pairs = probes.points.iter().zip(values);
        pairs.all(|(point, &value)| is_close(law.at(point), value)).then_some(law)
    }

    fn at(&self, point: &[i64]) -> f64 {
        let factors = self.factors.iter().zip(point);
        let factors = factors.map(|(&(offset, exponent), &n)| (n as f64 + offset).powf(exponent));
        self.coefficient * factors.product::<f64>()
    }
}

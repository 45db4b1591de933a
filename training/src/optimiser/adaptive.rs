//! Rules that divide by the size of past gradients.

use luxel_core::Tensor;

use super::options::{NamedState, rate_and_check, rule_with_options, smooth, zeros};
use super::{UpdateRule, UpdateStep};

rule_with_options! {
    /// RMSProp (Tieleman and Hinton, 2012): v ← decay · v + (1 − decay)g², and
    /// p ← p − rate · g / (√v + ε).
    ///
    /// With momentum, the quotient goes through b ← momentum · b + quotient.
    RmsProp {
        decay: f64 = 0.99 => Decay,
        epsilon: f64 = 1e-8 => NotNegative,
        momentum: f64 = 0.0 => Decay,
    } flag centred
}

impl RmsProp {
    /// Takes the square of the running mean of g out of v.
    #[must_use]
    #[doc(alias = "centered")]
    pub fn centred(self) -> Self {
        Self { centred: true, ..self }
    }
}

impl UpdateRule for RmsProp {
    rate_and_check!();

    fn state(&self, p: &Tensor) -> NamedState {
        let optional = [self.centred.then_some("m"), (self.momentum > 0.0).then_some("b")];
        zeros(p, &["v"].into_iter().chain(optional.into_iter().flatten()).collect::<Vec<_>>())
    }

    fn apply(&self, g: &Tensor, _: &Tensor, state: &mut [Tensor], step: &UpdateStep) -> Tensor {
        smooth(&mut state[0], self.decay, &g.square());
        let mut variance = state[0].clone();
        if self.centred {
            smooth(&mut state[1], self.decay, g);
            // Rounding makes it negative once a gradient has been constant for long.
            variance = (variance - state[1].square()).at_least(0.0);
        }
        let mut quotient = g / (variance.sqrt() + self.epsilon);
        if let Some(b) = state.last_mut().filter(|_| self.momentum > 0.0) {
            *b = self.momentum * &*b + quotient;
            quotient = b.clone();
        }
        step.rate() * quotient
    }
}

rule_with_options! {
    /// AdaGrad (Duchi et al., 2011): s ← s + g², and p ← p − rate · g / (√s + ε).
    AdaGrad { epsilon: f64 = 1e-10 => NotNegative, initial_sum: f64 = 0.0 => NotNegative }
}

impl UpdateRule for AdaGrad {
    rate_and_check!();

    fn state(&self, p: &Tensor) -> NamedState {
        vec![("s", p.full_like(self.initial_sum))]
    }

    fn apply(&self, g: &Tensor, _: &Tensor, s: &mut [Tensor], step: &UpdateStep) -> Tensor {
        s[0] += g.square();
        step.rate() * g / (s[0].sqrt() + self.epsilon)
    }
}

rule_with_options! {
    /// AdaDelta (Zeiler, 2012): p ← p − rate · u with u = g √(d + ε) / √(v + ε), where v and d are
    /// running means of g² and of the earlier u². The usual rate is 1.
    AdaDelta { decay: f64 = 0.9 => Decay, epsilon: f64 = 1e-6 => Positive }
}

impl UpdateRule for AdaDelta {
    rate_and_check!();

    fn state(&self, p: &Tensor) -> NamedState {
        zeros(p, &["v", "d"])
    }

    fn apply(&self, g: &Tensor, _: &Tensor, state: &mut [Tensor], step: &UpdateStep) -> Tensor {
        smooth(&mut state[0], self.decay, &g.square());
        let u = (&state[1] + self.epsilon).sqrt() / (&state[0] + self.epsilon).sqrt() * g;
        smooth(&mut state[1], self.decay, &u.square());
        step.rate() * u
    }
}

//! The derivatives of the losses in which each row has one score and stands alone.

use super::exp::exp;
use crate::kernel::vectorised;
use crate::{Objective, Params};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Pointwise {
    Squared,
    /// With the quantile and a factor: absolute error is twice the pinball loss of the median.
    Pinball(f32, f32),
    Huber(f32),
    /// With the power: 1 is Poisson and 2 is gamma.
    Tweedie(f32),
    Logistic,
}

impl Pointwise {
    pub fn of(objective: Objective, params: &Params) -> Self {
        match objective {
            Objective::Absolute => Self::Pinball(0.5, 2.0),
            Objective::Quantile => Self::Pinball(params.quantile as f32, 1.0),
            Objective::Huber => Self::Huber(params.huber_delta.unwrap_or(1.0) as f32),
            Objective::Poisson => Self::Tweedie(1.0),
            Objective::Gamma => Self::Tweedie(2.0),
            Objective::Tweedie => Self::Tweedie(params.tweedie_power as f32),
            Objective::Binary => Self::Logistic,
            _ => Self::Squared,
        }
    }

    /// Turns `labels` into gradients and `scores` into hessians, in place.
    pub fn derive(self, labels: &mut [f32], scores: &mut [f32]) {
        match self {
            Self::Squared => each(labels, scores, |label, score| (score - label, 1.0)),
            Self::Pinball(quantile, factor) => each(labels, scores, |label, score| {
                let slope = if score > label { 1.0 - quantile } else { -quantile };
                (if score == label { 0.0 } else { slope * factor }, 1.0)
            }),
            // The true hessian is 0 in the tails. This is that of the parabola which bounds the loss.
            Self::Huber(delta) => each(labels, scores, |label, score| {
                let error = score - label;
                let curvature = if error.abs() > delta { delta / error.abs() } else { 1.0 };
                (error * curvature, curvature)
            }),
            Self::Tweedie(power) => each(labels, scores, |label, score| {
                let (observed, expected) =
                    (label * exp((1.0 - power) * score), exp((2.0 - power) * score));
                (expected - observed, (power - 1.0) * observed + (2.0 - power) * expected)
            }),
            // Through the chance of the wrong class, which keeps its digits when it is tiny.
            Self::Logistic => each(labels, scores, |label, score| {
                let sign = 2.0 * label - 1.0;
                let odds = exp(sign * score);
                let wrong = 1.0 / (1.0 + odds);
                (-sign * wrong, wrong * (odds * wrong))
            }),
        }
    }
}

#[inline(always)]
fn each(labels: &mut [f32], scores: &mut [f32], derive: impl Fn(f32, f32) -> (f32, f32)) {
    vectorised(
        #[inline(always)]
        || {
            for (label, score) in labels.iter_mut().zip(scores) {
                (*label, *score) = derive(*label, *score);
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    fn loss(kind: Pointwise, label: f64, score: f64) -> f64 {
        let error = label - score;
        match kind {
            Pointwise::Squared => error * error / 2.0,
            Pointwise::Pinball(q, factor) => {
                factor as f64 * (q as f64 * error).max((q as f64 - 1.0) * error)
            }
            Pointwise::Huber(delta) if error.abs() > delta as f64 => {
                delta as f64 * (error.abs() - delta as f64 / 2.0)
            }
            Pointwise::Huber(_) => error * error / 2.0,
            Pointwise::Tweedie(1.0) => score.exp() - label * score,
            Pointwise::Tweedie(2.0) => label * (-score).exp() + score,
            Pointwise::Tweedie(power) => {
                let (a, b) = (1.0 - power as f64, 2.0 - power as f64);
                (b * score).exp() / b - label * (a * score).exp() / a
            }
            Pointwise::Logistic => score.exp().ln_1p() - label * score,
        }
    }

    #[test]
    fn derivatives_match_finite_differences() {
        use Pointwise::*;
        let step = 1e-4;
        for kind in [
            Squared,
            Pinball(0.5, 2.0),
            Pinball(0.9, 1.0),
            Huber(0.7),
            Tweedie(1.0),
            Tweedie(1.3),
            Tweedie(2.0),
            Logistic,
        ] {
            for (label, score) in [(0.0, -2.5), (0.0, 0.25), (1.0, -1.5), (1.0, 0.75), (1.0, 3.0)] {
                let [below, at, above] =
                    [-step, 0.0, step].map(|shift| loss(kind, label, score + shift));
                let (mut gradient, mut hessian) = ([label as f32], [score as f32]);
                kind.derive(&mut gradient, &mut hessian);
                assert!(
                    (gradient[0] as f64 - (above - below) / (2.0 * step)).abs() < 1e-4,
                    "{kind:?}"
                );
                let curvature = (above - 2.0 * at + below) / (step * step);
                match kind {
                    Pinball(..) | Huber(_) => {
                        assert!(hessian[0] as f64 > curvature - 1e-4 && hessian[0] > 0.0)
                    }
                    _ => assert!((hessian[0] as f64 - curvature).abs() < 1e-4, "{kind:?}"),
                }
            }
        }
    }
}

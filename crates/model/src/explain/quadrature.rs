//! Gauss-Legendre quadrature on the interval from 0 to 1.

use std::f64::consts::PI;

/// A place at which to evaluate the integrand, and its weight.
#[derive(Debug, Clone, Copy)]
pub struct Point {
    pub at: f64,
    pub weight: f64,
}

/// The `count` points that integrate every polynomial of degree below `2 * count` exactly.
pub fn points(count: usize) -> Vec<Point> {
    let point = |index: usize| {
        let mut root = libm::cos(PI * (index as f64 + 0.75) / (count as f64 + 0.5));
        // Newton's method doubles the correct digits each time, and the guess starts with two.
        for _ in 0..6 {
            let (value, slope) = legendre(count, root);
            root -= value / slope;
        }
        let (_, slope) = legendre(count, root);
        Point { at: (1.0 - root) / 2.0, weight: 1.0 / ((1.0 - root * root) * slope * slope) }
    };
    (0..count).map(point).collect()
}

/// The Legendre polynomial of a degree, and its derivative.
fn legendre(degree: usize, x: f64) -> (f64, f64) {
    let (mut previous, mut value) = (0.0, 1.0);
    for n in (1..=degree).map(|n| n as f64) {
        (previous, value) = (value, ((2.0 * n - 1.0) * x * value - (n - 1.0) * previous) / n);
    }
    (value, degree as f64 * (x * value - previous) / (x * x - 1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integrates_polynomials_up_to_its_degree() {
        for count in [1, 2, 3, 4, 9, 50, 400] {
            let points = points(count);
            for power in [0, count as i32, 2 * count as i32 - 1] {
                let sum: f64 = points.iter().map(|point| point.weight * point.at.powi(power)).sum();
                assert!((sum * f64::from(power + 1) - 1.0).abs() < 1e-11, "{count} {power}");
            }
        }
    }
}

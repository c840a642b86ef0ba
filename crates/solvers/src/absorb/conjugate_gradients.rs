//! Conjugate gradients for a matrix that may be singular, and whose diagonal is at most 1.

use crate::numeric::records::add_multiple;

/// They stop when the squares of the scaled residual have fallen to this. The
/// right-hand sides come from columns whose squares are 1.
const CONVERGED: f64 = 1e-26;
/// A direction with less curvature than this lies in the null space, and only rounding led there.
pub(super) const FLAT: f64 = 1e-14;

/// Replaces the right-hand side `x` by the solution, and returns whether it has converged.
pub(super) fn conjugate_gradients(
    multiply: impl Fn(&[f64], &mut [f64]),
    inverse_diagonal: &[f64],
    most_steps: usize,
    x: &mut [f64],
) -> bool {
    let dot = |a: &[f64], b: &[f64]| ksgd_kernels::blas::dot(ksgd_kernels::Level::detect(), a, b);
    let mut residual = x.to_vec();
    x.fill(0.0);
    let ([mut direction, mut product], mut last) = ([(); 2].map(|()| x.to_vec()), f64::INFINITY);
    for _ in 0..most_steps {
        product
            .iter_mut()
            .zip(&residual)
            .zip(inverse_diagonal)
            .for_each(|((out, r), scale)| *out = r * scale);
        let squares = dot(&residual, &product);
        if squares <= CONVERGED || squares.is_nan() {
            return !squares.is_nan();
        }
        direction.iter_mut().zip(&product).for_each(|(d, z)| *d = z + squares / last * *d);
        multiply(&direction, &mut product);
        let curvature = dot(&direction, &product);
        if curvature <= FLAT * dot(&direction, &direction) {
            return true;
        }
        add_multiple(squares / curvature, &direction, x);
        add_multiple(-squares / curvature, &product, &mut residual);
        last = squares;
    }
    false
}

//! The two-loop product of the paper's equation (3).
//!
//! With `v_j = C u_j` for each row `u_j` of the window, it applies the Sherman-Morrison factors in
//! turn: `v_j −= v_i (u_i'v_j) / (γ + u_i'v_i)` for every `i < j`. Its time goes into moving the
//! vectors, so each pass here applies two factors to them and takes the dot products for the next two.

use super::Window;
use super::gram::has_many_registers;
use super::system::most_growth;
use crate::level::run_apart;
use crate::{Real, Simd, Vector, dispatch};

/// The numbers that go with one vector `v_j`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sums {
    /// `u_j'C u_j`.
    size: f64,
    /// The vector's products with the rows of the next two factors.
    dots: [f64; 2],
}

dispatch! {
    /// Returns `s = γ + x'v` and leaves `v` in the last row of `vectors`; the step is `η r v / s`.
    /// Returns `None` if a denominator has lost too many digits to cancellation, or is not finite.
    ///
    /// `covariance` is `C`, of a padded length, and `noise` is `γ` for each row of the window. `vectors`
    /// is scratch for that many rows of that length, and `sums` for that many entries.
    ///
    /// # Panics
    /// If a slice is shorter than that.
    pub fn direction<'a, T>(
        simd,
        window: Window<'a, T>,
        covariance: &'a [T],
        noise: &'a [f64],
        vectors: &'a mut [T],
        sums: &'a mut [Sums],
    ) -> Option<f64> {
        let (rows, length) = (window.rows(), covariance.len());
        let (last, sums) = (rows - 1, &mut sums[..rows]);
        let row = |index: usize| window.row(index.min(last), 0..length);
        let mut pass = Pass { sources: [covariance; 2], rows: [row(0), row(1)] };
        pass.over::<S, true>(simd, &mut vectors[..rows * length], sums, row, |_| [0.0; 2]);
        let denominator = |index: usize, dot: f64, size: f64| {
            let denominator = noise[index] + dot;
            (denominator * most_growth::<T>() > noise[index] + size).then_some(denominator)
        };

        let (mut i, mut rest) = (0, &mut vectors[..rows * length]);
        while i < last {
            let (first, second) = (sums[i], sums[i + 1]);
            let over_first = 1.0 / denominator(i, first.dots[0], first.size)?;
            // The second vector has yet to lose this multiple of the first.
            let overlap = second.dots[0] * over_first;
            let count = if i + 1 == last { 1 } else { 2 };
            let over_second = match count {
                1 => 0.0,
                _ => 1.0 / denominator(i + 1, second.dots[1] - overlap * first.dots[1], second.size)?,
            };
            let shares = |dots: [f64; 2]| {
                let of_first = dots[0] * over_first;
                let of_second = (dots[1] - of_first * first.dots[1]) * over_second;
                [of_first - of_second * overlap, of_second]
            };
            let done = &*rest.split_off_mut(..count * length).expect("a vector for each row");
            i += count;
            pass = Pass { sources: [&done[..length], &done[done.len() - length..]], rows: [row(i), row(i + 1)] };
            pass.over::<S, false>(simd, rest, &mut sums[i..], row, shares);
        }
        // x'v against x'C x tells how much of v has cancelled.
        let Sums { size, dots: [dot, _] } = sums[last];
        denominator(last, dot, size).filter(|_| dot * most_growth::<T>() >= size)
    }
}

struct Pass<'a, T> {
    /// The vectors of the two factors to apply; or at the start, `C`.
    sources: [&'a [T]; 2],
    /// The rows of the next two factors.
    rows: [&'a [T]; 2],
}

impl<'a, T: Real> Pass<'a, T> {
    /// At the `START` it writes each vector as `C` times its `row`. Later it subtracts from each the
    /// multiples of the sources that `shares` gives for its dots.
    #[inline(always)]
    fn over<S: Simd, const START: bool>(
        &self,
        simd: S,
        mut vectors: &mut [T],
        sums: &mut [Sums],
        row: impl Fn(usize) -> &'a [T],
        shares: impl Fn([f64; 2]) -> [f64; 2],
    ) {
        let mut first = 0;
        macro_rules! groups_of {
            ($count:literal) => {
                while let Some(sums) = sums[first..].first_chunk_mut::<$count>() {
                    let rows = core::array::from_fn(|k| row(first + k));
                    let shares = sums.map(|sums| shares(sums.dots).map(T::from_f64));
                    let vectors = vectors
                        .split_off_mut(..$count * self.rows[0].len())
                        .expect("a vector for each sum");
                    run_apart(
                        simd,
                        #[inline(always)]
                        move || self.group::<S, $count, START>(simd, vectors, sums, rows, shares),
                    );
                    first += $count;
                }
            };
        }
        if const { has_many_registers::<S>() } {
            groups_of!(4);
        } else {
            groups_of!(3);
        }
        groups_of!(2);
        groups_of!(1);
    }

    #[inline(always)]
    fn group<S: Simd, const COUNT: usize, const START: bool>(
        &self,
        simd: S,
        vectors: &mut [T],
        sums: &mut [Sums; COUNT],
        mut own_rows: [&[T]; COUNT],
        shares: [[T; 2]; COUNT],
    ) {
        let (length, zero) = (self.rows[0].len(), Vector::zero(simd));
        let mut shared = [self.sources[0], self.sources[1], self.rows[0], self.rows[1]];
        for i in 0..4 {
            shared[i] = &shared[i][..length];
        }
        let (mut all, mut vectors) = (vectors, [(); COUNT].map(|()| <&mut [T]>::default()));
        for k in 0..COUNT {
            own_rows[k] = &own_rows[k][..length];
            (vectors[k], all) = all.split_at_mut(length);
        }
        let (mut dots, mut sizes) = ([[zero; 2]; COUNT], [zero; COUNT]);
        for register in 0..length / Vector::<T, S>::LANES {
            let mut loaded = [zero; 4];
            for i in 0..4 {
                loaded[i] = Vector::load(simd, shared[i], register);
            }
            for k in 0..COUNT {
                let mut v;
                if START {
                    let own = Vector::load(simd, own_rows[k], register);
                    v = loaded[0] * own;
                    sizes[k] = v.mul_add(own, sizes[k]);
                } else {
                    v = Vector::load(simd, vectors[k], register);
                    for i in 0..2 {
                        v = zero.constant(shares[k][i]).neg_mul_add(loaded[i], v);
                    }
                }
                v.store(vectors[k], register);
                for i in 0..2 {
                    dots[k][i] = v.mul_add(loaded[2 + i], dots[k][i]);
                }
            }
        }
        for k in 0..COUNT {
            sums[k].dots = [dots[k][0].sum().to_f64(), dots[k][1].sum().to_f64()];
            if START {
                sums[k].size = sizes[k].sum().to_f64();
            }
        }
    }
}

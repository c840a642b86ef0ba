//! The kernels against plain loops, at every level, length and alignment.

mod exponential;
mod filter;
mod lanes;
mod sketch;

use ksgd_kernels::reduced::fused::{self, NewRow, Pending, State};
use ksgd_kernels::reduced::{Stored, Window, system, two_loop};
use ksgd_kernels::{Level, Real, blas, centre, dispatch, padded};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// Past two unrolled blocks of the widest register.
const LONGEST: usize = 2 * 4 * 16 + 17;

/// `count` numbers from `range`, after `count % 3` spare ones so that their alignment varies.
struct Numbers<T>(Vec<T>, usize);

impl<T: Real> Numbers<T> {
    fn new(count: usize, range: std::ops::Range<f64>, seed: u64) -> Self {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let spare = (count + seed as usize) % 3;
        Self(
            (0..spare + count).map(|_| T::from_f64(random.random_range(range.clone()))).collect(),
            spare,
        )
    }

    /// `rows` rows of `columns` numbers, each padded with zeros.
    fn padded(rows: usize, columns: usize, range: std::ops::Range<f64>, seed: u64) -> Self {
        let stride = padded::<T>(columns.max(1));
        let mut numbers = Self::new(rows * stride, range, seed);
        numbers.chunks_mut(stride).for_each(|row| row[columns..].fill(T::ZERO));
        numbers
    }

    fn wide(&self) -> Vec<f64> {
        self.iter().map(|value| value.to_f64()).collect()
    }
}

impl<T> std::ops::Deref for Numbers<T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        &self.0[self.1..]
    }
}

impl<T> std::ops::DerefMut for Numbers<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0[self.1..]
    }
}

/// A sum of `n` products is within `(n + 8) ε Σ|terms|`; the 8 covers the roundings inside a term.
#[track_caller]
fn assert_sum<T: Real>(found: f64, terms: impl Iterator<Item = f64>) {
    let terms: Vec<f64> = terms.collect();
    let (sum, size): (f64, f64) = (terms.iter().sum(), terms.iter().map(|term| term.abs()).sum());
    let bound = (terms.len() + 8) as f64 * T::EPSILON * size;
    assert!(
        (found - sum).abs() <= bound,
        "{found} is not {sum} for {} terms in {}",
        terms.len(),
        T::NAME
    );
}

dispatch! {
    fn dot_with_f32<'a, T>(simd, x: &'a [f32], means: (&'a [T], &'a [T]), slopes: &'a [T]) -> T {
        centre::CentredDot::new(simd, Some(means), slopes).of_f32(x)
    }
}

fn check_vector_operations<T: Real>(level: Level, n: usize) {
    let [x, mut y, origin, offset] = [1, 2, 3, 4].map(|seed| Numbers::<T>::new(n, -1.0..1.0, seed));
    let (a, b) = (x.wide(), y.wide());
    let d: Vec<f64> = (0..n).map(|i| ((x[i] - origin[i]) - offset[i]).to_f64()).collect();
    assert_sum::<T>(blas::dot(level, &x, &y).to_f64(), (0..n).map(|i| a[i] * b[i]));
    assert_sum::<T>(
        centre::centred_dot(level, &x, &origin, &offset, &y).to_f64(),
        (0..n).map(|i| d[i] * b[i]),
    );

    let narrow = Numbers::<f32>::new(n, -1.0..1.0, 5);
    let widened: Vec<T> = narrow.wide().into_iter().map(T::from_f64).collect();
    assert_eq!(
        dot_with_f32(level, &narrow, (&origin, &offset), &y),
        centre::centred_dot(level, &widened, &origin, &offset, &y)
    );

    blas::axpy(level, T::from_f64(0.25), &x, &mut y);
    blas::scale(level, T::from_f64(2.0), &mut y);
    (0..n).for_each(|i| assert_sum::<T>(y[i].to_f64(), [0.5 * a[i], 2.0 * b[i]].into_iter()));

    let squares = centre::deviations(level, &x, &origin, &offset, T::from_f64(0.5), &mut y);
    assert_eq!(y.wide(), d.iter().map(|d| 0.5 * d).collect::<Vec<_>>());
    assert_sum::<T>(squares.to_f64(), d.iter().map(|d| 0.25 * d * d));
}

#[test]
fn vector_operations_match_plain_loops() {
    for level in Level::all() {
        for n in 0..=LONGEST {
            check_vector_operations::<f32>(level, n);
            check_vector_operations::<f64>(level, n);
        }
    }
}

dispatch! {
    fn take_step<'a, T>(simd, window: Window<'a, T>, covariance: &'a [T], step: &'a [T], slopes: &'a mut [T]) {
        fused::take_step(simd, window, covariance, step, slopes);
    }
}

/// One sweep against its scalar meaning, then both kernels' steps against `(γ/C + U'U) step = x`.
fn check_reduced_step<T: Real>(level: Level, p: usize, m: usize) {
    // At γ = 1 the sweep has loops of its own.
    let (rows, stride, gamma) = (m + 1, padded::<T>(p.max(1)), [1.0, 2.0][(p / 2 + m) % 2]);
    let (slot, seed) = ((p + 1) % rows, (100 * p + m) as u64);
    let mut ring = Numbers::<T>::padded(rows, p, -1.0..1.0, seed);
    let mut slopes = Numbers::<T>::padded(1, p, -1.0..1.0, seed + 1);
    let mut covariance = Numbers::<T>::padded(1, p, 0.1..1.0, seed + 2);
    let (x, step) =
        (Numbers::<T>::new(p, -1.0..1.0, seed + 3), Numbers::<T>::new(rows, -1.0..1.0, seed + 4));
    let (old_ring, old_slopes, old_covariance) = (ring.wide(), slopes.wide(), covariance.wide());
    let (mut gram, mut carried) =
        (vec![f64::NAN; system::length(rows)], vec![T::ONE; fused::carried_length::<T>(rows)]);
    let mut stepped = slopes.to_vec();
    let (noise, mut w) = (vec![gamma; rows], vec![0.0; rows]);
    let (mut vectors, mut sums, mut direction) =
        (vec![T::ONE; rows * stride], vec![two_loop::Sums::default(); rows], vec![T::ZERO; stride]);
    let (mut products, mut shares) = (gram.clone(), step.to_vec());

    let (mut dot, mut denominator) = (0.0, None);
    let allocations = allocation_counter::measure(|| {
        take_step(
            level,
            Window::new(&ring, rows, stride, (slot + m) % rows),
            &covariance,
            &step,
            &mut stepped,
        );
        let (stored, slot_row) = Stored::split(&mut ring, stride, slot);
        let mut state = State {
            slopes: &mut slopes,
            covariance: &mut covariance,
            slot: slot_row,
            stored,
            means: None,
            spread: None,
        };
        let pending = Pending {
            step: &step,
            gain: T::ZERO,
            count: T::ONE,
            fold: T::from_f64(1.0 / gamma),
            forgetting: T::ONE,
        };
        let backwards = p % 2 == 1;
        let row = NewRow { x: &x, scale: T::ONE, prior_per_square: T::ZERO, ahead: 0, backwards };
        dot = fused::sweep(level, &mut state, &pending, &row, &mut gram, &mut carried).dot;
        products.copy_from_slice(&gram);

        let window = Window::new(&ring, rows, stride, slot);
        assert!(system::solve_last_clobber(level, &mut gram, &noise, &mut w, T::ZERO));
        shares.iter_mut().zip(&w).for_each(|(share, &w)| *share = T::from_f64(w));
        take_step(level, window, &covariance, &shares, &mut direction);
        denominator =
            two_loop::direction(level, window, &covariance, &noise, &mut vectors, &mut sums);
    });
    assert_eq!(allocations.count_total, 0);
    assert_eq!(*slopes, *stepped, "a step taken apart has the bits of one taken in the sweep");

    let before = |i: usize, j: usize| old_ring[(slot + i) % rows * stride + j];
    let u = |i: usize, j: usize| if i == m { x[j].to_f64() } else { before(i + 1, j) };
    let (b, c) = (slopes.wide(), covariance.wide());
    for j in 0..p {
        let terms = (0..rows).map(|i| old_covariance[j] * step[i].to_f64() * before(i, j));
        assert_sum::<T>(b[j], terms.chain([old_slopes[j]]));
        assert_sum::<T>(
            1.0 / c[j],
            [1.0 / old_covariance[j], before(0, j).powi(2) / gamma].into_iter(),
        );
    }
    assert_sum::<T>(dot, (0..p).map(|j| u(m, j) * b[j]));
    for (i, k) in (0..rows).flat_map(|k| (0..=k).map(move |i| (i, k))) {
        assert_sum::<T>(
            products[i * system::stride(rows) + k],
            (0..p).map(|j| u(i, j) * c[j] * u(k, j)),
        );
    }

    let two_loop =
        vectors[m * stride..].iter().map(|v| v.to_f64() / denominator.unwrap()).collect();
    for step in [direction.iter().map(|value| value.to_f64()).collect::<Vec<_>>(), two_loop] {
        let along: Vec<f64> = (0..rows).map(|i| (0..p).map(|j| u(i, j) * step[j]).sum()).collect();
        for j in 0..p {
            let found = gamma * step[j] / c[j] + (0..rows).map(|i| u(i, j) * along[i]).sum::<f64>();
            assert!(
                (found - u(m, j)).abs() <= 4.0 * (p + rows) as f64 * T::EPSILON,
                "p = {p}, m = {m}"
            );
        }
    }
}

#[test]
fn both_reduced_kernels_solve_the_dense_system_without_allocating() {
    let by_columns =
        (0..=35).chain([LONGEST, 1100, 1115]).flat_map(|p| [0, 1, 2, 3, 4, 5, 7].map(|m| (p, m)));
    let by_memory = (0..=33).flat_map(|m| [(3, m), (802, m)]);
    for (p, m) in by_columns.chain(by_memory) {
        for level in Level::all() {
            check_reduced_step::<f32>(level, p, m);
            check_reduced_step::<f64>(level, p, m);
        }
    }
}

#[test]
fn large_duplicate_rows_are_reported_as_having_lost_digits() {
    let (stride, noise) = (padded::<f64>(1), [1.0; 2]);
    let mut ring = vec![0.0; 2 * stride];
    (ring[0], ring[stride]) = (1e4, 1e4);
    let (window, covariance) = (Window::new(&ring, 2, stride, 1), vec![1.0; stride]);
    for level in Level::all() {
        let mut gram = vec![0.0; system::length(2)];
        fused::gram(
            level,
            window,
            &covariance,
            &mut gram,
            &mut vec![0.0; fused::carried_length::<f64>(2)],
        );
        assert!(!system::solve_last_clobber(level, &mut gram, &noise, &mut [0.0; 2], 0.0_f64));
        assert!(
            two_loop::direction(
                level,
                window,
                &covariance,
                &noise,
                &mut ring.clone(),
                &mut [two_loop::Sums::default(); 2]
            )
            .is_none()
        );
    }
}

#[test]
fn the_detected_level_is_the_widest_native_one() {
    let native = Level::all().filter(|level| !level.name().starts_with("emulated")).last().unwrap();
    assert_eq!(Level::detect(), native);
    assert!(!cfg!(target_arch = "aarch64") || native.name() == "neon");
}

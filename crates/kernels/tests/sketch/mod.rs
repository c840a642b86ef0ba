//! The sketch's kernels against plain loops, at every level.

use ksgd_kernels::sketch::{
    self, Basis, Found, NewRow, Rotation, Selection, Stack, TILE_ROWS, Tallies, weight_index,
};
use ksgd_kernels::triangle::packed_row;
use ksgd_kernels::{Ahead, Level, padded};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

const WIDTH: usize = 64;
const STRIDE: usize = 72;

/// Small whole numbers, whose sums of products are exact in any order.
fn whole(count: usize, seed: u64) -> Vec<f64> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    (0..count).map(|_| f64::from(random.random_range(-4..=4))).collect()
}

fn dot(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| x * y).sum()
}

fn products(level: Level, rows: Stack<'_, f64>, new: std::ops::Range<usize>) -> Vec<f64> {
    let mut gram = vec![0.0; packed_row(new.end)];
    sketch::gram(level, rows, WIDTH, new, &mut gram, Ahead::default());
    gram
}

#[test]
fn gram_fills_in_just_the_new_rows() {
    let values = whole(17 * STRIDE, 1);
    let rows = Stack { values: &values, stride: STRIDE };
    for (level, first) in Level::all().flat_map(|level| (0..=17).map(move |first| (level, first))) {
        let entry =
            |i, j| if i < first { 0.0 } else { dot(rows.row(i, WIDTH), rows.row(j, WIDTH)) };
        let expected: Vec<f64> = (0..17).flat_map(|i| (0..=i).map(move |j| entry(i, j))).collect();
        assert_eq!(products(level, rows, first..17), expected);
    }
}

#[test]
fn rows_in_single_precision_meet_vectors_in_double() {
    for (level, p) in Level::all().flat_map(|level| (0..40).map(move |p| (level, p))) {
        let (values, roots, vector) = (whole(7 * p, 1), whole(p, 2), whole(p, 3));
        let (factors, weights) = (whole(p, 4), whole(7, 5));
        let mut rows = vec![f32::NAN; 7 * STRIDE];
        for (i, row) in rows.chunks_mut(STRIDE).enumerate() {
            sketch::whiten(level, &values[i * p..][..p], &roots, row);
            assert!(row[p..].iter().all(|&padding| padding == 0.0));
        }
        let single: Vec<f32> = factors.iter().map(|&factor| factor as f32).collect();
        sketch::scale_columns(level, &mut rows, STRIDE, &single);
        let entry = |i: usize, j: usize| values[i * p + j] * roots[j] * factors[j];
        let (stack, mut sum, mut squares) =
            (Stack { values: &rows, stride: STRIDE }, vector.clone(), vec![0.0; p]);
        sketch::add_rows(level, stack, &weights, &mut sum);
        sketch::add_squares(level, stack, 7, &mut squares);
        for j in 0..p {
            let column: Vec<f64> = (0..7).map(|i| entry(i, j)).collect();
            assert_eq!(sum[j], vector[j] + dot(&weights, &column));
            assert_eq!(f64::from(squares[j]), dot(&column, &column));
        }
        let last: Vec<f64> = (0..p).map(|j| entry(6, j)).collect();
        assert_eq!(sketch::dot(level, stack.row(6, p), &vector), dot(&last, &vector));
    }
}

#[test]
fn rotate_mixes_the_rows_in_place() {
    for (level, count) in Level::all().flat_map(|level| [(level, 16), (level, 19)]) {
        let inputs: Vec<usize> = (0..count).map(|input| (7 * input + 3) % count).collect();
        let (before, outputs, given) = (whole(count * STRIDE, 3), 14, whole(count * count, 4));
        let mut weights = vec![0.0; count * 3 * TILE_ROWS];
        let mut expected = before.clone();
        for output in 0..outputs {
            let weight = |input: usize| given[output * count + input];
            (output..count).for_each(|i| weights[weight_index(count, i, output)] = weight(i));
            for k in 0..WIDTH {
                let terms = (output..count).map(|i| weight(i) * before[inputs[i] * STRIDE + k]);
                expected[output * STRIDE + k] = terms.sum();
            }
        }
        let (mut rows, mut scratch) = (before.clone(), vec![f64::NAN; count * WIDTH]);
        let rotation = Rotation { inputs: &inputs, outputs, weights: &weights };
        sketch::rotate(level, &mut rows, STRIDE, WIDTH, rotation, &mut scratch, Ahead::default());
        assert_eq!(rows, expected);
    }
}

#[test]
fn eliminate_solves_a_unit_triangle_whatever_lies_above_it() {
    for (level, n) in Level::all().flat_map(|level| (0..22).map(move |n| (level, n))) {
        let (columns, expected) = (whole(n * STRIDE, 5), whole(n, 6));
        let below = |i: usize| (0..i).map(|k| columns[k * STRIDE + i] * expected[k]).sum::<f64>();
        let mut v: Vec<f64> = (0..n).map(|i| expected[i] + below(i)).collect();
        v.resize(padded::<f64>(n), f64::NAN);
        let mut found = vec![0.0; n];
        sketch::eliminate(level, Stack { values: &columns, stride: STRIDE }, &mut v, &mut found);
        assert_eq!(found, expected);
    }
}

fn selection(most: usize, first_witness: usize) -> Selection {
    Selection { most, relative: 1e-12, absolute: 0.0, first_witness, cost: 0.01 }
}

#[test]
fn the_leading_basis_has_twice_the_columns_that_it_takes_to_explain_the_witnesses() {
    // Orthogonal rows of falling size, but for the last, which has a part along the second.
    let mut values = vec![0.0; 8 * STRIDE];
    (0..8).for_each(|row| values[row * STRIDE + row] = 10.0 - row as f64);
    values[7 * STRIDE + 1] = 1.0;
    for (level, (first_witness, count)) in
        Level::all().flat_map(|level| [(level, (8, 5)), (level, (6, 4))])
    {
        let gram = products(level, Stack { values: &values, stride: STRIDE }, 0..8);
        let basis = Basis { vectors: &mut [0.0; 40], order: &mut [0; 8], scratch: &mut [0.0; 24] };
        let found =
            sketch::leading_basis(level, &gram, &[1.0; 8], selection(5, first_witness), basis);
        assert_eq!(found, Found { count, left_out: 1.0 });
    }
}

#[test]
fn the_leading_basis_is_orthonormal_and_holds_all_of_a_low_rank_matrix() {
    let (n, rank, stride) = (21, 9, padded::<f64>(21));
    let mut values = whole(n * STRIDE, 7);
    values.chunks_mut(STRIDE).for_each(|row| row[rank..].fill(0.0));
    for level in Level::all() {
        let gram = products(level, Stack { values: &values, stride: STRIDE }, 0..n);
        let (mut vectors, mut order) = (vec![f64::NAN; 12 * stride], vec![0; n]);
        let basis = Basis { vectors: &mut vectors, order: &mut order, scratch: &mut [0.0; 63] };
        let found = sketch::leading_basis(level, &gram, &[1.0; 21], selection(12, n), basis);
        assert_eq!(found, Found { count: rank, left_out: 0.0 });
        let vectors: Vec<_> = vectors.chunks(stride).take(rank).collect();
        for (k, vector) in vectors.iter().enumerate() {
            assert!(order[..k].iter().all(|&row| vector[row] == 0.0));
            for (j, other) in vectors.iter().enumerate() {
                assert!((dot(vector, other) - f64::from(j == k)).abs() < 1e-13);
            }
            let column: Vec<f64> = (0..n).map(|row| values[row * STRIDE + k]).collect();
            let held: f64 = vectors.iter().map(|vector| dot(vector, &column).powi(2)).sum();
            assert!((held / dot(&column, &column) - 1.0).abs() < 1e-13);
        }
    }
}

#[test]
fn tally_follows_two_rows() {
    for (level, p) in Level::all().flat_map(|level| (0..20).map(move |p| (level, p))) {
        let (x, y, origin) = (whole(p, 8), whole(p, 9), whole(p, 10));
        let [mut u, mut v, mut offset, mut squares, mut peaks] = [(); 5].map(|()| vec![0.0; p]);
        let mut least = vec![3.0; p];
        let rows =
            [(&x, &mut u), (&y, &mut v)].map(|(x, u)| NewRow { x, u, scale: 2.0, gain: 0.25 });
        let (offset, squares, peaks) = (&mut offset[..], &mut squares[..], &mut peaks[..]);
        let tallies = Tallies { offset, squares, peaks, least: &mut least };
        let rule = sketch::TallyRule { forgetting: 0.5, rounding: 1e-15, influence: 1.0 };
        let norms = sketch::tally(level, rows, &origin, rule, tallies, 0);
        assert_eq!(norms, [dot(&u, &u), dot(&v, &v)]);
        for j in 0..p {
            let (first, second) = (x[j] - origin[j], y[j] - (x[j] + origin[j]) / 2.0);
            assert_eq!(
                [u[j], v[j], offset[j]],
                [2.0 * first, 2.0 * second, (first + second) / 2.0]
            );
            assert_eq!(squares[j], 0.5 * u[j] * u[j] + v[j] * v[j]);
            assert_eq!(peaks[j], first.abs().max(second.abs()));
            let sizes = [x[j].abs(), y[j].abs()].into_iter().filter(|&size| size > 0.0);
            assert_eq!(least[j], sizes.fold(3.0, f64::min));
        }
    }
}

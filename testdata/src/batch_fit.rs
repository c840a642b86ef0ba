//! Batch least squares by plain Gram-Schmidt, as a reference that shares no code with the solvers.

use crate::Table;

/// A column is dependent if less than this share of its length is left.
const TOLERANCE: f64 = 1e-9;

/// A weighted least-squares fit with an intercept. Dependent columns have a slope of 0.
#[derive(Clone, Debug)]
pub struct BatchFit {
    /// The weighted mean of each column and then of the target, in two parts that add up.
    means: Vec<[f64; 2]>,
    /// One for each column.
    pub slopes: Vec<f64>,
    /// How many columns are independent of each other and of the intercept.
    pub rank: usize,
    /// The weighted sum of the squared residuals.
    pub residual_squares: f64,
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl BatchFit {
    /// Fits the rows with these weights, some of which must be above 0.
    pub fn new(table: &Table, weights: &[f64]) -> Self {
        let held: Vec<usize> = (0..table.rows()).filter(|&row| weights[row] > 0.0).collect();
        let weights: Vec<f64> = held.iter().map(|&row| weights[row]).collect();
        let total: f64 = weights.iter().sum();
        let (mut means, mut columns, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
        for j in 0..=table.columns {
            let at = |&row: &usize| *table.row(row).get(j).unwrap_or(&table.y[row]);
            let origin = at(&held[held.len() - 1]);
            let mut column: Vec<f64> = held.iter().map(|row| at(row) - origin).collect();
            let shift = dot(&column, &weights) / total;
            column.iter_mut().zip(&weights).for_each(|(x, w)| *x = w.sqrt() * (*x - shift));
            let (length, rounding) = (dot(&column, &column).sqrt(), 1e-15 * origin * total.sqrt());
            lengths.push(if length > rounding.abs() { length } else { f64::INFINITY });
            means.push([origin, shift]);
            columns.push(column);
        }

        // Each step takes the column of which most is left out of all the others.
        let mut steps: Vec<(usize, Vec<f64>)> = Vec::new();
        loop {
            let share = |j: usize| (dot(&columns[j], &columns[j]).sqrt() / lengths[j], j);
            let best = (0..table.columns).map(share).max_by(|a, b| a.0.total_cmp(&b.0));
            let Some((TOLERANCE.., pivot)) = best else { break };
            let unit = std::mem::take(&mut columns[pivot]);
            let squares = dot(&unit, &unit);
            let multiples = columns.iter_mut().map(|column| {
                let multiple = dot(&unit, column) / squares;
                column.iter_mut().zip(&unit).for_each(|(x, unit)| *x -= multiple * unit);
                multiple
            });
            steps.push((pivot, multiples.collect()));
        }
        let mut slopes = vec![0.0; table.columns];
        for (pivot, multiples) in steps.iter().rev() {
            slopes[*pivot] = multiples[table.columns] - dot(multiples, &slopes);
        }
        let residuals = &columns[table.columns];
        Self { means, slopes, rank: steps.len(), residual_squares: dot(residuals, residuals) }
    }

    /// The fitted value at a row.
    pub fn predict(&self, row: &[f64]) -> f64 {
        let terms = row.iter().zip(&self.means).zip(&self.slopes);
        let rise: f64 =
            terms.map(|((x, [origin, shift]), slope)| ((x - origin) - shift) * slope).sum();
        self.means[row.len()].iter().sum::<f64>() + rise
    }
}

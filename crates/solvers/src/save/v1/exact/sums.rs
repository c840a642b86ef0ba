//! Means and a factor `X'[X Y] = U'D[U Θ]`, in plain scalar code.

use crate::save::Writer;

pub(super) struct Sums {
    pub rows: u64,
    pub centred: bool,
    pub forgetting: f64,
    pub weight: f64,
    /// The means of `[features targets]` are `origin + offset`.
    pub origin: Vec<f64>,
    pub offset: Vec<f64>,
    pub squares: Vec<f64>,
    /// `[U Θ]`.
    pub upper: Vec<Vec<f64>>,
    pub pivots: Vec<f64>,
    pub residuals: Vec<f64>,
}

/// `a + b` and what that rounds away.
pub(super) fn two_sum(a: f64, b: f64) -> [f64; 2] {
    let (sum, part) = (a + b, (a + b) - a);
    [sum, (a - (sum - part)) + (b - part)]
}

pub(super) fn add_multiple(multiple: f64, from: &[f64], to: &mut [f64]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to += multiple * from);
}

impl Sums {
    pub fn new(columns: usize, targets: usize, centred: bool, forgetting: f64) -> Self {
        let [origin, offset, squares] = [(); 3].map(|()| vec![0.0; columns + targets]);
        let (upper, pivots, residuals) =
            (vec![origin.clone(); columns], vec![0.0; columns], vec![0.0; targets]);
        Self {
            rows: 0,
            centred,
            forgetting,
            weight: 0.0,
            origin,
            offset,
            squares,
            upper,
            pivots,
            residuals,
        }
    }

    /// The sum of squares below which a part of `column` counted as nothing.
    pub fn tolerance(&self, column: usize) -> f64 {
        let share = if self.forgetting < 1.0 { 1e-14 } else { 1e-24 };
        let rounding = 4.0 * f64::EPSILON * self.origin[column];
        share * self.squares[column] + rounding * rounding * self.weight + 1e-290
    }

    /// Multiplies the weight of every row.
    pub fn scale(&mut self, decay: f64) {
        let sums = self.squares.iter_mut().chain(&mut self.pivots).chain(&mut self.residuals);
        sums.chain([&mut self.weight]).for_each(|sum| *sum *= decay);
    }

    pub fn move_mean(&mut self, column: usize, shift: f64) {
        let [high, low] = two_sum(self.origin[column], shift);
        [self.origin[column], self.offset[column]] = two_sum(high, low + self.offset[column]);
    }

    pub fn add_row(&mut self, row: Vec<f64>, weight: f64) {
        self.scale(self.forgetting);
        self.add_point(row.iter().map(|&x| [x, 0.0]), weight);
        self.rows += 1;
    }

    /// Adds a weight at a point whose values come in two parts (Welford).
    pub fn add_point(&mut self, point: impl Iterator<Item = [f64; 2]>, weight: f64) {
        let (earlier, share) = (self.weight, weight / (self.weight + weight));
        let mut gaps = Vec::new();
        for (j, [high, low]) in point.enumerate() {
            gaps.push((high - self.origin[j]) + (low - self.offset[j]));
            if self.centred && weight > earlier {
                [self.origin[j], self.offset[j]] = [high, low];
                self.move_mean(j, -earlier / (earlier + weight) * gaps[j]);
            } else if self.centred {
                self.move_mean(j, share * gaps[j]);
            }
        }
        self.weight += weight;
        self.rotate(gaps, if self.centred { earlier * share } else { weight });
    }

    /// Adds a centred row by Givens rotations without square roots.
    pub fn rotate(&mut self, mut x: Vec<f64>, mut weight: f64) {
        self.squares.iter_mut().zip(&x).for_each(|(sum, x)| *sum += weight * x * x);
        for i in 0..self.pivots.len() {
            let (lead, pivot, energy) = (x[i], self.pivots[i], weight * x[i] * x[i]);
            if energy == 0.0 || pivot == 0.0 && energy <= self.tolerance(i) {
                continue;
            }
            let (kept, gain) = (pivot / (pivot + energy), weight * lead / (pivot + energy));
            for (u, x) in self.upper[i].iter_mut().zip(&mut x).skip(i + 1) {
                (*u, *x) = (kept * *u + gain * *x, *x - lead * *u);
            }
            (self.pivots[i], weight) = (pivot + energy, weight * kept);
        }
        let rests = self.residuals.iter_mut().zip(&x[self.pivots.len()..]);
        rests.for_each(|(sum, rest)| *sum += weight * rest * rest);
    }

    pub fn write(&self, out: &mut Writer<'_>) {
        let (columns, width) = (self.pivots.len(), self.origin.len());
        out.value("rows", self.rows);
        out.value("centred", self.centred);
        out.array("weight", &[], &[self.weight]);
        out.rows("means", &[2, width], [&self.origin, &self.offset]);
        out.array("squares", &[width], &self.squares);
        if self.forgetting < 1.0 {
            // When a column was last other than 0 is not known, so its time starts now.
            let is_seen = |j: usize| self.squares[j] != 0.0 || self.origin[j] != 0.0;
            out.rows("recency", &[columns], (0..columns).map(|j| [f64::from(is_seen(j))]));
        }
        let upper = self.upper.iter().enumerate().map(|(i, row)| &row[i + 1..]);
        out.rows("upper", &[upper.clone().map(<[f64]>::len).sum()], upper);
        out.array("pivots", &[columns], &self.pivots);
        out.array("residuals", &[width - columns], &self.residuals);
    }
}

//! Seeded streams with the flaws of real ones.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use crate::Table;

/// Widths on either side of those at which a method changes its way of working.
const WIDTHS: [usize; 10] = [1, 3, 5, 6, 8, 17, 31, 47, 49, 70];

/// What a column of an [`Untidy`] stream holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Normal values in an arbitrary unit.
    Normal,
    /// A rising time in seconds since 1970.
    Timestamp,
    /// Normal values, a few of them 10,000 times too large.
    Wild,
    /// 0.3 and 0.1 + 0.2, which differ only by rounding.
    Rounding,
    /// An earlier column in another unit.
    Copy,
    /// Normal values in one stretch of the stream, and 0 elsewhere.
    Passing,
    /// One of a full set of indicators. The levels' shares fall as 1 / k², and some appear late or
    /// go quiet.
    Indicator,
}

/// A stream whose target is linear in its columns, plus standard normal noise.
#[derive(Clone, Debug)]
pub struct Untidy {
    /// The rows.
    pub table: Table,
    /// One for each row. Half of the streams have only ones; the others have a few zeros too.
    pub weights: Vec<f64>,
    /// One for each column.
    pub kinds: Vec<Kind>,
    /// Each row's target without its noise.
    pub signal: Vec<f64>,
}

/// The seeds of a property test: `quick` of them, or what `KSGD_SEEDS` asks for, such as `300` or
/// `5000..6000`.
pub fn seeds(quick: u64) -> std::ops::Range<u64> {
    let Ok(asked) = std::env::var("KSGD_SEEDS") else { return 0..quick };
    let (first, end) = asked.split_once("..").unwrap_or(("0", &asked));
    let [first, end] = [first, end].map(|text| text.parse().expect("a count or range of seeds"));
    first..end
}

impl Untidy {
    /// A stream of up to 70 columns and 3,000 rows. Any ten seeds in a row give every width.
    pub fn new(seed: u64) -> Self {
        let rows = Xoshiro256PlusPlus::seed_from_u64(!seed).random_range(600..3000);
        Self::of_shape(rows, WIDTHS[seed as usize % WIDTHS.len()], seed)
    }

    /// A stream of this shape. In a quarter of them the rows are sorted by their last text column.
    pub fn of_shape(rows: usize, columns: usize, seed: u64) -> Self {
        let mut maker = Maker {
            random: Xoshiro256PlusPlus::seed_from_u64(seed),
            table: Table { columns, x: vec![0.0; rows * columns], y: Vec::new() },
            kinds: Vec::new(),
            signal: vec![10.0; rows],
        };
        let numbers = maker.random.random_range(0..=columns.min(6)).max(usize::from(columns == 1));
        let first_levels = maker.random.random_range(0..=(columns - numbers) / 2);
        let is_sorted = maker.random.random_bool(0.25);
        (0..numbers / 2).for_each(|_| maker.add_numbers());
        maker.add_levels(first_levels, false);
        (numbers / 2..numbers).for_each(|_| maker.add_numbers());
        maker.add_levels(columns - numbers - first_levels, is_sorted);

        let Maker { mut random, mut table, kinds, signal } = maker;
        table.y = signal.iter().map(|signal| signal + normal(&mut random)).collect();
        let is_weighted = random.random_bool(0.5);
        let weight = |_| match is_weighted {
            true if random.random_bool(0.002) => 0.0,
            true => normal(&mut random).exp(),
            false => 1.0,
        };
        Self { weights: (0..rows).map(weight).collect(), table, kinds, signal }
    }

    /// The offsets, indices and values of the rows in compressed sparse form.
    pub fn compressed(&self) -> (Vec<usize>, Vec<u32>, Vec<f64>) {
        let (mut offsets, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        for row in 0..self.table.rows() {
            for (index, &value) in (0..).zip(self.table.row(row)).filter(|(_, x)| **x != 0.0) {
                indices.push(index);
                values.push(value);
            }
            offsets.push(indices.len());
        }
        (offsets, indices, values)
    }

    /// The weights that the rows have at the end, under a forgetting factor and in a window. A row
    /// of weight 0 does not age the others.
    pub fn final_weights(&self, forgetting: f64, window: Option<usize>) -> Vec<f64> {
        let mut weights = self.weights.clone();
        for (age, weight) in weights.iter_mut().rev().filter(|weight| **weight > 0.0).enumerate() {
            let is_held = window.is_none_or(|size| age < size);
            *weight *= if is_held { forgetting.powi(age as i32) } else { 0.0 };
        }
        weights
    }
}

fn normal(random: &mut Xoshiro256PlusPlus) -> f64 {
    random.sample(StandardNormal)
}

struct Maker {
    random: Xoshiro256PlusPlus,
    table: Table,
    kinds: Vec<Kind>,
    signal: Vec<f64>,
}

impl Maker {
    fn stretch(&mut self) -> std::ops::Range<usize> {
        let [a, b] = [(); 2].map(|()| self.random.random_range(0..=self.signal.len()));
        a.min(b)..a.max(b)
    }

    fn add_numbers(&mut self) {
        use Kind::*;
        let column = self.kinds.len();
        let original = self.kinds.iter().position(|kind| matches!(kind, Normal | Passing));
        let kind = [Normal, Normal, Timestamp, Wild, Rounding, Copy, Passing]
            [self.random.random_range(0..7)];
        let kind = if kind == Copy && original.is_none() { Normal } else { kind };
        let unit = 10_f64.powi(self.random.random_range(-3..=3));
        let (slope, stretch, rows) = (normal(&mut self.random), self.stretch(), self.signal.len());
        for (row, x) in self.table.x.chunks_mut(self.table.columns).enumerate() {
            let z = normal(&mut self.random);
            let (value, effect) = match kind {
                Timestamp => (1.7e9 + (60.0 * row as f64 + z).round(), row as f64 / rows as f64),
                Wild if self.random.random_bool(0.002) => (1e4 * z, 1e4 * z),
                Wild => (z, z),
                Rounding => (if z > 0.0 { 0.3 } else { 0.1 + 0.2 }, 0.0),
                Copy => (original.map_or(0.0, |original| 2.54 * x[original]), 0.0),
                Passing if !stretch.contains(&row) => (0.0, 0.0),
                _ => (unit * z, z),
            };
            x[column] = value;
            self.signal[row] += slope * effect;
        }
        self.kinds.push(kind);
    }

    fn add_levels(&mut self, count: usize, is_sorted: bool) {
        if count == 0 {
            return;
        }
        let (first, rows) = (self.kinds.len(), self.signal.len());
        let mut life = |_| if self.random.random_bool(0.3) { self.stretch() } else { 0..rows };
        let lives: Vec<_> = (0..count).map(&mut life).collect();
        let effects: Vec<f64> = (0..count).map(|_| normal(&mut self.random)).collect();
        let draw = |row: usize| {
            // 1 / u falls between k and k + 1 with probability 1 / (k² + k).
            let level = ((1.0 / self.random.random::<f64>()) as usize - 1) % count;
            if lives[level].contains(&row) { level } else { 0 }
        };
        let mut levels: Vec<usize> = (0..rows).map(draw).collect();
        if is_sorted {
            levels.sort_unstable();
        }
        let is_reversed = self.random.random_bool(0.3);
        for (row, level) in levels.into_iter().enumerate() {
            let column = first + if is_reversed { count - 1 - level } else { level };
            self.table.x[row * self.table.columns + column] = 1.0;
            self.signal[row] += effects[level];
        }
        self.kinds.resize(first + count, Kind::Indicator);
    }
}

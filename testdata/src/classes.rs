//! Classes, counts and amounts: drawn at random, and from the public data sets.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{Gamma, Poisson};

use crate::real::unzip;
use crate::{SparseTable, Table};

/// How many quantiles a numeric column is cut at.
const BINS: usize = 16;

fn draw(linear: &[f64], seed: u64, one: impl Fn(&mut Xoshiro256PlusPlus, f64) -> f64) -> Vec<f64> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    linear.iter().map(|linear| one(&mut random, linear.exp())).collect()
}

/// A 0 or 1 for each of these log odds.
pub fn binary_outcomes(linear: &[f64], seed: u64) -> Vec<f64> {
    draw(linear, seed, |random, odds| f64::from(random.random::<f64>() > 1.0 / (1.0 + odds)))
}

/// A Poisson count for each of these logarithms of the mean.
pub fn count_outcomes(linear: &[f64], seed: u64) -> Vec<f64> {
    draw(linear, seed, |random, mean| random.sample(Poisson::new(mean).expect("a usual mean")))
}

/// A gamma amount of shape 2 for each of these logarithms of the mean.
pub fn gamma_outcomes(linear: &[f64], seed: u64) -> Vec<f64> {
    draw(linear, seed, |random, mean| {
        random.sample(Gamma::new(2.0, mean / 2.0).expect("a usual mean"))
    })
}

/// The cells of a public table with a header, no quotes and nothing missing.
#[derive(Clone, Debug)]
pub struct Records {
    columns: Vec<(String, Vec<String>)>,
}

fn numbers(cells: &[String]) -> Option<Vec<f64>> {
    cells.iter().map(|cell| cell.parse().ok()).collect()
}

/// Numbers the different values in the order in which they come. Returns how many there are too.
fn codes<T: std::hash::Hash + Eq>(values: impl Iterator<Item = T>) -> (Vec<u32>, usize) {
    let mut seen = HashMap::new();
    let code = |value| {
        let next = seen.len() as u32;
        *seen.entry(value).or_insert(next)
    };
    (values.map(code).collect(), seen.len())
}

impl Records {
    /// Reads `NAME.csv.gz`.
    pub fn load(dir: &Path, name: &str) -> io::Result<Self> {
        let text = unzip(&dir.join(format!("{name}.csv.gz")))?;
        let mut lines = text.lines();
        let names = lines.next().unwrap_or_default().split(',');
        let mut columns: Vec<_> = names.map(|name| (name.to_owned(), Vec::new())).collect();
        for line in lines {
            columns
                .iter_mut()
                .zip(line.split(','))
                .for_each(|((_, cells), cell)| cells.push(cell.into()));
        }
        Ok(Self { columns })
    }

    /// Takes out a column, or the last one if the name is empty. Panics if there is none.
    pub fn take(&mut self, name: &str) -> Vec<String> {
        let position = self.columns.iter().rposition(|(known, _)| name.is_empty() || known == name);
        self.columns.remove(position.expect("a column of that name")).1
    }

    /// [`take`](Self::take) for a column of numbers.
    pub fn take_numbers(&mut self, name: &str) -> Vec<f64> {
        numbers(&self.take(name)).expect("numbers")
    }

    /// The numbers as they are, and an indicator for each level of a text.
    pub fn table(&self, y: Vec<f64>) -> Table {
        let mut columns = Vec::new();
        for (_, cells) in &self.columns {
            match numbers(cells) {
                Some(numbers) => columns.push(numbers),
                None => {
                    let (codes, levels) = codes(cells.iter());
                    columns.extend(
                        (0..levels as u32).map(|level| {
                            codes.iter().map(|&code| f64::from(code == level)).collect()
                        }),
                    );
                }
            }
        }
        let x =
            (0..y.len()).flat_map(|row| columns.iter().map(move |column| column[row])).collect();
        Table { columns: columns.len(), x, y }
    }

    /// An indicator for each level or quantile of each column and, with `pairs`, of each two.
    pub fn indicators(&self, y: &[f64], pairs: bool) -> SparseTable {
        let binned = |(_, cells): &(String, Vec<String>)| match numbers(cells).filter(|_| pairs) {
            Some(numbers) => {
                let mut sorted = numbers.clone();
                sorted.sort_by(f64::total_cmp);
                codes(
                    numbers
                        .iter()
                        .map(|x| sorted.partition_point(|other| other < x) * BINS / sorted.len()),
                )
            }
            None => codes(cells.iter()),
        };
        let mut factors: Vec<_> = self.columns.iter().map(binned).collect();
        for i in 0..if pairs { self.columns.len() } else { 0 } {
            (0..i).for_each(|j| factors.push(codes(factors[i].0.iter().zip(&factors[j].0))));
        }
        let mut table = SparseTable::new(0);
        for (codes, levels) in &mut factors {
            codes.iter_mut().for_each(|code| *code += table.columns as u32);
            table.columns += *levels;
        }
        for (row, &y) in y.iter().enumerate() {
            table.push(factors.iter().map(|(codes, _)| (codes[row], 1.0)), y);
        }
        table
    }
}

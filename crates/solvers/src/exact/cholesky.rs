//! The Cholesky factor of sums of products that are kept in twice the usual precision. Squaring
//! the condition number then costs no digit that a QR factor would have kept.

use ksgd_kernels::Level;
use ksgd_kernels::triangle::{self, Pair, TILE, Tile, packed_row};

use super::settings::Settings;
use super::thresholds::RESOLUTION;

/// How many rows are finished before the later ones are touched. A tile of each fits the L1 cache.
const PANEL: usize = 48;
/// How many later rows a thread takes at a time.
const TASK_ROWS: usize = 128;

/// An upper triangle with its rows and columns scaled to a diagonal near 1.
pub(super) struct Triangle {
    /// Each row from the tile of its diagonal on.
    rows: Vec<Vec<Tile>>,
    /// Powers of two.
    scales: Vec<f64>,
    diagonal: Vec<f64>,
}

impl Triangle {
    /// Entry `(i, j)` is `sums[(order[i], order[j])]`, of a packed lower triangle.
    pub fn new(sums: &[Pair], order: &[usize]) -> Self {
        let sum = |i: usize, j: usize| sums[packed_row(i.max(j)) + i.min(j)];
        let diagonal: Vec<f64> = order.iter().map(|&i| sum(i, i)[0]).collect();
        let scale = |&sum: &f64| if sum > 0.0 { (sum.log2() / -2.0).floor().exp2() } else { 1.0 };
        let scales: Vec<f64> = diagonal.iter().map(scale).collect();
        let tiles = order.len().div_ceil(TILE);
        let mut rows: Vec<Vec<Tile>> =
            (0..order.len()).map(|i| vec![[[0.0; TILE]; 2]; tiles - i / TILE]).collect();
        for (band, rows) in rows.chunks_mut(TILE).enumerate() {
            for j in band * TILE..order.len() {
                for (i, row) in (band * TILE..=j).zip(&mut *rows) {
                    let [high, low] = &mut row[j / TILE - band];
                    [high[j % TILE], low[j % TILE]] =
                        sum(order[i], order[j]).map(|part| part * scales[i] * scales[j]);
                }
            }
        }
        Self { rows, scales, diagonal }
    }

    /// Entry `(i, j)` of a finished row of the factor.
    pub fn root(&self, i: usize, j: usize) -> f64 {
        entry(&self.rows[i], i, j)[0] / self.scales[j]
    }

    /// What the finished rows leave of the sum of squares of column `j`.
    pub fn rest(&self, j: usize) -> f64 {
        let rest = entry(&self.rows[j], j, j)[0] / self.scales[j] / self.scales[j];
        if rest > RESOLUTION * self.diagonal[j] { rest } else { 0.0 }
    }

    /// Finishes a row for each tolerance. Where the pivot is no larger, the row becomes 0.
    pub fn factorise(&mut self, settings: &Settings, tolerances: &[f64]) {
        let blank = [[[0.0; TILE]; 2]; PANEL];
        let mut panel = Panel { tiles: vec![blank; self.rows.len().div_ceil(TILE)], len: 0 };
        for first in (0..tolerances.len()).step_by(PANEL) {
            let end = tolerances.len().min(first + PANEL);
            panel.len = 0;
            for (i, &tolerance) in tolerances.iter().enumerate().take(end).skip(first) {
                panel.subtract_from(settings.level, &mut self.rows[i..=i], i);
                let (pivot, is_real) = (entry(&self.rows[i], i, i), self.rest(i) > tolerance);
                let row = &mut self.rows[i];
                if is_real {
                    row[0].iter_mut().for_each(|part| part[..i % TILE].fill(0.0));
                    triangle::divide_by_root(settings.level, row, pivot);
                    panel.push(row);
                } else {
                    row.fill([[0.0; TILE]; 2]);
                }
            }
            settings.threads.for_each(self.rows[end..].chunks_mut(TASK_ROWS), |task, rows| {
                panel.subtract_from(settings.level, rows, end + task * TASK_ROWS);
            });
        }
    }
}

/// Finished rows, gathered by tiles.
struct Panel {
    /// For each tile of columns, that tile of every row.
    tiles: Vec<[Tile; PANEL]>,
    len: usize,
}

impl Panel {
    fn push(&mut self, row: &[Tile]) {
        let pairs = self.tiles.iter_mut().rev().zip(row.iter().rev());
        pairs.for_each(|(tiles, tile)| tiles[self.len] = *tile);
        self.len += 1;
    }

    /// Takes the panel's products out of later rows, the first of which is row `first`.
    fn subtract_from(&self, level: Level, rows: &mut [Vec<Tile>], first: usize) {
        let column = |i: usize| {
            let tiles = self.tiles[i / TILE][..self.len].iter();
            tiles.map(move |[high, low]| [high[i % TILE], low[i % TILE]])
        };
        let multiples: Vec<Pair> = (first..first + rows.len()).flat_map(column).collect();
        for (tile, panel) in self.tiles[first / TILE..].iter().rev().enumerate() {
            triangle::subtract_tiles(level, rows, tile, &multiples, &panel[..self.len]);
        }
    }
}

fn entry(row: &[Tile], i: usize, j: usize) -> Pair {
    row[j / TILE - i / TILE].each_ref().map(|part| part[j % TILE])
}

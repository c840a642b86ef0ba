//! The kernels with their scratch.

use ksgd_kernels::lanes::{self, Fit, Lanes, Layout, Solving};

use super::settings::Settings;
use super::tile::Tile;
use crate::Level;

pub(super) struct Engine {
    pub level: Level,
    pub solving: Solving,
    /// The row that is added or predicted.
    pub row: Vec<Lanes>,
    /// The sums that are solved.
    pub solved: Vec<Lanes>,
    pub fit: Vec<Lanes>,
    /// The sums of a window's older rows.
    pub suffixes: Vec<Lanes>,
    pub tile: Tile,
}

impl Engine {
    pub fn new(settings: &Settings, columns: usize, statistics: bool) -> Self {
        let layout = Layout { columns, intercept: settings.intercept };
        let (min_rows, rank_tolerance) = (settings.min_rows as f64, settings.rank_tolerance());
        Self {
            level: settings.level,
            solving: Solving { layout, min_rows, rank_tolerance, statistics },
            row: vec![Lanes::ZERO; columns + 2],
            solved: vec![Lanes::ZERO; layout.size()],
            fit: vec![Lanes::ZERO; Fit(layout).size()],
            suffixes: Vec::new(),
            tile: Tile::new(layout),
        }
    }

    #[inline]
    pub fn layout(&self) -> Layout {
        self.solving.layout
    }

    pub fn empty_sums(&self) -> Vec<Lanes> {
        vec![Lanes::ZERO; self.layout().size()]
    }

    /// Adds the tile's row of this step to the sums.
    #[inline]
    pub fn add(&mut self, sums: &mut [Lanes], step: usize, decay: Option<&Lanes>) {
        lanes::add(self.level, self.layout(), sums, self.tile.row(step), decay, &mut self.fit);
    }

    /// Adds `row` to the sums of products alone, with no regard to the means.
    pub fn add_centred(&mut self, sums: &mut [Lanes]) {
        let layout = Layout { intercept: false, ..self.layout() };
        lanes::add(self.level, layout, sums, &self.row, None, &mut self.fit);
    }

    /// Adds other sums to `solved`, whose weights are first multiplied by `decay`.
    pub fn merge(&mut self, other: &[Lanes], decay: Option<&Lanes>) {
        lanes::merge(self.level, self.layout(), &mut self.solved, other, decay, &mut self.fit);
    }

    /// Fills `fit` from `solved`, with the prediction for `row`.
    pub fn solve(&mut self) {
        lanes::solve(self.level, &self.solving, &self.solved, &self.row, &mut self.fit);
    }
}

/// Puts one problem's numbers in a lane.
#[inline]
pub(super) fn load(lanes: &mut [Lanes], lane: usize, numbers: &[f64]) {
    lanes.iter_mut().zip(numbers).for_each(|(lanes, &number)| lanes.0[lane] = number);
}

/// Takes one problem's numbers from a lane.
#[inline]
pub(super) fn store(lanes: &[Lanes], lane: usize, numbers: &mut [f64]) {
    lanes.iter().zip(numbers).for_each(|(lanes, number)| *number = lanes.0[lane]);
}

//! Rows that are alone in a level, at once or after others of their kind have gone.
//!
//! Their effects fit them exactly, so they change no slope. But they would count as rows and as
//! clusters, and make the errors look too small (Correia, "Singletons, cluster-robust standard
//! errors and fixed effects: a bad mix").

use super::levels::ROWS;
use super::panel::Panel;
use crate::numeric::pairs::PairTable;

#[derive(Clone, Debug, Default)]
pub(super) struct Singletons {
    pub count: u64,
    /// Which levels have no other rows; empty if there are no singletons.
    is_emptied: Vec<bool>,
    pub log_weights: f64,
    /// What they add to each target's sum of squares about its mean.
    pub squares: Vec<f64>,
}

impl Singletons {
    #[inline]
    pub fn empty(&self, level: usize) -> bool {
        self.is_emptied.get(level) == Some(&true)
    }

    /// A level with one row left holds that row's weight and targets, and the sums of the numbers
    /// of its partners are the row's other levels. So no row needs to be kept.
    pub fn find(panel: &Panel, pairs: &PairTable) -> Self {
        let Panel { layout, levels, .. } = panel;
        let mut alone: Vec<usize> =
            levels.occurring().filter(|&level| levels.rows(level) == 1).collect();
        if alone.is_empty() {
            return Self::default();
        }
        let (factors, targets, first) = (layout.factors, layout.targets, panel.regressors());
        let mut rows: Vec<u64> = (0..levels.len()).map(|level| levels.rows(level)).collect();
        let mut partners = vec![0_u64; levels.len() * factors];
        let factor_of = |level: usize| layout.factor_of(level).unwrap_or(0);
        let mut note = |place: usize, partner: usize, rows: u64| {
            partners[place] = partners[place].wrapping_add(rows.wrapping_mul(partner as u64));
        };
        for (first, &count) in rows.iter().enumerate() {
            let factor = factor_of(first);
            note(first * factors + factor, first, count);
            for (second, size) in pairs.with_first(first) {
                note(first * factors + factor_of(second), second, size[ROWS] as u64);
                note(second * factors + factor, first, size[ROWS] as u64);
            }
        }
        // Each level's weight, and its weighted sums of the targets about their means.
        let mut totals = Vec::with_capacity(levels.len() * (1 + targets));
        for level in 0..levels.len() {
            let gaps = levels.means(level)[first..].iter().zip(&panel.means[first..]);
            totals.push(levels.weight(level));
            totals.extend(gaps.map(|(mean, all)| levels.weight(level) * (mean - all)));
        }

        let mut found = Self {
            is_emptied: vec![false; levels.len()],
            squares: vec![0.0; targets],
            ..Self::default()
        };
        let (mut gone, mut row, mut its_levels) = (vec![0.0; 1 + targets], Vec::new(), Vec::new());
        while let Some(level) = alone.pop() {
            totals[level * (1 + targets)..][..1 + targets].clone_into(&mut row);
            partners[level * factors..][..factors].clone_into(&mut its_levels);
            if rows[level] != 1 || !its_levels.iter().all(|&it| rows.get(it as usize) > Some(&0)) {
                continue;
            }
            for other in its_levels.iter().map(|&it| it as usize) {
                rows[other] = rows[other].saturating_sub(1);
                found.is_emptied[other] = rows[other] == 0;
                alone.extend((rows[other] == 1).then_some(other));
                totals[other * (1 + targets)..]
                    .iter_mut()
                    .zip(&row)
                    .for_each(|(sum, part)| *sum -= part);
                let sums = partners[other * factors..].iter_mut().zip(&its_levels);
                sums.for_each(|(sum, &partner)| *sum = sum.wrapping_sub(partner));
            }
            (found.count, found.log_weights) = (found.count + 1, found.log_weights + row[0].ln());
            gone.iter_mut().zip(&row).for_each(|(sum, part)| *sum += part);
            found
                .squares
                .iter_mut()
                .zip(&row[1..])
                .for_each(|(sum, part)| *sum += part * part / row[0]);
        }
        // The mean of the other rows is not that of all.
        let moved = found.squares.iter_mut().zip(&gone[1..]);
        moved.for_each(|(squares, sum)| *squares += sum * sum / (panel.weight - gone[0]));
        found
    }
}

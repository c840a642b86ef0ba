//! Moving columns and groups, and pooling two models.

use ksgd_kernels::lanes::{LANES, Lanes, Layout};

use super::Groups;
use super::engine::{Engine, load, store};
use super::settings::{Memory, decay};
use super::stored::held;
use super::wave::Wave;
use crate::error::check_mergeable;
use crate::{Error, Result};

impl Groups {
    /// A copy with `columns` columns, in which column `j` has become column `positions[j]`, or is
    /// left out if that is past the last.
    pub(crate) fn with_columns(&self, columns: usize, positions: &[u32]) -> Result<Self> {
        let mut moved = Self::empty(self.settings, columns)?;
        moved.make_room(self.count)?;
        (moved.rows, moved.latest) = (self.rows, self.latest.clone());
        // Where each of the features and the target goes.
        let kept = |&position: &u32| Some(position as usize).filter(|&position| position < columns);
        let places: Vec<_> = positions.iter().map(kept).chain([Some(columns)]).collect();
        let (from, to) = (Wave::stored_width(self.columns), Wave::stored_width(columns));
        for (stored, out) in self.windows.iter().zip(&mut moved.windows) {
            let rows = held(stored, from, self.settings.memory).chunks(from);
            out.resize(rows.len() * to, 0.0);
            for (row, out) in rows.zip(out.chunks_mut(to)) {
                move_entries(row, &places, out);
                out[columns + 1..].copy_from_slice(&row[self.columns + 1..]);
            }
        }
        let (from, to) = (self.layout(), moved.layout());
        let stays_triangular = places.is_sorted() && !places.contains(&None);
        if !stays_triangular {
            self.refactor(&places, &mut moved);
        }
        for (sums, out) in self.sums.chunks(from.size()).zip(moved.sums.chunks_mut(to.size())) {
            out[..Layout::MEANS].copy_from_slice(&sums[..Layout::MEANS]);
            for part in 0..2 {
                let start = |layout: Layout| Layout::MEANS + part * layout.width();
                move_entries(&sums[start(from)..], &places, &mut out[start(to)..]);
            }
            for (i, &place) in places.iter().flatten().enumerate().filter(|_| stays_triangular) {
                move_entries(
                    &sums[from.factor_row(i)..],
                    &places[i..],
                    &mut out[to.factor_row(place) - place..],
                );
            }
        }
        Ok(moved)
    }

    /// Gives `moved` our sums of products, by learning each row of our factors with its entries moved.
    fn refactor(&self, places: &[Option<usize>], moved: &mut Self) {
        let (from, to) = (self.layout(), moved.layout());
        let mut engine = Engine::new(&self.settings, to.columns, false);
        let (mut lanes, mut row) = (engine.empty_sums(), vec![0.0; to.width() + 1]);
        for (sums, out) in
            self.sums.chunks(LANES * from.size()).zip(moved.sums.chunks_mut(LANES * to.size()))
        {
            lanes.fill(Lanes::ZERO);
            for i in 0..from.width() {
                for (lane, sums) in sums.chunks(from.size()).enumerate() {
                    let entries = &sums[from.factor_row(i)..];
                    row.fill(0.0);
                    move_entries(&[1.0], &places[i..], &mut row);
                    move_entries(&entries[1..], &places[i + 1..], &mut row);
                    row[to.width()] = entries[0];
                    load(&mut engine.row, lane, &row);
                }
                engine.add_centred(&mut lanes);
            }
            out.chunks_mut(to.size()).enumerate().for_each(|(lane, out)| store(&lanes, lane, out));
        }
    }

    /// A copy in which group `g` has become group `codes[g]`.
    pub(crate) fn with_codes(&self, codes: &[u32]) -> Result<Self> {
        let mut moved = Self { rows: self.rows, ..Self::empty(self.settings, self.columns)? };
        let codes = codes.iter().map(|&code| code as usize).take(self.count);
        moved.make_room(codes.clone().max().map_or(0, |code| code + 1))?;
        let size = self.layout().size();
        for (group, code) in codes.enumerate() {
            if self.settings.memory.is_window() {
                moved.windows[code].clone_from(&self.windows[group]);
            } else {
                moved.sums[code * size..][..size]
                    .copy_from_slice(&self.sums[group * size..][..size]);
            }
            if self.settings.has_times {
                moved.latest[code] = self.latest[group];
            }
        }
        Ok(moved)
    }

    pub(super) fn merge_groups(&mut self, other: &Self) -> Result<()> {
        let [ours, theirs] = [self.settings, other.settings]
            .map(|s| (s.memory, s.intercept, s.min_rows, s.has_times));
        check_mergeable([(self.columns, 1), (other.columns, 1)], ours == theirs)?;
        if self.windows.iter().zip(&other.windows).any(|(a, b)| !a.is_empty() && !b.is_empty()) {
            let reason =
                "windows cannot be pooled, so each group must be in only one of the models";
            return Err(Error::Incompatible(reason.into()));
        }
        self.make_room(other.count)?;
        for (ours, theirs) in
            self.windows.iter_mut().zip(&other.windows).filter(|(_, theirs)| !theirs.is_empty())
        {
            ours.clone_from(theirs);
        }
        self.pool_sums(other);
        self.latest
            .iter_mut()
            .zip(&other.latest)
            .for_each(|(ours, &theirs)| *ours = ours.max(theirs));
        self.rows = self.rows.saturating_add(other.rows);
        Ok(())
    }

    fn pool_sums(&mut self, other: &Self) {
        let size = self.layout().size();
        let mut engine = Engine::new(&self.settings, self.columns, false);
        let (mut later, mut decays) = (engine.empty_sums(), Lanes::ZERO);
        let chunks = self.sums.chunks_mut(LANES * size).zip(other.sums.chunks(LANES * size));
        for (start, (ours, theirs)) in (0..).step_by(LANES).zip(chunks) {
            let ours = &mut ours[..theirs.len()];
            for (lane, (ours, theirs)) in ours.chunks(size).zip(theirs.chunks(size)).enumerate() {
                let (pair, factor) = match self.settings.memory {
                    Memory::HalfLife(half_life) => {
                        let gap = other.latest[start + lane] - self.latest[start + lane];
                        (
                            if gap < 0.0 { [theirs, ours] } else { [ours, theirs] },
                            decay(gap.abs(), half_life),
                        )
                    }
                    Memory::Forgetting(factor) => {
                        ([ours, theirs], factor.powf(theirs[Layout::ROWS]).max(f64::MIN_POSITIVE))
                    }
                    Memory::Rows(_) | Memory::Span(_) => unreachable!("a window has no sums"),
                };
                load(&mut engine.solved, lane, pair[0]);
                load(&mut later, lane, pair[1]);
                decays.0[lane] = factor;
            }
            engine.merge(&later, Some(&decays));
            ours.chunks_mut(size)
                .enumerate()
                .for_each(|(lane, ours)| store(&engine.solved, lane, ours));
        }
    }
}

/// Writes each value to its place in `out`, if it has one.
fn move_entries(values: &[f64], places: &[Option<usize>], out: &mut [f64]) {
    for (&value, &place) in values.iter().zip(places) {
        place.into_iter().for_each(|place| out[place] = value);
    }
}

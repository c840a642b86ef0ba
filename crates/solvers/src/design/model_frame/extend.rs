//! Gives a design that is learning the levels and ids of a part.

use super::levels::{Levels, contains, find, levels_in};
use super::{ABSENT, ModelFrame, UNKNOWN};
use crate::Error;
use crate::design::growth::Extent;
use crate::design::{Design, Frame};

impl ModelFrame {
    /// Adds the part's new levels and ids to the design. It goes row by row, so that the order of
    /// the columns does not depend on where the parts end.
    pub(crate) fn extend(&mut self, design: &mut Design, frame: &Frame<'_>) {
        self.add_levels(design, frame);
        self.add_combinations(design);
    }

    fn add_levels(&mut self, design: &mut Design, frame: &Frame<'_>) {
        if self.has_ids {
            return super::ids::extend(
                &mut design.columns,
                frame,
                &self.part,
                &mut self.matrix.sparse,
            );
        }
        let rows = self.part.kept.len();
        let factors = self.factors.iter().map(|levels| &levels.of_rows[..rows]);
        let terms = self.matrix.terms.iter().map(|(_, cells)| &cells.columns[..rows]);
        // For each row, UNKNOWN if it has any such level or column.
        let mut marks = Vec::new();
        for codes in factors.chain(terms).filter(|codes| contains(codes, UNKNOWN)) {
            marks.resize(rows, 0);
            for (row, mark) in marks.iter_mut().enumerate() {
                *mark |= if codes[row] == UNKNOWN { UNKNOWN } else { 0 };
            }
        }
        let (mut next, mut levels) = (0, Vec::new());
        while let Some(row) = find(&marks, next, UNKNOWN) {
            let is_weighed = self.weights.get(row).is_none_or(|&weight| weight > 0.0);
            if let Err((label, error)) = self.add_row(design, frame, row, is_weighed, &mut levels) {
                return self.part.refuse(row, Some(&label), error);
            }
            next = if is_weighed { self.copy_to_repeats(row) } else { row + 1 };
        }
    }

    /// An error comes with the label of its factor or term.
    fn add_row(
        &mut self,
        design: &mut Design,
        frame: &Frame<'_>,
        row: usize,
        is_weighed: bool,
        levels: &mut Vec<u32>,
    ) -> Result<(), (String, Error)> {
        for (index, factor) in self.factors.iter_mut().enumerate() {
            if factor.of_rows[row] == UNKNOWN && (is_weighed || design.factors[index].is_key) {
                let added = factor.add(design, index, frame, row);
                added.map_err(|error| {
                    (self.fields.alias(&design.factors.keys()[index]).into(), error)
                })?;
            }
        }
        for (term, cells) in &mut self.matrix.terms {
            if cells.columns[row] != UNKNOWN {
                continue;
            }
            levels_in(&design.terms[*term], &self.factors, row, levels);
            let column = if is_weighed { design.add_cell(*term, levels) } else { Ok(ABSENT) };
            cells.columns[row] =
                column.map_err(|error| (design.label(&design.terms[*term]), error))?;
        }
        Ok(())
    }

    /// Gives a row's levels and columns to the rows right after it that have the same cells, as in
    /// sorted input. Returns the row after them.
    fn copy_to_repeats(&mut self, row: usize) -> usize {
        // With no limit, a long run of one factor would be read again for each new level of another.
        const LONGEST_RUN: usize = 256;
        let mut end = self.part.kept.len().min(row + LONGEST_RUN);
        for levels in &self.factors {
            if let Some(codes @ [first, ..]) = levels.codes.get(row..end) {
                end = row + codes.iter().take_while(|&code| code == first).count();
            }
        }
        if end > row + 1 {
            let factors = self.factors.iter_mut().map(|levels| &mut levels.of_rows);
            for codes in factors.chain(self.matrix.terms.iter_mut().map(|x| &mut x.1.columns)) {
                let code = codes[row];
                codes[row..end].fill(code);
            }
        }
        end
    }

    /// If none of the part was learned, takes back what it added since the design had this extent.
    pub(crate) fn retract(&mut self, design: &mut Design, extent: &Extent, learned_columns: usize) {
        if self.part.kept.is_empty() && self.part.refusal.is_some() {
            design.shrink_to(extent, learned_columns);
            self.factors.iter_mut().for_each(Levels::forget);
        }
    }
}

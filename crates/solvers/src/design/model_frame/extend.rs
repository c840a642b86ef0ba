//! Gives a design that is learning the levels and ids of a part.

use super::ids::KnownIds;
use super::levels::{contains, levels_in};
use super::{ABSENT, ModelFrame, UNKNOWN};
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
            return self.ids.extend(
                &mut design.columns,
                frame,
                &self.part,
                &mut self.matrix.sparse,
            );
        }
        let factors =
            (0..self.factors.len()).filter(|&x| contains(&self.factors[x].of_rows, UNKNOWN));
        let terms = (0..self.matrix.terms.len())
            .filter(|&x| contains(&self.matrix.terms[x].1.columns, UNKNOWN));
        let (factors, terms, mut levels): (Vec<_>, Vec<_>, _) =
            (factors.collect(), terms.collect(), Vec::new());
        for row in (0..self.part.kept.len()).filter(|_| !(factors.is_empty() && terms.is_empty())) {
            let is_weighed = self.weights.get(row).is_none_or(|&weight| weight > 0.0);
            for &factor in &factors {
                if self.factors[factor].of_rows[row] == UNKNOWN
                    && (is_weighed || design.factors[factor].is_key)
                    && let Err(error) = self.factors[factor].add(design, factor, frame, row)
                {
                    return self.part.refuse(
                        row,
                        Some(self.fields.alias(&design.factors.keys()[factor])),
                        error,
                    );
                }
            }
            for &index in &terms {
                let (term, cells) = &mut self.matrix.terms[index];
                if cells.columns[row] == UNKNOWN {
                    levels_in(&design.terms[*term], &self.factors, row, &mut levels);
                    match if is_weighed { design.add_cell(*term, &levels) } else { Ok(ABSENT) } {
                        Ok(column) => cells.columns[row] = column,
                        Err(error) => {
                            return self.part.refuse(
                                row,
                                Some(&design.label(&design.terms[*term])),
                                error,
                            );
                        }
                    }
                }
            }
        }
    }

    /// If none of the part was learned, takes back what it added since the design had this extent.
    pub(crate) fn retract(&mut self, design: &mut Design, extent: &Extent, learned_columns: usize) {
        if self.part.kept.is_empty() && self.part.refusal.is_some() {
            design.shrink_to(extent, learned_columns);
            self.ids = KnownIds::default();
        }
    }
}

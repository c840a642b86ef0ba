//! What became of a part's rows: which one was refused, and the counts of the others.

use super::levels::levels_in;
use super::{ModelFrame, UNKNOWN};
use crate::design::{Design, Purpose, tally};
use crate::{Error, Fault, Result};

impl ModelFrame {
    /// Ends the part before the row that the model has refused, if it has. Another error leaves
    /// none of the part.
    pub(crate) fn cut(&mut self, design: &Design, outcome: Result<()>) {
        match outcome {
            Ok(()) => {}
            Err(Error::Row { row, column, fault }) if row < self.part.kept.len() => {
                let fields = &self.fields;
                let name = match (fault, &fields.targets[..]) {
                    (Fault::Time(_) | Fault::TimeGoesBack, _) => {
                        design.request.time.clone().map(Into::into)
                    }
                    (Fault::Weight(_), _) => {
                        fields.weight.map(|x| fields.name(fields.numbers[x].variable).into())
                    }
                    (Fault::Target(_) | Fault::OutOfRange(..), [target]) => Some(
                        fields.alias(target.as_variable().unwrap_or(&design.targets[0])).into(),
                    ),
                    _ => {
                        column.filter(|&x| x < design.columns.len()).map(|x| design.columns.name(x))
                    }
                };
                self.part.refuse_for(row, name.as_deref(), fault);
            }
            Err(error) => {
                self.part.kept.clear();
                (self.part.range.end, self.part.refusal) = (self.part.range.start, Some(error));
            }
        }
    }

    pub(crate) fn count_unpredicted(&mut self, rows: usize) {
        self.tally.unpredicted += rows as u64;
    }

    /// Counts the part's rows as learned.
    pub(crate) fn count_in(&mut self, design: &mut Design) {
        self.part.count(&self.fields, &mut design.tally);
        let rows = self.part.kept.len();
        for (levels, factor) in self.factors.iter().zip(design.factors.values_mut()) {
            for (row, &level) in levels.of_rows[..rows].iter().enumerate() {
                if let Some(count) = factor.counts.get_mut(level as usize) {
                    *count =
                        count.saturating_add(self.weights.get(row).is_none_or(|&x| x > 0.0).into());
                }
            }
        }
    }

    /// Counts what the part lacked, and returns the row after it or the reason that it is refused.
    pub(crate) fn end(&mut self, design: &Design) -> Result<usize> {
        self.part.count(&self.fields, &mut self.tally);
        let (rows, mut levels) = (self.part.kept.len(), Vec::new());
        if self.purpose != Some(Purpose::Learn) {
            for (levels, (label, _)) in
                self.factors.iter().zip(&design.factors).filter(|x| x.1.1.is_in_term)
            {
                let unknown =
                    levels.of_rows[..rows].iter().filter(|&&level| level == UNKNOWN).count();
                tally::add(&mut self.tally.unknown, label, unknown as u64);
            }
            for (term, cells) in self.matrix.terms.iter().map(|(term, x)| (&design.terms[*term], x))
            {
                let is_new = |&row: &usize| {
                    levels_in(term, &self.factors, row, &mut levels);
                    !levels.contains(&UNKNOWN)
                };
                if term.factors.len() > 1 {
                    let new = (0..rows)
                        .filter(|&row| cells.columns[row] == UNKNOWN)
                        .filter(is_new)
                        .count();
                    tally::add(&mut self.tally.unknown_cells, &design.label(term), new as u64);
                }
            }
        }
        self.part.refusal.take().map_or(Ok(self.part.range.end), Err)
    }
}

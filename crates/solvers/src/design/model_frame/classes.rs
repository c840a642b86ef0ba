//! The classes of a frame's rows.

use super::ModelFrame;
use super::evaluate::Evaluator;
use super::fields::{Fields, Slot};
use crate::design::classes::Classes;
use crate::design::{Design, Frame};

impl Fields {
    fn class_slot(&self) -> Option<(&str, Slot)> {
        let name = self.targets.first()?.as_variable()?;
        Some((name, self.slot(name)?))
    }
}

impl ModelFrame {
    /// The design's classes with those that the frame adds, if it adds any.
    pub(crate) fn new_classes(&self, design: &Design, frame: &Frame<'_>) -> Option<Classes> {
        let (classes, target) = (design.classes.as_ref()?, &design.targets[0]);
        match self.fields.class_slot()?.1 {
            Slot::Number(index) => {
                classes.with_numbers(target, frame.numbers.col(index).iter().copied())
            }
            Slot::Text(index) => {
                let text = frame.text(index);
                let mut is_used = vec![false; text.levels.len()];
                text.codes.iter().for_each(|&code| is_used[code as usize] = true);
                let used = text
                    .levels
                    .iter()
                    .zip(is_used)
                    .filter(|(cell, is_used)| *is_used && !design.request.is_missing(cell));
                classes.with_texts(target, used.map(|(cell, _)| cell.as_str()))
            }
        }
    }
}

impl Evaluator<'_> {
    /// Replaces `out` by the learner's targets for each kept row.
    pub fn classes(&mut self, classes: &Classes, out: &mut Vec<f64>) {
        out.clear();
        let Some((name, slot)) = self.fields.class_slot() else { return };
        let refusal = match slot {
            Slot::Number(index) => {
                let (labels, column) = (classes.numbers(), self.frame.numbers.col(index));
                let takes_shares = labels == [0.0, 1.0];
                self.part.kept.iter().enumerate().find_map(|(kept, &row)| {
                    let value = column[row];
                    if takes_shares && (0.0..=1.0).contains(&value) {
                        out.push(value);
                        return None;
                    }
                    let class = labels.iter().position(|&label| label == value);
                    class.iter().for_each(|&class| classes.push_targets(class, out));
                    class
                        .is_none()
                        .then(|| (kept, classes.refusal(&value.to_string(), Some(value))))
                })
            }
            Slot::Text(index) => {
                let text = self.frame.text(index);
                let meanings: Vec<_> = text.levels.iter().map(|cell| classes.find(cell)).collect();
                self.part.kept.iter().enumerate().find_map(|(kept, &row)| {
                    let code = text.codes[row] as usize;
                    meanings[code].iter().for_each(|&class| classes.push_targets(class, out));
                    meanings[code]
                        .is_none()
                        .then(|| (kept, classes.refusal(&text.levels[code], None)))
                })
            }
        };
        if let Some((kept, reason)) = refusal {
            self.part.refuse(kept, Some(self.fields.alias(name)), reason);
        }
    }
}

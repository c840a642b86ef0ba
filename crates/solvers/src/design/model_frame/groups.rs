//! Finds the group of each row.

use super::fields::Slot;
use super::levels::{spell, spell_whole};
use super::{ModelFrame, UNKNOWN};
use crate::design::{Design, Frame};

/// Interleaved groups are learned fastest when a part has this many rows of each. Otherwise it is
/// better that the part stays in the cache.
const ROWS_PER_GROUP: usize = 32;
/// So many rows tell how often the group changes.
const SAMPLE_ROWS: usize = 1024;
pub(super) const FIRST_ROWS: usize = 1 << 13;
const FEWEST_NUMBERS: usize = 1 << 18;
pub(super) const MOST_NUMBERS: usize = 1 << 21;

impl ModelFrame {
    /// The code of each row's group, for the frame that was last learned: see
    /// [`Regression::group_key`](crate::Regression::group_key). It is empty without the option `group`.
    pub fn groups(&self) -> &[u32] {
        &self.groups
    }

    /// With the option `group`, how many rows the next frame would best have, judging by how the
    /// groups were mixed in the last.
    pub fn rows_for_groups(&self) -> Option<usize> {
        Some(self.rows_for_groups).filter(|&rows| rows > 0)
    }

    /// Chooses the size of the next frame, after one that had rows of about so many groups.
    fn size_parts(&mut self, design: &Design, groups: usize) {
        let length = (design.columns.len() + self.numbers().len()).max(8);
        let [fewest, most] = [FEWEST_NUMBERS, MOST_NUMBERS].map(|numbers| numbers.div_ceil(length));
        self.rows_for_groups = (groups * ROWS_PER_GROUP).clamp(fewest, most);
    }

    /// Adds the combinations that are new among the kept rows, where a group has several columns.
    pub(super) fn add_combinations(&mut self, design: &mut Design) {
        let (mut levels, has_several) = (Vec::new(), design.request.groups.len() > 1);
        for row in 0..if has_several { self.part.kept.len() } else { 0 } {
            levels.clear();
            levels.extend(self.key_factors.iter().map(|&factor| self.factors[factor].of_rows[row]));
            design.find_or_add_group(&levels);
        }
    }

    /// Replaces each row's keys by the one code of its group.
    pub(super) fn combine_keys(keys: &mut Vec<u32>, design: &Design) {
        if let columns @ 2.. = design.request.groups.len() {
            *keys = keys.chunks(columns).map(|levels| design.find_group(levels)).collect();
        }
    }

    /// Lists the groups of the part's rows. A skipped row has its group too, so that one with no
    /// complete row still gets its line of nulls.
    pub(crate) fn list_groups(&mut self, design: &mut Design, frame: &Frame<'_>) {
        if design.request.groups.is_empty() {
            return;
        }
        let sample = &self.keys[..self.keys.len().min(SAMPLE_ROWS)];
        let runs = sample.chunk_by(u32::eq).count() * self.keys.len().div_ceil(SAMPLE_ROWS);
        self.size_parts(design, design.group_count().min(runs));
        let (range, kept) = (self.part.range.clone(), &self.part.kept);
        self.groups.truncate(range.start);
        if kept.len() == range.len() {
            return self.groups.extend(&self.keys[..kept.len()]);
        }
        let (mut kept, mut levels) = (kept.iter().zip(&self.keys).peekable(), Vec::new());
        for row in range {
            if let Some((_, &group)) = kept.next_if(|&(&next, _)| next == row) {
                self.groups.push(group);
                continue;
            }
            levels.clear();
            for (which, &factor) in
                self.key_factors.iter().enumerate().take(design.request.groups.len())
            {
                let cell = match self.fields.slot(&design.request.groups[which]) {
                    Some(Slot::Text(index)) => match (frame.wholes(index), frame.text(index)) {
                        (Some(wholes), _) => spell_whole(wholes[row]),
                        (None, text) => text.levels[text.codes[row] as usize].as_str().into(),
                    },
                    Some(Slot::Number(index)) => spell(
                        frame.numbers[(row, index)] + 0.0,
                        self.fields.numbers[index].is_timestamp,
                    ),
                    None => "".into(),
                };
                levels.push(design.add_level(factor, &cell).unwrap_or(UNKNOWN));
            }
            self.groups.push(design.find_or_add_group(&levels));
        }
    }
}

//! The groups that the option `group` names: one for each level of a column, or for each
//! combination of the levels of several that has occurred.

use super::{Design, Factor, UNKNOWN};

impl Design {
    fn group_factors(&self) -> impl Iterator<Item = &Factor> + Clone {
        self.request.groups.iter().filter_map(|name| self.factors.get(name))
    }

    pub fn group_count(&self) -> usize {
        match self.request.groups.len() {
            0 | 1 => self.group_factors().next().map_or(0, |factor| factor.levels.len()),
            _ => self.combinations.len(),
        }
    }

    /// The level of each of the columns in a group, if there is such a group.
    fn group_levels(&self, group: u32) -> impl Iterator<Item = u32> {
        let levels = self.combinations.get_index(group as usize).map_or(&[][..], |levels| levels);
        let is_alone = self.request.groups.len() == 1 && (group as usize) < self.group_count();
        levels.iter().copied().chain(is_alone.then_some(group))
    }

    pub fn group_key(&self, group: u32) -> impl Iterator<Item = &str> {
        self.group_factors()
            .zip(self.group_levels(group))
            .map(|(factor, level)| factor.level(level as usize))
    }

    /// The groups in the natural order of their keys.
    pub fn sorted_groups(&self) -> Vec<u32> {
        let ranks: Vec<_> = self.group_factors().map(Factor::ranks).collect();
        let key = |group| {
            self.group_levels(group).zip(&ranks).map(|(level, ranks)| ranks[level as usize])
        };
        let mut groups: Vec<u32> = (0..self.group_count() as u32).collect();
        match &ranks[..] {
            [only] => groups.sort_unstable_by_key(|&group| only[group as usize]),
            _ => groups.sort_unstable_by(|&a, &b| key(a).cmp(key(b))),
        }
        groups
    }

    /// The group of these levels, one for each column, or [`UNKNOWN`].
    pub(super) fn find_group(&self, levels: &[u32]) -> u32 {
        match levels {
            &[level] => level,
            _ => self.combinations.get_index_of(levels).map_or(UNKNOWN, |group| group as u32),
        }
    }

    pub(super) fn find_or_add_group(&mut self, levels: &[u32]) -> u32 {
        match self.find_group(levels) {
            UNKNOWN if !levels.contains(&UNKNOWN) => {
                self.combinations.insert_full(levels.into()).0 as u32
            }
            group => group,
        }
    }

    /// Whether each of these is a level of its column.
    pub(super) fn is_combination(&self, levels: &[u32]) -> bool {
        self.group_factors().count() == levels.len()
            && self
                .group_factors()
                .zip(levels)
                .all(|(factor, &level)| (level as usize) < factor.levels.len())
    }

    /// Adds the groups of a design whose levels have been merged, and returns the code of each.
    pub fn merge_groups(&mut self, other: &Self) -> Vec<u32> {
        let find = |(factor, level): (&Factor, &str)| {
            factor.find(level).map_or(UNKNOWN, |level| level as u32)
        };
        let code = |group| {
            let levels: Vec<_> =
                self.group_factors().zip(other.group_key(group)).map(find).collect();
            self.find_or_add_group(&levels)
        };
        (0..other.group_count() as u32).map(code).collect()
    }
}

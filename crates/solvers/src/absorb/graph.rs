//! Which levels are connected through shared rows. Each connected set costs one degree of freedom,
//! since a constant can move between the effects of its two factors.

use super::panel::Panel;
use crate::numeric::pairs::PairTable;

/// Disjoint sets of levels (union-find).
struct Components(Vec<u32>);

impl Components {
    #[inline]
    fn root(&mut self, mut level: usize) -> usize {
        while self.0[level] as usize != level {
            self.0[level] = self.0[self.0[level] as usize];
            level = self.0[level] as usize;
        }
        level
    }
}

/// Levels whose effects can be set to 0 with no loss: for each of the `factors` after the first,
/// the heaviest in each set that it forms with an earlier one. Only `counted` levels take part.
///
/// With two factors these are all there are. With more, some may be missed.
pub(super) fn redundant_levels(
    panel: &Panel,
    pairs: &PairTable,
    factors: &[usize],
    counted: &dyn Fn(usize) -> bool,
) -> Vec<usize> {
    let with = |factor: usize, earlier: usize| {
        let mut sets = Components((0..panel.levels.len() as u32).collect());
        let of = |factor| panel.levels_of(factor).filter(|&level| counted(level));
        let mut is_second = vec![false; panel.levels.len()];
        of(factor.max(earlier)).for_each(|level| is_second[level] = true);
        for first in of(factor.min(earlier)) {
            let mut ours = first;
            for (second, _) in pairs.with_first(first).filter(|pair| is_second[pair.0]) {
                let theirs = sets.root(second);
                if theirs != ours {
                    sets.0[ours.max(theirs)] = ours.min(theirs) as u32;
                    ours = ours.min(theirs);
                }
            }
        }
        let mut levels: Vec<usize> = of(factor).collect();
        levels.sort_by(|&a, &b| panel.levels.weight(b).total_cmp(&panel.levels.weight(a)));
        let mut is_taken = vec![false; panel.levels.len()];
        levels.retain(|&level| !std::mem::replace(&mut is_taken[sets.root(level)], true));
        levels
    };
    let most = |(index, &factor): (usize, &usize)| {
        factors[..index].iter().map(|&earlier| with(factor, earlier)).max_by_key(Vec::len)
    };
    factors.iter().enumerate().filter_map(most).flatten().collect()
}

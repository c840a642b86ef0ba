//! A panel in a model file.

use super::levels::Shared;
use super::panel::Panel;
use crate::Result;
use crate::exact::{Accumulator, Settings, Sums};
use crate::inference::LogWeights;
use crate::save::{Reader, Writer, damaged};

use super::layout::MOST_FACTORS;

impl Panel {
    pub fn write(&self, out: &mut Writer<'_>) {
        let (layout, mut levels) = (&self.layout, self.levels.clone());
        // The origin was taken from rows.
        levels.move_origin(&self.centre());
        let factor =
            |column| [layout.factor_of_column(column).map_or(0, |factor| factor as u8 + 1)];
        out.value("factors", layout.factors);
        out.value("rows", self.rows);
        out.value("log_weights", self.log_weights.sum());
        out.rows("factor_of_column", &[layout.columns()], (0..layout.columns()).map(factor));
        out.array("origin", &[layout.width()], &levels.origin);
        out.array("levels", &[levels.len(), levels.stride()], &levels.table);
        out.section("within", |out| self.within.flushed().write(out));
        let mut pairs: Vec<_> = self.pairs.iter().collect();
        pairs.sort_unstable_by_key(|(pair, _)| **pair);
        out.rows("pairs", &[pairs.len(), 2], pairs.iter().map(|(pair, _)| pair));
        out.rows("pair_rows", &[pairs.len()], pairs.iter().map(|(_, shared)| [shared.rows]));
        out.rows("pair_weights", &[pairs.len()], pairs.iter().map(|(_, shared)| [shared.weight]));
    }

    pub fn read(state: Reader<'_>, settings: Settings) -> Result<Self> {
        let require = |holds: bool| holds.then_some(()).ok_or_else(damaged);
        let (within, factors) =
            (Sums::read(state.section("within")?)?, state.value::<usize>("factors")?);
        let roles =
            state.array::<u8>("factor_of_column", &state.shape::<1>("factor_of_column")?)?;
        require(
            (1..=MOST_FACTORS).contains(&factors)
                && roles.iter().all(|&role| usize::from(role) <= factors),
        )?;
        require(
            !within.moments.centred
                && roles.iter().filter(|&&role| role == 0).count() == within.columns(),
        )?;
        let width = within.factor.width();
        let table = state.array("levels", &[factors + roles.len(), 2 + width])?;

        let mut panel = Self::new(factors, within.targets(), settings)?;
        panel.extend(roles.iter().map(|&role| usize::from(role).checked_sub(1)))?;
        (panel.levels.table, panel.levels.origin) = (table, state.array("origin", &[width])?);
        (panel.rows, panel.within) = (state.value("rows")?, Accumulator::new(within, settings));
        panel.log_weights = LogWeights::of_sum(state.value("log_weights")?);
        let Self { layout, levels, .. } = &panel;
        let is_sound = |level| levels.rows(level) < 1 << 62 && layout.factor_of(level).is_some();
        require(
            panel.rows < 1 << 62
                && levels.occurring().all(is_sound)
                && (0..levels.len()).all(|level| levels.weight(level) >= 0.0),
        )?;
        let (mut weight, mut means) = (0.0, vec![0.0; width]);
        for level in panel.levels_of(0) {
            weight += levels.weight(level);
            let share = levels.weight(level) / weight;
            means
                .iter_mut()
                .zip(levels.means(level))
                .for_each(|(mean, x)| *mean += share * (x - *mean));
        }

        let [count] = state.shape("pair_rows")?;
        let (rows, weights) =
            (state.array::<u64>("pair_rows", &[count])?, state.array("pair_weights", &[count])?);
        let keys = state.array::<u32>("pairs", &[count, 2])?;
        let factor = |level: u32| {
            Some(level as usize)
                .filter(|&it| it < levels.len() && levels.weight(it) > 0.0)
                .and_then(|it| layout.factor_of(it))
        };
        let keys = keys.as_chunks::<2>().0;
        require(
            keys.iter().all(|&[a, b]| factor(a).is_some() && factor(a) < factor(b))
                && rows.iter().all(|&rows| rows <= panel.rows),
        )?;
        let shared = rows.into_iter().zip(weights).map(|(rows, weight)| Shared { rows, weight });
        Ok(Self { pairs: keys.iter().copied().zip(shared).collect(), weight, means, ..panel })
    }
}

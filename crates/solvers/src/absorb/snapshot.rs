//! An absorbing learner in a model file.

use super::layout::MOST_FACTORS;
use super::learner::Absorbed;
use super::levels::{ROWS, WEIGHT};
use super::panel::Panel;
use super::solution::Purpose;
use crate::exact::{Accumulator, Settings, Sums};
use crate::inference::LogWeights;
use crate::numeric::threads::Threads;
use crate::save::{Reader, Writer, damaged};
use crate::{Alpha, Result};

impl Absorbed {
    pub(super) fn write(&self, out: &mut Writer<'_>) {
        match self.purpose {
            Purpose::FixedEffects { fit_intercept } => out.value("fit_intercept", fit_intercept),
            Purpose::Speed(Some(Alpha::Fixed(alpha))) => out.value("alpha", alpha),
            Purpose::Speed(Some(Alpha::Auto)) => out.value("alpha", "auto"),
            Purpose::Speed(None) => {}
        }
        out.value("threads", self.panel.within.settings.threads.requested());
        self.panel.write(out);
    }

    pub(super) fn read(state: Reader<'_>) -> Result<Self> {
        let purpose = match state.value("fit_intercept")? {
            Some(fit_intercept) => Purpose::FixedEffects { fit_intercept },
            None if state.value::<&str>("alpha") == Ok("auto") => Purpose::Speed(Some(Alpha::Auto)),
            None => Purpose::Speed(
                state.value::<Option<f64>>("alpha")?.map(|alpha| Alpha::Fixed(alpha.max(0.0))),
            ),
        };
        let panel = Panel::read(
            state,
            Settings { threads: Threads::saved(state.value("threads")?), ..Settings::default() },
        )?;
        let is_sound = panel.layout.factors == 1 || matches!(purpose, Purpose::FixedEffects { .. });
        is_sound.then(|| Self::of(panel, purpose)).ok_or_else(damaged)
    }
}

impl Panel {
    fn write(&self, out: &mut Writer<'_>) {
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
        let pairs = self.pairs.table();
        let (count, sizes) = (pairs.len(), || pairs.iter().map(|(_, size)| size));
        out.rows("pairs", &[count, 2], pairs.iter().map(|(pair, _)| pair.map(|x| x as u32)));
        out.rows("pair_rows", &[count], sizes().map(|size| [size[ROWS] as u64]));
        out.rows("pair_weights", &[count], sizes().map(|size| [size[WEIGHT]]));
    }

    fn read(state: Reader<'_>, settings: Settings) -> Result<Self> {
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
        for ((&pair, rows), weight) in keys.iter().zip(rows).zip(weights) {
            panel.pairs.add(pair, &[rows as f64, weight]);
        }
        panel.pairs.settle();
        Ok(Self { weight, means, ..panel })
    }
}

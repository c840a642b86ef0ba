//! The exact method in a model file.

use super::validated::Validation;
use super::{FullKsgd, FullOptions};
use crate::exact::{Accumulator, Sums};
use crate::inference::LogWeights;
use crate::learner::Learner;
use crate::numeric::threads::Threads;
use crate::penalty::Halves;
use crate::save::{Reader, Writer, damaged};
use crate::{Alpha, Batch, Result, Solver};

impl FullKsgd {
    pub(super) fn write(&self, out: &mut Writer<'_>) {
        let (columns, targets, start) = (self.columns(), self.targets(), &self.penalty.start);
        match self.penalty.alpha {
            Alpha::Fixed(alpha) => out.value("alpha", alpha),
            Alpha::Auto => out.value("alpha", "auto"),
        }
        out.value("standardize", self.penalty.standardize);
        out.value("validates", self.validation.is_on);
        out.value("forgetting", self.sums.settings.forgetting);
        out.value("threads", self.sums.settings.threads.requested());
        out.value("log_weights", self.log_weights.sum());
        if !start.is_zero() {
            let slopes = |target| (0..columns).map(|j| start.slope(target, j)).collect::<Vec<_>>();
            out.rows("warm_start", &[targets, columns], (0..targets).map(slopes));
        }
        if let Some(stop) = &self.stop {
            out.value("stop_trace", stop.limit);
            out.value("stopped", stop.reached);
        }
        if let Some(halves) = &self.validation.halves {
            let choices = self.validation.is_on.then(|| &self.solution().choices[..]);
            return out.section("halves", |out| halves.write(choices, out));
        }
        let Some((window, _)) = &self.window else {
            return out.section("sums", |out| self.all_sums().write(out));
        };
        // A window's rows say all, so its sums are those of none.
        out.section("sums", |out| Sums::new(columns, targets, self.sums.is_centred()).write(out));
        out.section("window", |out| {
            let held = window.held().count();
            out.value("size", window.size);
            out.value("departed", self.rows() - held as u64);
            out.rows("rows", &[held, columns + targets], window.held().map(|(row, _)| row));
            out.rows("weights", &[held], window.held().map(|(_, weight)| [weight]));
        });
    }

    pub(super) fn read(state: Reader<'_>) -> Result<Self> {
        let (halves, sums) = match state.has("halves") {
            true => Halves::read(state.section("halves")?)
                .map(|(halves, empty)| (Some(halves.into()), empty))?,
            false => (None, Sums::read(state.section("sums")?)?),
        };
        let (columns, targets) = (sums.columns(), sums.targets());
        let window = state.has("window").then(|| state.section("window")).transpose()?;
        let is_auto = state.value::<&str>("alpha").is_ok_and(|alpha| alpha == "auto");
        let options = FullOptions {
            targets,
            fit_intercept: sums.moments.centred,
            alpha: if is_auto { Alpha::Auto } else { Alpha::Fixed(state.value("alpha")?) },
            standardize: state.value::<Option<bool>>("standardize")? == Some(true),
            forgetting: state.value("forgetting")?,
            window: window.map(|window| window.value("size")).transpose()?,
            stop_trace: state.value("stop_trace")?,
            ..FullOptions::default()
        };
        let mut model = Self::without_validation(columns, options).or(Err(damaged()))?;
        if state.has("warm_start") {
            model
                .start_from(&state.array("warm_start", &[targets, columns])?)
                .or(Err(damaged()))?;
        }
        let is_on = state.value::<Option<bool>>("validates")? == Some(true);
        let can_choose = model.penalty.is_none() || is_auto;
        if (is_on || halves.is_some()) && !model.keeps_all_rows() || is_on && !can_choose {
            return Err(damaged());
        }
        model.validation = Validation { is_on, halves, unpredicted: 0 };
        model.validation.fall_behind();
        model.set_threads(Threads::saved(state.value("threads")?));
        model.log_weights = LogWeights::of_sum(state.value("log_weights")?);
        if let Some(stop) = &mut model.stop {
            stop.reached = state.value("stopped")?;
        }
        match window {
            Some(window) => model.read_window(window)?,
            None => model.sums = Accumulator::new(sums, model.sums.settings),
        }
        Ok(model)
    }

    fn read_window(&mut self, state: Reader<'_>) -> Result<()> {
        let (columns, width, [held]) =
            (self.columns(), self.columns() + self.targets(), state.shape("weights")?);
        let weights = state.array::<f64>("weights", &[held])?;
        for (row, weight) in
            state.array::<f64>("rows", &[held, width])?.chunks(width).zip(weights.chunks(1))
        {
            let (features, targets) = row.split_at(columns);
            self.learn_batch(Batch::new(features, targets).weighted(weight)).or(Err(damaged()))?;
        }
        let departed = state.value::<u64>("departed")?;
        self.window.iter_mut().for_each(|(window, _)| window.earlier = departed);
        if departed < 1 << 62 { Ok(()) } else { Err(damaged()) }
    }
}

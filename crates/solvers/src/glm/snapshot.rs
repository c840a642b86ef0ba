//! A generalised linear model in a model file.

use std::sync::OnceLock;

use super::order::Order;
use super::phase::Phase;
use super::prior::Penalty;
use super::{Glm, Settings};
use crate::save::{Reader, Writer, damaged, needs_later_release};
use crate::{Alpha, Family, Options, Result};

impl Glm {
    pub(super) fn write(&self, out: &mut Writer<'_>) {
        let Settings { family, method, fit_intercept, forgetting, passes, memory, .. } =
            self.settings;
        out.value("family", family.name());
        out.value("method", method.name());
        out.value("fit_intercept", fit_intercept);
        out.value("forgetting", forgetting);
        self.settings.penalty.iter().for_each(|penalty| penalty.snapshot(out));
        out.value("chooses_penalty", self.settings.chooses_penalty);
        out.value("guarded", self.settings.is_guarded);
        out.value("passes", passes);
        out.value("memory", memory);
        out.value("columns", self.columns);
        out.value("sparse", self.sparse);
        out.value("rows", self.rows);
        out.value("has_offsets", self.has_offsets);
        out.value("undecided", self.is_undecided);
        out.array("order", &[4], &self.order.sums);
        out.section("targets", |out| {
            for (target, phase) in self.phases.iter().enumerate() {
                out.section(&target.to_string(), |out| phase.snapshot(out));
            }
        });
    }

    pub(super) fn read(state: Reader<'_>) -> Result<Self> {
        let mut options = Options {
            fit_intercept: state.value("fit_intercept")?,
            forgetting: Some(state.value("forgetting")?),
            alpha: state.value::<bool>("chooses_penalty")?.then_some(Alpha::Auto),
            passes: state.value("passes")?,
            memory: state.value("memory")?,
            ..Options::default()
        };
        for name in ["family", "method"] {
            let text = state.value(name)?;
            options.set(name, text).map_err(|_| needs_later_release(name, text))?;
        }
        let settings = Settings {
            penalty: state.has("penalty").then(|| Penalty::restore(state)).transpose()?,
            is_guarded: state.value("guarded")?,
            ..Settings::new(&options).or(Err(damaged()))?
        };
        let (columns, targets) =
            (state.value::<u32>("columns")? as usize, state.section("targets")?);
        let names = (0_u32..).map(|target| target.to_string()).take_while(|name| targets.has(name));
        let phases = names.map(|name| Phase::restore(targets.section(&name)?, &settings, columns));
        let order = state.array::<f64>("order", &[4])?;
        let model = Self {
            settings,
            columns,
            sparse: state.value("sparse")?,
            rows: state.value("rows")?,
            phases: phases.collect::<Result<_>>()?,
            has_offsets: state.value("has_offsets")?,
            order: Order::resumed([order[0], order[1], order[2], order[3]]),
            is_undecided: state.value("undecided")?,
            model: OnceLock::new(),
            targets: Vec::new(),
        };
        let is_sound = (1..=crate::numeric::centre::MOST_TARGETS).contains(&model.phases.len())
            && settings.family != Family::Gaussian
            && model.rows < 1 << 62;
        if is_sound { Ok(model) } else { Err(damaged()) }
    }
}

//! A search between or within its passes, and a finished fit, in a model file.

use super::direction::{Lbfgs, MEMORY};
use super::gradient::Totals;
use super::pass::Pass;
use super::search::{Point, Search, Stage};
use super::{Fitted, Outcome, Survey};
use crate::Result;
use crate::glm::Settings;
use crate::glm::prior::Penalty;
use crate::glm::working::WorkingSums;
use crate::save::{Reader, Writer, damaged};

const STAGES: [(Stage, &str); 5] = [
    (Stage::Wide, "wide"),
    (Stage::Approach, "approach"),
    (Stage::Newton, "newton"),
    (Stage::Information, "information"),
    (Stage::Retreat, "retreat"),
];
const OUTCOMES: [(Outcome, &str); 3] = [
    (Outcome::Converged, "converged"),
    (Outcome::Separated, "separated"),
    (Outcome::Unconverged, "unconverged"),
];

fn read_word<T: Copy>(state: Reader<'_>, name: &str, words: &[(T, &str)]) -> Result<T> {
    let word = state.value::<&str>(name)?;
    words.iter().find(|(_, known)| *known == word).map(|&(value, _)| value).ok_or_else(damaged)
}

fn read_count(state: Reader<'_>, name: &str) -> Result<usize> {
    state.value::<u32>(name).map(|count| count as usize)
}

impl Search {
    /// The Hessian of a sample is left out, and the next pass gathers another.
    pub fn snapshot(&self, out: &mut Writer<'_>) {
        let size = self.trial.len();
        out.section("survey", |out| self.survey.snapshot(out));
        self.penalty.snapshot(out);
        out.value("penalty_steps", self.penalty_steps);
        out.value("stage", STAGES[self.stage as usize].1);
        out.value("passes", self.passes);
        out.value("null", self.null.filter(|null| null.iter().all(|it| it.is_finite())));
        if let Some(best) = &self.best {
            out.value("best_loss", best.loss);
            out.rows("best", &[2, size], [&best.coefficients, &best.gradient]);
        }
        out.rows("line", &[2, size], [&self.trial, &self.direction]);
        out.value("length", self.length);
        out.array("decrements", &[self.decrements.len()], &self.decrements);
        out.rows("pairs", &[self.lbfgs.pairs.len(), 2, size], self.lbfgs.pairs.iter().flatten());
        self.limit.iter().for_each(|limit| limit.snapshot(out, "limit"));
        out.section("pass", |out| self.pass.snapshot(out, size - 1));
    }

    pub fn restore(state: Reader<'_>, settings: &Settings, columns: usize) -> Result<Self> {
        let (survey, size) =
            (Survey::restore(state.section("survey")?, settings, columns)?, 1 + columns);
        let halves = |numbers: &[f64]| [numbers[..size].to_vec(), numbers[size..].to_vec()];
        let best = state.has("best").then(|| -> Result<Point> {
            let [coefficients, gradient] = halves(&state.array("best", &[2, size])?);
            Ok(Point { coefficients, loss: state.value("best_loss")?, gradient })
        });
        let [trial, direction] = halves(&state.array("line", &[2, size])?);
        let [remembered, _, _] = state.shape("pairs")?;
        let pairs = state.array("pairs", &[remembered.min(MEMORY), 2, size])?;
        let (stage, pass) = (
            read_word(state, "stage", &STAGES)?,
            Pass::restore(state.section("pass")?, settings, columns)?,
        );
        if pass.sums.is_none() && !matches!(stage, Stage::Wide | Stage::Approach) {
            return Err(damaged());
        }
        Ok(Self {
            origin: (0..columns).map(|j| survey.moments.centre(j)).collect(),
            survey,
            penalty: Penalty::restore(state)?,
            penalty_steps: state.value::<u8>("penalty_steps")?.into(),
            stage,
            passes: read_count(state, "passes")?,
            null: state.value("null")?,
            best: best.transpose()?,
            trial,
            direction,
            length: state.value("length")?,
            decrements: state.array("decrements", &state.shape::<1>("decrements")?)?,
            lbfgs: Lbfgs { pairs: pairs.chunks(2 * size).map(halves).collect() },
            hessian: None,
            limit: WorkingSums::restore(state, "limit", settings, columns)?,
            pass: Pass { is_expected: stage == Stage::Information, ..pass },
        })
    }
}

impl Pass {
    /// A trial that has overflowed is written with no totals.
    fn snapshot(&self, out: &mut Writer<'_>, columns: usize) {
        let Totals { loss, curvature, score, gradient } = &self.totals;
        out.value("rows", self.rows);
        out.value("weight", self.weight);
        out.value("share", self.share);
        let totals = [&[*loss, *curvature, *score], &gradient[..columns]].concat();
        if totals.iter().all(|total| total.is_finite()) {
            out.array("totals", &[totals.len()], &totals);
        }
        self.sums.iter().for_each(|sums| sums.snapshot(out, "sums"));
    }

    fn restore(state: Reader<'_>, settings: &Settings, columns: usize) -> Result<Self> {
        let mut totals = Totals { loss: f64::INFINITY, ..Totals::new(columns) };
        if state.has("totals") {
            let numbers = state.array("totals", &[3 + columns])?;
            (totals.loss, totals.curvature, totals.score) = (numbers[0], numbers[1], numbers[2]);
            totals.gradient[..columns].copy_from_slice(&numbers[3..]);
        }
        Ok(Self {
            rows: state.value::<u64>("rows")?.min(1 << 62),
            weight: state.value("weight")?,
            totals,
            sums: WorkingSums::restore(state, "sums", settings, columns)?,
            share: state.value("share")?,
            is_expected: false,
        })
    }
}

impl Fitted {
    pub fn snapshot(&self, out: &mut Writer<'_>) {
        out.section("survey", |out| self.survey.snapshot(out));
        out.array("origin", &[self.origin.len()], &self.origin);
        out.array("coefficients", &[self.coefficients.len()], &self.coefficients);
        self.penalty.snapshot(out);
        out.value("outcome", OUTCOMES[self.outcome as usize].1);
        out.value("passes", self.passes);
        out.value("loss", self.loss);
        out.value("null_loss", self.null_loss);
        out.value("wide", self.is_wide);
        self.sums.iter().for_each(|sums| sums.snapshot(out, "sums"));
        self.limit.iter().for_each(|limit| limit.snapshot(out, "limit"));
    }

    pub fn restore(state: Reader<'_>, settings: &Settings, columns: usize) -> Result<Self> {
        Ok(Self {
            survey: Survey::restore(state.section("survey")?, settings, columns)?,
            origin: state.array("origin", &[columns])?,
            coefficients: state.array("coefficients", &[1 + columns])?,
            penalty: Penalty::restore(state)?,
            outcome: read_word(state, "outcome", &OUTCOMES)?,
            passes: read_count(state, "passes")?,
            loss: state.value("loss")?,
            null_loss: state.value("null_loss")?,
            is_wide: state.value("wide")?,
            sums: WorkingSums::restore(state, "sums", settings, columns)?,
            limit: WorkingSums::restore(state, "limit", settings, columns)?,
        })
    }
}

//! `ksgd compare`

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use ksgd::{Fault, Options, Regression, Roles, Solver};
use ksgd_chart::{Chart, Series};
use ksgd_data::{Batch, FrameError, Input};
use serde_json::json;

use crate::args;
use crate::failure::wrong_call;
use crate::output::{Content, Output, check_outputs};
use crate::plot::{self, steady_curve};
use crate::sources::Sources;
use crate::text::{aligned, json_text, rounded, rounded_or_blank};
use crate::trainer::{Trainer, check_rereading, model_for, require_rows};

/// The first points of a long curve rest on so few rows that they would only hide the rest.
const POINTS_SHOWN: usize = 11;

/// One method in the comparison.
struct Entrant<'a> {
    name: &'a str,
    options: Options,
    model: Option<Regression>,
    clock: Clock,
    is_done: bool,
}

/// The time that a method has spent on the rows, reading them apart.
#[derive(Default)]
struct Clock {
    spent: Duration,
    /// The rows learned and the seconds spent, at each doubling and at the end of the first pass.
    marks: Vec<(u64, f64)>,
    passes: usize,
    has_diverged: bool,
}

pub fn run(args: &args::Compare) -> Result<()> {
    let mut sources = Sources::new(&args.data, &args.reading, &args.running, &args.features.roles)?;
    check_outputs([(Content::Plot, args.plot.as_ref())], sources.paths())?;
    let entrants = args.methods.iter().map(|name| Entrant::new(name, args));
    let mut entrants: Vec<_> = entrants.collect::<Result<_>>()?;
    let mut roles = args.features.for_library();
    while entrants.iter().any(|entrant| !entrant.is_done) {
        sources.for_each(|sources, input| learn(&mut entrants, input, &mut roles, sources))?;
        entrants.iter_mut().try_for_each(Entrant::end_pass)?;
    }
    sources.console.finish();
    let finish = |entrant: Entrant<'_>| {
        let Entrant { name, model, clock, .. } = entrant;
        Ok(Outcome { name: name.into(), model: require_rows(model)?, clock })
    };
    let outcomes: Vec<_> = entrants.into_iter().map(finish).collect::<Result<_>>()?;
    args.plot.iter().try_for_each(|path| plot::save(&charts(&outcomes), path))?;
    let text = if args.json { as_json(&outcomes)? } else { as_table(&outcomes) };
    Output::standard().write(text.as_bytes())
}

/// Gives each batch of one input to every method that still wants rows.
fn learn(
    entrants: &mut [Entrant<'_>],
    input: Input,
    roles: &mut Roles,
    sources: &Sources,
) -> Result<()> {
    let mut at_work = Vec::new();
    for Entrant { name, options, model, clock, .. } in entrants.iter_mut().filter(|x| !x.is_done) {
        let Some(model) = model_for(model, &input, roles, options, sources)? else { return Ok(()) };
        if model.targets() > 1 {
            bail!(wrong_call("--target: compare takes one target"));
        }
        check_rereading(model, sources)?;
        let mut trainer = Trainer::new(model, &input, roles, sources)?;
        trainer.predictions = Some(Vec::new());
        at_work.push((*name, trainer, clock));
    }
    let selection = at_work[0].1.bound.selection();
    sources.read(input, &selection, |batch| {
        at_work.iter_mut().try_for_each(|(name, trainer, clock)| {
            clock.time(trainer, batch).with_context(|| format!("method {name}"))
        })
    })
}

impl<'a> Entrant<'a> {
    /// `name` is a method, perhaps followed by `:option=value` pairs.
    fn new(name: &'a str, args: &args::Compare) -> Result<Self> {
        let threads = args.running.threads.unwrap_or(1);
        let mut options = args.options.applied_to(Options { threads, ..Options::default() })?;
        let wrong = |error| wrong_call(format!("--methods {name}: {error}"));
        for (index, setting) in name.split(':').enumerate() {
            let (option, value) = match index {
                0 => ("method", setting),
                _ => setting.split_once('=').unwrap_or((setting, "")),
            };
            options.set(&option.replace('-', "_"), value).map_err(wrong)?;
        }
        if options.is_grouped() {
            return Err(wrong_call("--group and --time have only one method to compare"));
        }
        Regression::new(options.clone()).map_err(wrong)?;
        Ok(Self { name, options, model: None, clock: Clock::default(), is_done: false })
    }

    fn end_pass(&mut self) -> Result<()> {
        let goes_on = !self.is_done && !self.clock.has_diverged;
        self.is_done = true;
        if let Some(regression) = self.model.as_mut().filter(|_| goes_on) {
            let start = Instant::now();
            self.is_done = !regression.end_pass()?;
            self.clock.spent += start.elapsed();
            self.clock.passes += 1;
        }
        Ok(())
    }
}

impl Clock {
    /// Has the trainer learn the batch, stopping to mark the time at each doubling of the rows.
    fn time(&mut self, trainer: &mut Trainer<'_>, batch: &Batch) -> Result<()> {
        let mut start = 0;
        while start < batch.rows() && !self.has_diverged {
            let (rows, is_first_pass) = (trainer.model.rows(), self.passes == 0);
            let to_doubling =
                if is_first_pass { (rows + 1).next_power_of_two() - rows } else { u64::MAX };
            let end = start + to_doubling.min((batch.rows() - start) as u64) as usize;
            let began = Instant::now();
            let is_divergence =
                |error: &FrameError| matches!(error, FrameError::Refused(_, Some(Fault::Diverged)));
            match trainer.learn_part(batch, start..end) {
                Err(error) if error.downcast_ref().is_some_and(is_divergence) => {
                    self.has_diverged = true
                }
                learned => start = learned?,
            }
            self.spent += began.elapsed();
            if is_first_pass {
                self.marks.pop_if(|(rows, _)| !rows.is_power_of_two());
                self.marks.push((trainer.model.rows(), self.spent.as_secs_f64()));
            }
        }
        Ok(())
    }
}

struct Outcome {
    name: String,
    model: Regression,
    clock: Clock,
}

impl Outcome {
    /// The mean squared error over all the rows, and over the last doubling of them.
    fn errors(&self) -> [Option<f64>; 2] {
        let recent = steady_curve(&self.model, 0).last().map(|point| point.recent);
        [self.model.running_error(0), recent].map(|error| error.map(|error| error.mse))
    }
}

fn charts(outcomes: &[Outcome]) -> [Chart; 2] {
    let lines = |x: fn(&Outcome, u64) -> f64| {
        let line = |outcome: &Outcome| {
            let curve = steady_curve(&outcome.model, 0);
            let curve = curve[curve.len().saturating_sub(POINTS_SHOWN)..].iter();
            Series::new(
                &outcome.name,
                curve.map(|point| (x(outcome, point.rows), point.recent.mse)),
            )
        };
        outcomes.iter().map(line).collect()
    };
    let seconds = |outcome: &Outcome, rows| {
        let mark = outcome.clock.marks.iter().find(|mark| mark.0 >= rows);
        mark.map_or(f64::NAN, |mark| mark.1)
    };
    [
        plot::chart(
            "Error before learning, by rows",
            plot::ROWS_AXIS,
            lines(|_, rows| rows as f64),
        ),
        plot::chart("Error before learning, by time", "seconds spent learning", lines(seconds)),
    ]
}

fn as_json(outcomes: &[Outcome]) -> Result<String> {
    let entry = |outcome: &Outcome| {
        let [mse, recent] = outcome.errors();
        json!({
            "name": outcome.name,
            "method": outcome.model.method().name(),
            "rows": outcome.model.rows(),
            "mse": mse,
            "recent_mse": recent,
            "seconds": outcome.clock.spent.as_secs_f64(),
            "diverged": outcome.clock.has_diverged,
        })
    };
    json_text(&outcomes.iter().map(entry).collect::<Vec<_>>())
}

fn as_table(outcomes: &[Outcome]) -> String {
    let line = |outcome: &Outcome| {
        let Outcome { name, model, clock } = outcome;
        let name = if clock.has_diverged { format!("{name} (diverged)") } else { name.clone() };
        let [mse, recent] = outcome.errors().map(rounded_or_blank);
        [name, model.rows().to_string(), mse, recent, rounded(clock.spent.as_secs_f64())]
    };
    aligned(["method", "rows", "mse", "recent mse", "seconds"], outcomes.iter().map(line))
}

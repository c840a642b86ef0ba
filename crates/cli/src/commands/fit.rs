//! `ksgd fit`

use std::io::{self, IsTerminal, Write};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, bail};
use ksgd::{Options, Regression, Roles, Solver};
use ksgd_data::{Batch, Input};

use crate::args::{self, Period};
use crate::failure::{Failure, is_closed_pipe, wrong_call};
use crate::history::{History, Visit};
use crate::model_options::flag;
use crate::output::{Content, Output, check_outputs, is_standard_output};
use crate::predictions::Predictions;
use crate::sources::{Sources, store_notation};
use crate::text::plural;
use crate::trainer::{Trainer, check_rereading, model_for, require_rows};
use crate::{model_file, plot, report, signals};

pub fn run(args: &args::Fit) -> Result<()> {
    let mut sources = Sources::new(&args.data, &args.reading, &args.running, &args.features.roles)?;
    let outputs = [
        (Content::Model, args.output.as_ref()),
        (Content::Predictions, args.predictions.as_ref()),
        (Content::Plot, args.plot.as_ref()),
    ];
    check_outputs(outputs, sources.paths())?;
    let takes_stdout = args.predictions.iter().chain(&args.plot).any(|x| is_standard_output(x));
    if takes_stdout {
        sources.console.give_way_to_output();
    }
    sources.options.every_row = args.predictions.is_some();
    sources.options.live = args.predictions.is_some() || args.checkpoint_every.is_some();
    sources.options.marks = args.output.is_some() || args.resume.is_some();
    let (model, options) = starting_point(args, &mut sources)?;
    // The program is about to end, and freeing a million names one by one takes long.
    let mut model = ManuallyDrop::new(model);
    signals::catch(&sources.options.stop)?;

    let mut run = Run::new(args, model.as_ref().map(History::of).transpose()?.unwrap_or_default());
    let is_finished = run.learn_all(&mut model, &options, &mut sources)?;
    sources.console.finish();
    let mut model = match require_rows(model.take()) {
        Err(_) if !is_finished => bail!(Failure::Interrupted("stopped before any row".into())),
        model => ManuallyDrop::new(model?),
    };
    run.save(&mut model, &sources)?;
    signals::release();
    if let Some(error) = run.closed_pipe {
        return Err(error);
    }
    run.predictions.map_or(Ok(()), Predictions::finish)?;
    args.plot.iter().try_for_each(|path| plot::save(&plot::learning_curves(&model), path))?;
    let summary = ManuallyDrop::new(model.summary()?);
    let report = report::of(&summary, args.json);
    // A terminal that shows the table has the notes under it.
    if args.json || !(takes_stdout || io::stdout().is_terminal()) {
        summary.notes.iter().for_each(|note| sources.console.note(note));
    }
    if !takes_stdout {
        Output::standard().write(report.as_bytes())?;
    } else if !args.running.quiet {
        io::stderr().write_all(report.as_bytes())?;
    }
    if args.resume.is_some() && args.output.is_none() {
        sources.console.note("the model is not saved; give --output to keep what it has learned");
    }
    if is_finished { Ok(()) } else { Err(interruption(&model, args.output.as_deref(), &sources)) }
}

/// The model to resume, if any, and the options.
fn starting_point(
    args: &args::Fit,
    sources: &mut Sources<'_>,
) -> Result<(Option<Regression>, Options)> {
    let Some(path) = &args.resume else {
        let threads = args.running.threads.unwrap_or(0);
        let options = args.options.applied_to(Options {
            threads,
            na: args.reading.na.clone(),
            ..Options::default()
        })?;
        // A wrong option is reported before a pipe is waited for.
        Regression::new(options.clone())?;
        return Ok((None, options));
    };
    let model = model_file::load(path, args.running.threads)?;
    let saved = model.options().clone();
    let asked = args.options.applied_to(saved.clone())?;
    let ran = Options { method: model.method(), ..saved.clone() };
    let differs = |name| asked.get(name) != saved.get(name) && asked.get(name) != ran.get(name);
    let mut names = Options::TABLE.iter().map(|option| option.name);
    if let Some(name) = names.find(|name| differs(name)) {
        let (flag, path) = (flag(name), path.display());
        return Err(wrong_call(format!("--{flag} differs from what {path} was fitted with")));
    }
    sources.follow(&model)?;
    Ok((Some(model), saved))
}

fn interruption(model: &Regression, output: Option<&Path>, sources: &Sources<'_>) -> anyhow::Error {
    let advice = match output.map(Path::display) {
        Some(path) if sources.has_a_pipe() => format!("--resume {path} takes the rows after them"),
        Some(path) => format!("--resume {path} on the same files goes on from there"),
        None => "with no --output, the model is not saved".into(),
    };
    let rows = plural(model.rows() + model.tally().skipped(), "row");
    Failure::Interrupted(format!("stopped after {rows}; {advice}")).into()
}

/// What lasts from one file to the next.
struct Run<'a> {
    args: &'a args::Fit,
    roles: Roles,
    predictions: Option<Predictions>,
    closed_pipe: Option<anyhow::Error>,
    history: History,
    /// Whether any row was new to the model.
    has_learned: bool,
    rows_unsaved: u64,
    last_save: Instant,
}

impl<'a> Run<'a> {
    fn new(args: &'a args::Fit, history: History) -> Self {
        let (has_learned, last_save) = (history.is_unfinished(), Instant::now());
        Self {
            args,
            roles: args.features.for_library(),
            predictions: None,
            closed_pipe: None,
            history,
            has_learned,
            rows_unsaved: 0,
            last_save,
        }
    }

    /// Goes over the files as often as the model asks, and says whether it came to the end.
    fn learn_all(
        &mut self,
        model: &mut Option<Regression>,
        options: &Options,
        sources: &mut Sources<'_>,
    ) -> Result<bool> {
        loop {
            sources.for_each(|sources, input| {
                let model = model_for(model, &input, &mut self.roles, options, sources)?;
                model.map_or(Ok(()), |model| self.learn(model, input, sources))
            })?;
            let Some(regression) = model else {
                return Ok(!sources.is_stopped());
            };
            if regression.stopped() {
                let rows = plural(regression.rows(), "row");
                sources.console.note(format!("the stop rule was met after {rows}"));
            } else if sources.is_stopped() {
                return Ok(false);
            }
            self.history.end_pass(!(self.has_learned && regression.end_pass()?));
            if self.history.pass == 0 {
                return Ok(true);
            }
        }
    }

    fn learn(&mut self, model: &mut Regression, input: Input, sources: &Sources<'_>) -> Result<()> {
        check_rereading(model, sources)?;
        if !sources.has_a_pipe() {
            model.begin_fit();
        }
        model.track_error(sources.console.is_live() || self.args.plot.is_some());
        let mut visit = self.history.visit(&input, &sources.options, self.args.again)?;
        let mut trainer = Trainer::new(model, &input, &self.roles, sources)?;
        if let Some(visit) = visit.as_ref().filter(|visit| visit.rows_learned() > 0) {
            let (file, rows) = (input.name(), plural(visit.rows_learned(), "row"));
            let all = if visit.has_more() { "" } else { "all " };
            sources
                .note_once(format!("{file}: passing over {all}{rows} that the model has learned"));
            if !visit.has_more() {
                return Ok(());
            }
        }
        if let Some(path) = self.args.predictions.as_ref().filter(|_| self.history.pass == 0) {
            trainer.predictions = Some(Vec::new());
            if self.predictions.is_none() {
                let output = Output::create(path, sources.has_a_pipe())?;
                let targets = trainer.model.target_names();
                self.predictions = Some(Predictions::new(output, targets, &["prediction"])?);
            }
        }
        let is_file = input.fingerprint().is_some();
        sources.read(input, &trainer.bound.selection(), |batch| {
            let first = visit.as_ref().map_or(0, |visit| visit.learned_of(batch));
            let mut start = first;
            // What is left of a file can be read again, but a pipe's rows would be lost.
            while start < batch.rows() && !(is_file && sources.is_stopped()) {
                let end =
                    trainer.learn_part(batch, start..self.end_of_part(start, batch.rows()))?;
                self.write_predictions(&trainer, sources)?;
                if self.is_save_due(end - start) {
                    self.advance(&mut visit, batch, end);
                    self.save(trainer.model, sources)?;
                }
                start = end;
            }
            if start > first {
                self.advance(&mut visit, batch, start);
            }
            if trainer.model.stopped() && self.predictions.is_none() {
                sources.stop();
            }
            sources.console.show_losses(trainer.model);
            Ok(())
        })?;
        visit
            .iter()
            .filter(|_| !sources.is_stopped())
            .for_each(|visit| self.history.end_file(visit));
        Ok(())
    }

    fn advance(&mut self, visit: &mut Option<Visit>, batch: &Batch, end: usize) {
        self.has_learned = true;
        visit.iter_mut().for_each(|visit| self.history.advance(visit, batch, end));
    }

    fn end_of_part(&self, start: usize, rows: usize) -> usize {
        let Some(Period::Rows(every)) = self.args.checkpoint_every else { return rows };
        start + (every - self.rows_unsaved).min((rows - start) as u64) as usize
    }

    /// If nobody reads the predictions any more, the fit stops and its model is still saved.
    fn write_predictions(&mut self, trainer: &Trainer<'_>, sources: &Sources<'_>) -> Result<()> {
        let Some((lines, values)) = self.predictions.as_mut().zip(trainer.predictions.as_ref())
        else {
            return Ok(());
        };
        match lines.write(values) {
            Err(error) if is_closed_pipe(&error) => {
                sources.stop();
                self.closed_pipe = Some(error);
                Ok(())
            }
            written => written,
        }
    }

    fn is_save_due(&mut self, new_rows: usize) -> bool {
        self.rows_unsaved += new_rows as u64;
        self.args.checkpoint_every.is_some_and(|period| match period {
            Period::Rows(every) => self.rows_unsaved >= every,
            Period::Time(every) => self.last_save.elapsed() >= every,
        })
    }

    fn save(&mut self, model: &mut Regression, sources: &Sources<'_>) -> Result<()> {
        let Some(path) = &self.args.output else { return Ok(()) };
        self.history.store(model)?;
        store_notation(&sources.options.notation, model)?;
        model_file::save(model, path)?;
        (self.rows_unsaved, self.last_save) = (0, Instant::now());
        Ok(())
    }
}

//! `ksgd fit`

use std::io::{self, IsTerminal, Write};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, bail};
use ksgd::{Options, Regression, Roles, Solver};
use ksgd_data::{Batch, Format, Input};

use crate::failure::{Failure, is_closed_pipe, wrong_call};
use crate::history::{History, Visit};
use crate::identifiers::Identifiers;
use crate::model_options::flag;
use crate::output::{Content, Output, check_outputs, is_standard_output};
use crate::predictions::Predictions;
use crate::sources::Sources;
use crate::text::plural;
use crate::trainer::{Trainer, model_for, require_rows};
use crate::values::Period;
use crate::{args, model_file, plot, signals};

pub fn run(args: &args::Fit) -> Result<()> {
    let mut sources = Sources::new(&args.data, &args.reading, &args.running, &args.features.roles)?;
    let outputs = [
        (Content::Model, args.output.as_ref()),
        (Content::Predictions, args.predictions.as_ref()),
        (Content::Plot, args.plot.as_ref()),
        (Content::Coefficients, args.report.plot_coefficients.as_ref()),
    ];
    check_outputs(outputs, sources.paths())?;
    let takes_stdout = outputs[1..].iter().filter_map(|x| x.1).any(|x| is_standard_output(x));
    if takes_stdout {
        sources.console.give_way_to_output();
    }
    sources.options.every_row = args.predictions.is_some();
    sources.options.live = args.predictions.is_some() || args.checkpoint_every.is_some();
    sources.options.marks = args.output.is_some() || args.resume.is_some();
    let (model, options) = starting_point(args, &mut sources)?;
    args.report.check(&options)?;
    if options.is_grouped() && args.plot.is_some() {
        return Err(wrong_call("--plot: a fit by group or time has no learning curve"));
    }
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
    let report = args.report.of_model(&model)?;
    // A terminal that shows the table has the notes under it.
    if !report.shows_notes || !(takes_stdout || io::stdout().is_terminal()) {
        report.notes.iter().for_each(|note| sources.console.note(note));
    }
    if !takes_stdout {
        Output::standard().write(report.text.as_bytes())?;
    } else if !args.running.quiet {
        io::stderr().write_all(report.text.as_bytes())?;
    }
    if args.resume.is_some() && args.output.is_none() {
        sources.console.note("the model is not saved; give --output to keep what it has learned");
    }
    if is_finished { Ok(()) } else { Err(interruption(&model, args.output.as_deref(), &sources)) }
}

/// The model to resume, if any, and the options.
fn starting_point(
    args: &args::Fit,
    sources: &mut Sources,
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
    sources.options.follow(&model)?;
    Ok((Some(model), saved))
}

fn interruption(model: &Regression, output: Option<&Path>, sources: &Sources) -> anyhow::Error {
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
    predicted_classes: Vec<String>,
    closed_pipe: Option<anyhow::Error>,
    history: History,
    identifiers: Identifiers,
    /// Whether any row was new to the model.
    has_learned: bool,
    has_begun: bool,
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
            predicted_classes: Vec::new(),
            closed_pipe: None,
            history,
            identifiers: Identifiers::default(),
            has_learned,
            has_begun: false,
            rows_unsaved: 0,
            last_save,
        }
    }

    /// Goes over the files as often as the model asks, and says whether it came to the end.
    fn learn_all(
        &mut self,
        model: &mut Option<Regression>,
        options: &Options,
        sources: &mut Sources,
    ) -> Result<bool> {
        loop {
            sources.for_each(|sources, input| {
                if model.is_none() && !input.has_no_values() {
                    self.identifiers = Identifiers::new(&input, &self.roles, options, sources)?;
                }
                let model = model_for(model, &input, &mut self.roles, options, sources)?;
                model.map_or(Ok(()), |model| self.learn(model, input, sources))
            })?;
            if !sources.is_stopped() {
                self.identifiers.judge(sources)?;
            }
            let Some(regression) = model else {
                return Ok(!sources.is_stopped());
            };
            // A pipe's rows cannot be read again, so their passes are finished even after a signal.
            let must_finish =
                regression.stopped() || (sources.has_a_pipe() && regression.has_cached_rows());
            let is_interrupted = || sources.is_stopped() && !must_finish;
            if regression.stopped() {
                let rows = plural(regression.rows(), "row");
                sources.console.note(format!("the stop rule was met after {rows}"));
            } else if is_interrupted() {
                return Ok(false);
            }
            let mut goes_on = self.has_learned && regression.end_pass()?;
            while goes_on && !is_interrupted() && regression.replay()? {
                goes_on = regression.end_pass()?;
            }
            self.history.end_pass(!goes_on);
            if !goes_on {
                return Ok(regression.stopped() || !(must_finish && sources.is_stopped()));
            }
            sources.require_files("this fit needs the rows again")?;
        }
    }

    /// Tells the model whether its rows can come again: from the files, or from its own cache.
    fn begin(&mut self, model: &mut Regression, input: &Input, sources: &Sources) -> Result<()> {
        let args = self.args;
        // A checkpoint holds no cache, and a pipe that is answered as it comes may never end.
        let is_stream = sources.has_a_pipe() && args.predictions.is_some() && !model.needs_replay();
        let may_cache =
            !(self.history.is_unfinished() || args.checkpoint_every.is_some() || is_stream);
        let is_text = matches!(input.format(), Format::Table | Format::Svmlight);
        if !sources.has_a_pipe() {
            model.begin_fit();
        }
        if may_cache && (is_text || sources.has_a_pipe()) {
            model.cache_rows();
        } else if model.needs_replay() {
            sources.require_files("a fit with checkpoints and several passes needs files")?;
        }
        model
            .track_error(sources.console.is_live() || args.plot.is_some() || args.resume.is_some());
        Ok(())
    }

    fn learn(&mut self, model: &mut Regression, input: Input, sources: &Sources) -> Result<()> {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.begin(model, &input, sources)?;
        }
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
            // The header of a classifier waits for the classes of the first rows.
            if trainer.model.classes().is_none() {
                self.open_predictions(path, trainer.model, sources)?;
            }
        }
        let is_file = input.fingerprint().is_some();
        let mut selection = trainer.bound.selection();
        self.identifiers.bind(&input, &mut selection)?;
        sources.read(input, &selection, |batch| {
            self.identifiers.add(batch, sources)?;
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

    fn open_predictions(
        &mut self,
        path: &Path,
        model: &Regression,
        sources: &Sources,
    ) -> Result<()> {
        let (targets, classes) = (model.target_names(), model.classes().unwrap_or_default());
        // A stand-in for the second class may give way to it.
        let meaning = |classes: &[String]| (classes.len(), classes.first().cloned());
        if self.predictions.is_none() {
            let output = Output::create(path, sources.has_a_pipe())?;
            self.predictions = Some(Predictions::new(output, &[], targets, &["prediction"])?);
            self.predicted_classes = classes;
        } else if meaning(&classes) != meaning(&self.predicted_classes) {
            bail!(
                "--predictions: a new class changes what its columns mean; list them all with --classes"
            );
        }
        Ok(())
    }

    /// If nobody reads the predictions any more, the fit stops and its model is still saved.
    fn write_predictions(&mut self, trainer: &Trainer<'_>, sources: &Sources) -> Result<()> {
        if let Some(path) = self.args.predictions.as_ref().filter(|_| trainer.predictions.is_some())
        {
            self.open_predictions(path, trainer.model, sources)?;
        }
        let Some((lines, values)) = self.predictions.as_mut().zip(trainer.predictions.as_ref())
        else {
            return Ok(());
        };
        match lines.write(Default::default(), values.clone()) {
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

    fn save(&mut self, model: &mut Regression, sources: &Sources) -> Result<()> {
        let Some(path) = &self.args.output else { return Ok(()) };
        self.history.store(model)?;
        sources.options.notation.store(model);
        model_file::save(model, path)?;
        (self.rows_unsaved, self.last_save) = (0, Instant::now());
        Ok(())
    }
}

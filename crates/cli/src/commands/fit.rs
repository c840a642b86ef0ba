//! `ksgd fit`

use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, bail};
use ksgd::{Options, Regression, Solver};
use ksgd_data::Input;

use crate::args::{self, Period};
use crate::failure::{Failure, is_closed_pipe, wrong_call};
use crate::model_options::flag;
use crate::output::{Output, check_model_output, check_outputs};
use crate::plot;
use crate::predictions::Predictions;
use crate::recipe::{FileBegun, Model};
use crate::report;
use crate::sources::{Sources, is_standard_stream};
use crate::spelling::Spellings;
use crate::text::plural;
use crate::trainer::{Trainer, check_rereading, model_for, require_rows, with_haar_ranges};

pub fn run(args: &args::Fit) -> Result<()> {
    let mut sources = Sources::new(&args.data, &args.reading, &args.running, &args.features.roles)?;
    check_model_output(args.output.as_ref(), &args.data)?;
    let others = args.data.iter().chain(&args.resume).chain(&args.output);
    check_outputs(args.predictions.iter().chain(&args.plot), others)?;
    let takes_stdout = args.predictions.iter().chain(&args.plot).any(|x| is_standard_stream(x));
    if takes_stdout {
        sources.console.give_way_to_output();
    }
    sources.options.every_row = args.predictions.is_some();
    sources.options.live = args.predictions.is_some() || args.checkpoint_every.is_some();
    let (model, options) = starting_point(args, &mut sources)?;
    // The program is about to end, and freeing a million names one by one takes long.
    let mut model = ManuallyDrop::new(model);
    sources.stop_on_interrupt()?;

    let mut run = Run::new(args);
    let is_finished = run.learn_all(&mut model, &options, &mut sources)?;
    sources.console.finish();
    let mut model = match require_rows(model.take()) {
        Err(_) if !is_finished => bail!(Failure::Interrupted("stopped before any row".into())),
        model => ManuallyDrop::new(model?),
    };
    args.output.iter().try_for_each(|path| model.save(path))?;
    note_look_alikes(&model, &sources);
    if let Some(error) = run.closed_pipe {
        return Err(error);
    }
    run.predictions.map_or(Ok(()), Predictions::finish)?;
    args.plot
        .iter()
        .try_for_each(|path| plot::save(&plot::learning_curves(&model.regression), path))?;
    let report = report::of(&model, args.json)?;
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

/// The model to resume or one with its wavelets' ranges, if either is asked for, and the options.
fn starting_point(args: &args::Fit, sources: &mut Sources<'_>) -> Result<(Option<Model>, Options)> {
    let Some(path) = &args.resume else {
        let threads = args.running.threads.unwrap_or(0);
        let options = args.options.applied_to(Options { threads, ..Options::default() })?;
        // A wrong option is reported before a pipe is waited for.
        Regression::new(options.clone())?;
        return Ok((with_haar_ranges(sources, &args.features, &options)?, options));
    };
    let model = Model::load(path, args.running.threads)?;
    let saved = model.regression.options().clone();
    let asked = args.options.applied_to(saved.clone())?;
    let ran = Options { method: model.regression.method(), ..saved.clone() };
    let differs = |name| asked.get(name) != saved.get(name) && asked.get(name) != ran.get(name);
    let haar = args.features.haar.filter(|&finest| Some(finest) != model.recipe.haar);
    let mut names = Options::TABLE.iter().map(|option| option.name);
    if let Some(name) = names.find(|name| differs(name)).or(haar.map(|_| "haar")) {
        let (flag, path) = (flag(name), path.display());
        return Err(wrong_call(format!("--{flag} differs from what {path} was fitted with")));
    }
    sources.expect_columns_of(&model.recipe);
    Ok((Some(model), saved))
}

/// Among very many levels, such as ids, some look alike by chance.
fn note_look_alikes(model: &Model, sources: &Sources<'_>) {
    const MOST_LEVELS: usize = 10_000;
    for (name, factor) in model.recipe.factors().filter(|(_, x)| x.levels.len() <= MOST_LEVELS) {
        if let Some(clash) = Spellings::of(factor.levels.keys()).first_clash {
            let [one, other] = clash.map(|level| factor.levels.keys()[level].clone());
            sources.console.note(format!(
                "column {name:?} has both {one:?} and {other:?}, which count as different levels"
            ));
        }
    }
}

fn interruption(model: &Model, output: Option<&Path>, sources: &Sources<'_>) -> anyhow::Error {
    let advice = match output.map(Path::display) {
        Some(path) if sources.has_a_pipe() => format!("--resume {path} takes the rows after them"),
        Some(path) => format!("--resume {path} on the same files goes on from there"),
        None => "with no --output, the model is not saved".into(),
    };
    let rows = plural(model.regression.rows() + model.recipe.skipped, "row");
    Failure::Interrupted(format!("stopped after {rows}; {advice}")).into()
}

/// What lasts from one file to the next.
struct Run<'a> {
    args: &'a args::Fit,
    predictions: Option<Predictions>,
    closed_pipe: Option<anyhow::Error>,
    /// Which of the recipe's begun files this pass has come to.
    files_seen: Vec<usize>,
    rows_unsaved: u64,
    last_save: Instant,
}

impl<'a> Run<'a> {
    fn new(args: &'a args::Fit) -> Self {
        let (files_seen, last_save) = (Vec::new(), Instant::now());
        Self { args, predictions: None, closed_pipe: None, files_seen, rows_unsaved: 0, last_save }
    }

    /// Goes over the files as often as the model asks, and says whether it came to the end.
    fn learn_all(
        &mut self,
        model: &mut Option<Model>,
        options: &Options,
        sources: &mut Sources<'_>,
    ) -> Result<bool> {
        loop {
            self.files_seen.clear();
            sources.for_each(|sources, input| {
                let model = model_for(model, &input, &self.args.features, options)?;
                model.map_or(Ok(()), |model| self.learn(model, input, sources))
            })?;
            let Some(Model { regression, recipe }) = model else {
                return Ok(!sources.is_stopped());
            };
            if regression.stopped() {
                let rows = plural(regression.rows(), "row");
                sources.console.note(format!("the stop rule was met after {rows}"));
            } else if sources.is_stopped() {
                return Ok(false);
            }
            recipe.files_begun.clear();
            recipe.pass = if regression.end_pass()? { recipe.pass + 1 } else { 0 };
            if recipe.pass == 0 {
                return Ok(true);
            }
        }
    }

    fn learn(&mut self, model: &mut Model, input: Input, sources: &Sources<'_>) -> Result<()> {
        check_rereading(model, sources)?;
        if !sources.has_a_pipe() {
            model.regression.begin_fit();
        }
        model.regression.track_error(sources.console.is_live() || self.args.plot.is_some());
        let begun = input.fingerprint().map(|fingerprint| self.begin_file(model, fingerprint));
        let learned = begun.map_or(0, |file| model.recipe.files_begun[file].rows);
        if learned > 0 {
            let (file, rows) = (input.name(), plural(learned, "row"));
            sources.console.note(format!("{file}: passing over {rows} that the model has learned"));
        }
        let mut trainer = Trainer::new(model, &input, &self.args.features, sources)?;
        if let Some(path) =
            self.args.predictions.as_ref().filter(|_| trainer.model.recipe.pass == 0)
        {
            trainer.predictions = Some(Vec::new());
            if self.predictions.is_none() {
                let output = Output::create(path, sources.has_a_pipe())?;
                let targets = trainer.model.regression.target_names();
                self.predictions = Some(Predictions::new(output, targets, &["prediction"])?);
            }
        }
        sources.read(input, &trainer.encoder.selection().clone(), |batch| {
            let mut start =
                learned.saturating_sub(batch.rows_before()).min(batch.rows() as u64) as usize;
            // What is left of a file can be read again, but a pipe's rows would be lost.
            while start < batch.rows() && !(begun.is_some() && sources.is_stopped()) {
                let end =
                    trainer.learn_part(batch, start..self.end_of_part(start, batch.rows()))?;
                if let Some(file) = begun {
                    trainer.model.recipe.files_begun[file].rows = batch.rows_before() + end as u64;
                }
                self.write_predictions(&trainer, sources)?;
                self.save_if_due(trainer.model, end - start)?;
                start = end;
            }
            if trainer.model.regression.stopped() && self.predictions.is_none() {
                sources.stop();
            }
            sources.console.show_losses(&trainer.model.regression);
            Ok(())
        })
    }

    /// The recipe's record of this file: that of an unfinished run, or else a new one.
    fn begin_file(&mut self, model: &mut Model, fingerprint: (u64, u32)) -> usize {
        let files = &mut model.recipe.files_begun;
        let is_it =
            |x: &usize| files[*x].fingerprint == fingerprint && !self.files_seen.contains(x);
        let file = (0..files.len()).find(is_it).unwrap_or(files.len());
        if file == files.len() {
            files.push(FileBegun { fingerprint, rows: 0 });
        }
        self.files_seen.push(file);
        file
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
        match lines.write(trainer.encoder.covered(), values) {
            Err(error) if is_closed_pipe(&error) => {
                sources.stop();
                self.closed_pipe = Some(error);
                Ok(())
            }
            written => written,
        }
    }

    fn save_if_due(&mut self, model: &mut Model, new_rows: usize) -> Result<()> {
        self.rows_unsaved += new_rows as u64;
        let is_due = self.args.checkpoint_every.is_some_and(|period| match period {
            Period::Rows(every) => self.rows_unsaved >= every,
            Period::Time(every) => self.last_save.elapsed() >= every,
        });
        if let Some(path) = self.args.output.as_ref().filter(|_| is_due) {
            model.save(path)?;
            (self.rows_unsaved, self.last_save) = (0, Instant::now());
        }
        Ok(())
    }
}

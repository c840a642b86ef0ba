//! `ksgd rolling`

use anyhow::{Result, bail};
use ksgd::{Groups, Options, Purpose, Rolling, Tally};
use ksgd_data::Bound;

use crate::output::Output;
use crate::sources::Sources;
use crate::{args, fit_tables};

/// A pipe that brings fewer rows at once is slower than we are, so its lines should not wait.
const LIVE_ROWS: usize = 1024;
const WRITE_BYTES: usize = 1 << 16;

pub fn run(args: &args::Rolling) -> Result<()> {
    let mut sources = Sources::new(&args.data, &args.reading, &args.running, &args.features.roles)?;
    (sources.options.live, sources.options.every_row) = (true, true);
    sources.console.give_way_to_output();
    let (threads, na) = (args.running.threads.unwrap_or(0), args.reading.na.clone());
    let options = args.options.applied_to(Options { threads, na, ..Options::default() })?;
    // A wrong option is reported before a pipe is waited for.
    Groups::new(0, &options)?;

    let (roles, mut tally) = (args.features.for_library(), Tally::default());
    let mut lines: Option<Lines> = None;
    let outcome = sources.for_each(|sources, input| {
        let lines = match &mut lines {
            Some(lines) => lines,
            None if input.has_no_values() => return Ok(()),
            None => {
                let rolling = Rolling::for_schema(options.clone(), &input.schema(), &roles)?;
                let mut rolling = rolling.with_statistics(args.statistics);
                rolling.bind(&input.schema(), &roles)?;
                survey(&mut rolling, &roles, sources)?;
                lines.insert(Lines { rolling, output: Output::standard(), has_header: false })
            }
        };
        let mut bound = Bound::new(&input, lines.rolling.bind(&input.schema(), &roles)?);
        sources.read(input, &bound.selection(), |batch| {
            bound.give_all(batch, |bound, rows| {
                bound.give(batch, rows, |bound, frame| lines.rolling.add(bound, frame))
            })?;
            let is_live = sources.has_a_pipe() && batch.rows() < LIVE_ROWS;
            if is_live || lines.rolling.is_ready() { lines.write() } else { Ok(()) }
        })?;
        tally.merge(bound.model_frame.tally());
        Ok(())
    });
    // The rows before a bad one still get their lines.
    outcome.and(lines.as_mut().map_or(Ok(()), Lines::write))?;
    sources.console.finish();
    let Some(lines) = lines else { bail!("there are no rows with values to learn from") };
    let notes = lines.rolling.model().table_notes().into_iter().chain(tally.notes(Purpose::Learn));
    notes.for_each(|note| sources.console.note(note));
    Ok(())
}

/// Reads the files once for their levels, if a term has any.
fn survey(rolling: &mut Rolling, roles: &ksgd::Roles, sources: &Sources) -> Result<()> {
    if !rolling.needs_survey() {
        return Ok(());
    }
    sources
        .require_files("the header needs every level of a text column; see --use and --ignore")?;
    let mut options = sources.options.clone();
    for index in 0..sources.paths().len() {
        let input = sources.files.open(index, &mut options)?;
        if input.has_no_values() {
            continue;
        }
        let mut bound = Bound::new(&input, rolling.bind(&input.schema(), roles)?);
        let mut batches = input.read(&bound.selection())?;
        while let Some(batch) = batches.next_batch()? {
            bound.give_all(batch, |bound, rows| {
                bound.give(batch, rows, |bound, frame| rolling.survey(bound, frame))
            })?;
        }
    }
    Ok(())
}

struct Lines {
    rolling: Rolling,
    output: Output,
    has_header: bool,
}

impl Lines {
    /// Writes the lines of the rows so far.
    fn write(&mut self) -> Result<()> {
        let (table, model) = (self.rolling.take(), self.rolling.model());
        let mut text = String::new();
        if !self.has_header && table.lines() > 0 {
            text = fit_tables::header(
                model.options().group.iter().chain(&model.options().time),
                &table,
            );
            self.has_header = true;
        }
        for index in 0..table.lines() {
            let time = table.times.get(index).map(|&time| self.rolling.time_text(time));
            fit_tables::write_line(model, &table, index, time.as_deref(), &mut text);
            if text.len() >= WRITE_BYTES {
                self.output.write(text.as_bytes())?;
                text.clear();
            }
        }
        self.output.write(text.as_bytes())
    }
}

//! Which files a model has learned and how far, so that `--resume` learns no row twice.

use anyhow::{Context, Result, bail};
use ksgd::Regression;
use ksgd_data::{Batch, Input, Likeness, Mark, ReadOptions, Signature};
use serde::{Deserialize, Serialize};

use crate::text::plural;

const KEY: &str = "files";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// The pass that an unfinished fit is in, and the files that it has come to in that pass.
    pub pass: usize,
    begun: Vec<Record>,
    /// The files of earlier fits.
    learned: Vec<Record>,
    /// The names of the models that `merge` made this one from.
    pub merged_from: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    rows: u64,
    /// All that 0.1.0 knew a file by.
    #[serde(skip_serializing_if = "Option::is_none")]
    fingerprint: Option<(u64, u32)>,
    mark: Mark,
    is_whole: bool,
    opening: u32,
    path: u32,
    likeness: Likeness,
    /// Which of the learned files has grown into this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    extends: Option<usize>,
    /// Whether this pass has come to the file. One that a call names twice is learned twice.
    #[serde(skip)]
    is_met: bool,
}

/// A file that is being read.
pub struct Visit {
    signature: Signature,
    /// What the model had learned of it.
    before: Record,
    has_more: bool,
    /// Its place among the begun files, once it has one.
    slot: Option<usize>,
}

impl History {
    pub fn of(model: &Regression) -> Result<Self> {
        serde_json::from_str(model.metadata(KEY).unwrap_or("{}"))
            .context("the model's list of files cannot be read")
    }

    pub fn store(&self, model: &mut Regression) -> Result<()> {
        model.set_metadata(KEY, serde_json::to_string(self)?);
        Ok(())
    }

    pub fn is_unfinished(&self) -> bool {
        self.pass > 0 || !self.begun.is_empty()
    }

    /// Finds how much of a file has been learned. With `again`, only an unfinished fit counts.
    pub fn visit(
        &mut self,
        input: &Input,
        options: &ReadOptions,
        again: bool,
    ) -> Result<Option<Visit>> {
        let Some(signature) = input.signature() else { return Ok(None) };
        let visit = |before, has_more, slot| {
            Some(Visit { signature: signature.clone(), before, has_more, slot })
        };
        if let Some((slot, has_more)) = meet(&mut self.begun, input, signature, options)? {
            let record = self.begun[slot].clone();
            if let Some(earlier) = record.extends.and_then(|index| self.learned.get_mut(index)) {
                earlier.is_met = true;
            }
            return Ok(visit(record, has_more, Some(slot)));
        }
        if again {
            return Ok(visit(Record::default(), true, None));
        }
        let is_here = |record: &Record| record.path == signature.path_checksum();
        let is_alike = |record: &Record| signature.resembles(&record.likeness);
        refuse_changed(&self.begun, input, |record| match record.fingerprint {
            Some((_, start)) => input.fingerprint().is_some_and(|(_, ours)| ours == start),
            None if record.is_whole => is_here(record) && is_alike(record),
            None => is_here(record) || is_alike(record),
        })?;
        if let Some((index, has_more)) = meet(&mut self.learned, input, signature, options)? {
            let record = Record { extends: Some(index), ..self.learned[index].clone() };
            return Ok(visit(record, has_more, None));
        }
        refuse_changed(&self.learned, input, |record| is_here(record) && is_alike(record))?;
        Ok(visit(Record::default(), true, None))
    }

    /// Records that a file has been learned up to row `end` of `batch`.
    pub fn advance(&mut self, visit: &mut Visit, batch: &Batch, end: usize) {
        let slot = *visit.slot.get_or_insert(self.begun.len());
        if slot == self.begun.len() {
            self.begun.push(Record {
                extends: visit.before.extends,
                is_met: true,
                ..Record::default()
            });
        }
        let (record, signature) = (&mut self.begun[slot], &visit.signature);
        (record.rows, record.mark) = (batch.rows_before() + end as u64, batch.mark(end));
        (record.fingerprint, record.is_whole) = (None, false);
        (record.opening, record.path) =
            (signature.opening(&record.mark), signature.path_checksum());
        record.likeness = signature.likeness();
    }

    pub fn end_file(&mut self, visit: &Visit) {
        if let Some(slot) = visit.slot {
            self.begun[slot].is_whole = true;
        }
    }

    /// The files that the next pass will read again are forgotten, and the others count as learned.
    pub fn end_pass(&mut self, is_last: bool) {
        for record in self.begun.drain(..).filter(|record| is_last || !record.is_met) {
            let (earlier, record) = (record.extends, Record { extends: None, ..record });
            match earlier.and_then(|index| self.learned.get_mut(index)) {
                Some(earlier) => *earlier = record,
                None => self.learned.push(record),
            }
        }
        self.merged_from.clear();
        self.learned.iter_mut().for_each(|record| record.is_met = false);
        self.pass = if is_last { 0 } else { self.pass + 1 };
    }

    /// Adds the files of a model that is merged into this one.
    pub fn merge(&mut self, mut other: Self) {
        other.end_pass(true);
        self.learned.append(&mut other.learned);
    }
}

/// The record that goes furthest into the file among those not yet met, and whether rows follow.
fn meet(
    records: &mut [Record],
    input: &Input,
    signature: &Signature,
    options: &ReadOptions,
) -> Result<Option<(usize, bool)>> {
    let open = || (0..records.len()).filter(|&index| !records[index].is_met);
    let may_be_it = |record: &Record| {
        record.fingerprint.is_none() && record.opening == signature.opening(&record.mark)
    };
    let likely: Vec<_> = open().filter(|&index| may_be_it(&records[index])).collect();
    let marks: Vec<_> = likely.iter().map(|&index| records[index].mark).collect();
    let found = match input.furthest(&marks, options)? {
        Some((index, has_more)) => Some((likely[index], has_more)),
        None => open().find(|&x| records[x].fingerprint == input.fingerprint()).map(|x| (x, true)),
    };
    Ok(found.map(|(index, has_more)| {
        records[index].is_met = true;
        (index, has_more || !records[index].is_whole)
    }))
}

fn refuse_changed(
    records: &[Record],
    input: &Input,
    is_it: impl Fn(&Record) -> bool,
) -> Result<()> {
    if let Some(record) = records.iter().rfind(|record| !record.is_met && is_it(record)) {
        bail!(
            "{} has changed within the {} that the model has learned of it; fit without --resume, \
             or give --again to learn all its rows as new ones",
            input.name(),
            plural(record.rows, "row")
        );
    }
    Ok(())
}

impl Visit {
    pub fn rows_learned(&self) -> u64 {
        self.before.rows
    }

    pub fn has_more(&self) -> bool {
        self.has_more
    }

    /// How many of the batch's rows the model had learned.
    pub fn learned_of(&self, batch: &Batch) -> usize {
        match self.before.fingerprint {
            Some(_) => {
                self.before.rows.saturating_sub(batch.rows_before()).min(batch.rows() as u64)
                    as usize
            }
            None => batch.rows_before_mark(&self.before.mark),
        }
    }
}

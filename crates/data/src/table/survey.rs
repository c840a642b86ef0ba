//! What the sampled rows of a table hold.

use std::borrow::Cow;

use foldhash::HashSet;

use super::fields::{Fields, Syntax};
use super::is_totals_label;
use super::rows::joined;
use crate::batch::normalised;
use crate::notation::Na;
use crate::number::{plain, whole};
use crate::tally::Tally;
use crate::{Kind, Result};

type Cells<'a> = [Cow<'a, [u8]>];

pub(super) struct Survey<'a> {
    pub tallies: Vec<Tally<'a>>,
    /// How many columns there are up to the last that has anything in it.
    pub used_width: usize,
    pub has_total_as_level: bool,
}

impl<'a> Survey<'a> {
    pub fn of(
        rows: &'a [u8],
        syntax: Syntax,
        width: usize,
        header: &[Vec<Cow<'_, [u8]>>],
        na: &Na,
    ) -> Self {
        let names = header.first().map(|names| joined(names)).unwrap_or_default();
        let first_name = header.first().map_or(&[][..], |names| &names[0]);
        let with = |tallies| {
            let mut survey = Self { tallies, used_width: 0, has_total_as_level: false };
            let mut fields = Fields::new(rows, syntax);
            while fields.begin_row() {
                // Joined files repeat the header.
                let start = &rows[fields.start..];
                if !first_name.is_empty()
                    && start.strip_prefix(b"\"").unwrap_or(start).starts_with(first_name)
                {
                    let mut ahead = fields.clone();
                    if ahead.rest_of_row().is_ok_and(|cells| joined(&cells) == names) {
                        fields = ahead;
                        continue;
                    }
                }
                if survey.add_row(&mut fields, na).is_err() {
                    break;
                }
            }
            survey
        };
        let survey = with(vec![Tally::default(); width]);
        if !survey.tallies.iter().any(Tally::is_in_doubt) {
            return survey;
        }
        let anew =
            |x: &Tally<'_>| if x.is_in_doubt() { Tally::thorough() } else { Tally::default() };
        with(survey.tallies.iter().map(anew).collect())
    }

    fn add_row(&mut self, fields: &mut Fields<'a>, na: &Na) -> Result<()> {
        for column in 0.. {
            let mut span = fields.span();
            let is_plain = plain(fields.text, span.clone(), b'.').is_some();
            let cell = fields.cell(&mut span)?;
            if !cell.is_empty() && column < self.tallies.len() {
                self.used_width = self.used_width.max(column + 1);
                self.has_total_as_level |= !is_plain && is_totals_label(&cell);
                self.tallies[column].add(cell, is_plain, na);
            }
            if fields.close(span.end) {
                break;
            }
        }
        Ok(())
    }

    /// The columns, less those at the end with neither a name nor a value.
    pub fn columns(
        &self,
        header: Option<&Cells<'_>>,
        has_labels: bool,
        is_whole_input: bool,
    ) -> Result<Vec<(String, Kind)>> {
        let width = header.map_or(self.used_width, |header| {
            let named = header.iter().rposition(|name| !name.is_empty()).map_or(0, |x| x + 1);
            named.max(self.used_width.min(header.len()))
        });
        // pandas writes no name above its index, and gives it this one on reading it back.
        let is_named = |name: &Cow<'_, [u8]>| !name.is_empty() && !name.starts_with(b"Unnamed: ");
        let unnamed = header.and_then(|header| header.iter().position(is_named)).unwrap_or(0);
        let name = |column: usize| {
            let Some(header) = header else { return Ok(String::new()) };
            let name = &*header[column];
            let is_taken = || header.contains(&(column + 1).to_string().as_bytes().into());
            if name.is_empty() && column < unnamed.min(MOST_LABELS) && is_taken() {
                return Ok(format!("Unnamed: {column}"));
            }
            // NumPy's savetxt puts "# " before the header.
            normalised(name.strip_prefix(b"# ").filter(|_| column == 0).unwrap_or(name))
        };
        let kind = |column: usize| match self.tallies[column].kind(is_whole_input) {
            _ if has_labels && column == 0 => Kind::RowLabels,
            Kind::Number | Kind::Identifier if column < unnamed => Kind::RowLabels,
            Kind::Text if column < unnamed && unnamed > 1 => Kind::RowLabels,
            kind => kind,
        };
        (0..width).map(|column| Ok((name(column)?, kind(column)))).collect()
    }
}

/// Each costs a search of the header.
const MOST_LABELS: usize = 16;

/// Whether the first fields are the labels that R's `write.table` puts there: all different, and
/// either quoted or the rows' numbers. A decimal comma could make `1,5` look like the latter.
pub(super) fn starts_with_labels(rows: &[u8], syntax: Syntax) -> bool {
    let (mut fields, mut seen) = (Fields::new(rows, syntax), HashSet::default());
    while fields.begin_row() {
        let is_quoted = rows[fields.start] == b'"';
        let Ok((mut cells, _)) = fields.ends_of_row(1) else { return false };
        let label = cells.swap_remove(0);
        let is_next = whole(&label, 0..label.len()) == Some(seen.len() as u64 + 1);
        if !label.is_empty()
            && !((is_quoted || (is_next && syntax.delimiter != b',')) && seen.insert(label))
        {
            return false;
        }
    }
    true
}

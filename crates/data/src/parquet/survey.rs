//! What the columns of a Parquet file hold.

use std::fs::File;
use std::path::PathBuf;

use foldhash::HashMap;
use parquet::basic::ConvertedType;
use parquet::data_type::ByteArray;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;

use super::arrow::{Annotation, annotations, pandas_index};
use super::calendar::is_utc;
use super::column::{Cells, Meaning, meaning, read};
use crate::column::check_width;
use crate::notation::{Na, number_styles};
use crate::number::Style;
use crate::positioned::Positioned;
use crate::tally::Tally;
use crate::{Columns, Kind, Notation, ReadOptions, Result};

/// A text column is judged by so many values, or by those in so many rows.
const SAMPLE_VALUES: usize = 8192;
const MOST_ROWS: usize = 32 * SAMPLE_VALUES;
const MOST_FILES: usize = 256;

type Reader = SerializedFileReader<Positioned>;

pub(super) struct Survey {
    pub columns: Columns,
    pub meanings: Vec<Meaning>,
    pub styles: Vec<Style>,
    /// By column, the time zones other than UTC.
    pub zones: HashMap<usize, String>,
    pub notation: Notation,
}

/// What has been seen of one column, over row groups and files.
#[derive(Default)]
struct Sample {
    /// Known as soon as a value turns up, unless that is text.
    kind: Option<Kind>,
    texts: Vec<ByteArray>,
    rows: usize,
}

impl Survey {
    pub fn of(file: &Reader, later: &[PathBuf], options: &ReadOptions) -> Result<Self> {
        let metadata = file.metadata().file_metadata();
        let schema = metadata.schema_descr().columns();
        check_width(schema.len() as u64)?;
        let names: Vec<_> = schema.iter().map(|column| name_of(column)).collect();
        let labels = pandas_index(metadata).unwrap_or_default();
        let begin = |name: &String| {
            let is_labels = labels.contains(name) || name.starts_with("__index_level_");
            Sample { kind: is_labels.then_some(Kind::RowLabels), ..Sample::default() }
        };
        let mut samples: Vec<_> = names.iter().map(begin).collect();
        samples.iter_mut().enumerate().try_for_each(|(index, sample)| sample.add(file, index))?;
        for path in later.iter().take(MOST_FILES).filter(|path| path.is_file()) {
            if samples.iter().all(Sample::is_enough) {
                break;
            }
            // A file that cannot be read says so when its turn comes.
            let _ = add_file(path, &names, &mut samples);
        }

        let na = Na::new(options);
        let tally = |sample| Sample::tally(sample, &na);
        let tallies: Vec<_> = samples.iter().map(tally).collect();
        let is_all = |sample: &Sample| !sample.is_enough() && later.len() <= MOST_FILES;
        let kinds =
            samples.iter().zip(&tallies).map(|(x, y)| x.kind.unwrap_or_else(|| y.kind(is_all(x))));
        let columns = Columns::new(names.into_iter().zip(kinds));
        let (styles, notation) = number_styles(&columns, &tallies, None, options)?;

        let (annotations, mut zones) =
            (annotations(metadata).unwrap_or_default(), HashMap::default());
        let mut meanings: Vec<_> = schema.iter().map(|column| meaning(column)).collect();
        for (index, meaning) in meanings.iter_mut().enumerate() {
            match (*meaning, annotations.get(&columns[index].name), options.notation.stored_times) {
                (Meaning::Time { .. }, _, true) => *meaning = Meaning::Plain,
                (Meaning::Plain, Some(&Annotation::Duration(per_second)), false) => {
                    *meaning = Meaning::Scaled(per_second as f64);
                }
                (Meaning::Time { .. }, Some(Annotation::Zone(zone)), _) if !is_utc(zone) => {
                    zones.insert(index, zone.clone());
                }
                _ => {}
            }
        }
        Ok(Self { columns, meanings, styles, zones, notation })
    }
}

fn name_of(column: &ColumnDescriptor) -> String {
    let is_list = column.max_rep_level() > 0;
    if is_list { column.path().parts()[0].clone() } else { column.path().string() }
}

fn add_file(path: &PathBuf, names: &[String], samples: &mut [Sample]) -> Result<()> {
    let file = Reader::new(Positioned::new(File::open(path)?))?;
    let schema = file.metadata().file_metadata().schema_descr().columns();
    let places: HashMap<_, _> = schema.iter().map(|column| name_of(column)).zip(0..).collect();
    let mut shared = samples.iter_mut().zip(names).filter_map(|(x, y)| Some((x, *places.get(y)?)));
    shared.try_for_each(|(sample, index)| sample.add(&file, index))
}

impl Sample {
    fn is_enough(&self) -> bool {
        self.kind.is_some() || self.texts.len() >= SAMPLE_VALUES || self.rows >= MOST_ROWS
    }

    fn tally<'a>(&'a self, na: &Na) -> Tally<'a> {
        Tally::of(self.texts.iter().map(|text| text.data().trim_ascii()), na)
    }

    fn add(&mut self, file: &Reader, index: usize) -> Result<()> {
        let column = file.metadata().file_metadata().schema_descr().column(index);
        let meaning = meaning(&column);
        if meaning == Meaning::Other {
            self.kind.get_or_insert(Kind::Unreadable);
        }
        for (number, group) in file.metadata().row_groups().iter().enumerate() {
            if self.is_enough() || meaning == Meaning::Null {
                break;
            }
            let mut left = usize::try_from(group.num_rows()).unwrap_or(0);
            let nulls = group.column(index).statistics().and_then(|known| known.null_count_opt());
            match meaning {
                _ if left == 0 || nulls == Some(left as u64) => continue,
                Meaning::Text => {}
                Meaning::Time { .. } => self.kind = Some(Kind::Date),
                _ => self.kind = Some(Kind::Number),
            }
            if self.kind.is_some() {
                break;
            }
            let mut reader = file.get_row_group(number)?.get_column_reader(index)?;
            while left > 0 && !self.is_enough() {
                let rows = left.min(SAMPLE_VALUES);
                (left, self.rows) = (left - rows, self.rows + rows);
                let Cells::Texts(texts) = read(&mut reader, meaning, rows)? else { break };
                let is_bytes = |text: &ByteArray| text.as_utf8().is_err();
                if column.converted_type() != ConvertedType::UTF8 && texts.iter().any(is_bytes) {
                    self.kind = Some(Kind::Unreadable);
                }
                self.texts.extend(texts.into_iter().filter(|text| !text.is_empty()));
            }
        }
        Ok(())
    }
}

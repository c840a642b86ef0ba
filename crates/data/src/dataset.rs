//! The files of several paths and folders, with the columns that the folders' names hold.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::batch::normalised;
use crate::{Column, Error, Input, Kind, ReadOptions, Result};

/// Only a link that leads back up goes deeper.
const DEEPEST: usize = 32;
const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// Files to be read in order, as one table.
///
/// A folder stands for all the files below it, in natural order, less those whose names start with
/// `.` or `_`. A folder inside it that is named `shop=east` gives its rows the column `shop`.
#[derive(Clone, Debug, Default)]
pub struct Dataset {
    paths: Vec<PathBuf>,
    /// For each file, the keys and values in its folders' names.
    keys: Vec<Vec<(String, String)>>,
    columns: Vec<Column>,
    size: Option<u64>,
}

/// A column that has one value throughout a file.
#[derive(Clone)]
pub(crate) struct Partition {
    pub column: Column,
    pub value: String,
}

impl Dataset {
    /// Lists the files. `-` is standard input.
    ///
    /// # Errors
    /// If a path does not exist, or a folder has no files or is not just a set of files.
    pub fn new(paths: &[impl AsRef<Path>], options: &ReadOptions) -> Result<Self> {
        let mut all = Self { size: Some(0), ..Self::default() };
        for path in paths.iter().map(AsRef::as_ref) {
            let before = all.paths.len();
            all.add(path, &mut Vec::new(), 0)?;
            if all.paths.len() == before {
                return Err(Error::new("the folder has no files").in_file(&name_of(path)));
            }
        }
        for (key, _) in all.keys.iter().flatten() {
            if !all.columns.iter().any(|column| column.name == *key) {
                let values = all.keys.iter().map(|keys| value_of(keys, key).as_bytes());
                let kind = match Kind::of_cells(values, false, options) {
                    // A value stands for all the rows of its file.
                    Kind::Identifier => Kind::Text,
                    kind => kind,
                };
                all.columns.push(Column { name: key.clone(), kind });
            }
        }
        Ok(all)
    }

    fn add(&mut self, path: &Path, keys: &mut Vec<(String, String)>, depth: usize) -> Result<()> {
        let locate = |error: Error| error.in_file(&name_of(path));
        let unreadable =
            |error| Error::new(error).in_file(&format!("cannot read {}", name_of(path)));
        let metadata =
            (path != Path::new("-")).then(|| path.metadata()).transpose().map_err(unreadable)?;
        if !metadata.as_ref().is_some_and(|metadata| metadata.is_dir()) {
            let size = metadata.filter(|metadata| metadata.is_file()).map(|file| file.len());
            self.size = self.size.zip(size).map(|(sum, size)| sum + size);
            self.paths.push(path.into());
            self.keys.push(keys.clone());
            return Ok(());
        }
        if depth == DEEPEST {
            return Err(locate(Error::new(format!("the folders are more than {DEEPEST} deep"))));
        }
        let entries = path.read_dir().and_then(|x| x.map(|x| Ok(x?.file_name())).collect());
        let mut names: Vec<_> = entries.map_err(unreadable)?;
        if names.iter().any(|name| name == "_delta_log" || name == ".hoodie") {
            let reason = "a Delta or Hudi table keeps files whose rows have been replaced; export it as Parquet";
            return Err(locate(Error::new(reason)));
        }
        names.sort_by_cached_key(|name| (natural_key(name), name.clone()));
        for name in names {
            let (inner, name, outer) = (path.join(&name), name.as_encoded_bytes(), keys.len());
            if let Some(sign) = memchr::memchr(b'=', name).filter(|&x| x > 0 && inner.is_dir()) {
                let [key, value] = [&name[..sign], &name[sign + 1..]].map(unescaped);
                let value =
                    value.map(|value| if value == HIVE_NULL { String::new() } else { value });
                keys.push((key.map_err(locate)?, value.map_err(locate)?));
            }
            if !name.starts_with(b".") && (!name.starts_with(b"_") || keys.len() > outer) {
                self.add(&inner, keys, depth + 1)?;
            }
            keys.truncate(outer);
        }
        Ok(())
    }

    /// The files, in order.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// The bytes in all the files, unless there is a pipe among them.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    /// Opens file `index`, and adds what it settles to the options' notation for the files after it.
    ///
    /// # Errors
    /// As [`Input::open`].
    ///
    /// # Panics
    /// If there is no such file.
    pub fn open(&self, index: usize, options: &mut ReadOptions) -> Result<Input> {
        let later = if index == 0 { &self.paths[1..] } else { &[] };
        let input = Input::open_before(&self.paths[index], later, options)?;
        options.notation.extend(input.notation());
        let keys = &self.keys[index];
        let partition = |column: &Column| Partition {
            column: column.clone(),
            value: value_of(keys, &column.name).into(),
        };
        input.with_partitions(&self.columns.iter().map(partition).collect::<Vec<_>>())
    }
}

fn name_of(path: &Path) -> String {
    path.display().to_string()
}

fn value_of<'a>(keys: &'a [(String, String)], name: &str) -> &'a str {
    keys.iter().rfind(|(key, _)| key == name).map_or("", |(_, value)| value)
}

/// Sorts `part.2` before `part.10`: a longer run of digits is a larger number.
fn natural_key(name: &OsStr) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_encoded_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let key = |run: &[u8]| {
        let digits = &run[run.iter().take_while(|&&byte| byte == b'0').count()..];
        if run[0].is_ascii_digit() {
            (digits.len(), digits.to_vec())
        } else {
            (usize::MAX, run.to_vec())
        }
    };
    runs.map(key).collect()
}

/// Undoes the `%2F` with which a folder's name holds any byte.
fn unescaped(mut text: &[u8]) -> Result<String> {
    let mut bytes = Vec::new();
    while let [first, rest @ ..] = text {
        let digit = |index: usize| char::from(*rest.get(index)?).to_digit(16);
        let escaped = digit(0).zip(digit(1)).filter(|_| *first == b'%');
        bytes.push(escaped.map_or(*first, |(high, low)| (16 * high + low) as u8));
        text = &rest[if escaped.is_some() { 2 } else { 0 }..];
    }
    normalised(&bytes)
}

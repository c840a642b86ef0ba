//! Tells a file's format by its first bytes.

use crate::{Error, Format, ReadOptions, Result, svmlight};

/// What a file is that is not read, and what to do with it.
fn other_format(head: &[u8]) -> Option<&'static str> {
    let is = |magic: &[u8]| head.starts_with(magic);
    let has = |offset: usize, magic| head.get(offset..).is_some_and(|x| x.starts_with(magic));
    Some(match () {
        () if is(b"PK\x03\x04") => {
            "a zip archive (as .xlsx and .npz files are); unpack it, or save it as CSV"
        }
        () if is(b"7z\xbc\xaf") || is(b"Rar!\x1a") => "a 7z or RAR archive; unpack it",
        () if has(257, b"ustar\0") || has(257, b"ustar  \0") => "a tar archive; unpack it",
        () if is(b"\xfd7zXZ\0") || is(b"]\0\0") => "compressed with xz; pipe it through xzcat",
        () if is(b"BZh") && has(4, b"1AY") => "compressed with bzip2; pipe it through bzcat",
        () if is(b"\x04\x22\x4d\x18") => "compressed with lz4; pipe it through lz4cat",
        () if is(b"\x1f\x9d") || is(b"\x1f\x8b") => {
            "compressed twice, or as .Z; pipe it through zcat"
        }
        () if is(b"\xd0\xcf\x11\xe0") => "an Excel file; save it as CSV",
        () if is(b"{\"") || is(b"[{") || is(b"[\n ") => "JSON; save it as CSV or Parquet",
        () if is(b"ARROW1\0") || is(b"\xff\xff\xff\xff") => "an Arrow file; save it as Parquet",
        () if is(b"\x89HDF") => "an HDF5 file; save it as Parquet or .npy",
        () if is(b"SQLite format 3\0") => "an SQLite database; save a table as CSV",
        () if is(b"<stata_dta>") => "a Stata file; save it as CSV",
        () if is(b"X\n\0\0") || is(b"RDX3\n") => "one of R's own; save it as CSV",
        () if matches!(head, [0x80, 2..=5, ..]) => "a Python pickle; save it as Parquet or .npy",
        () => return None,
    })
}

/// Text in a single-byte encoding has no control bytes, and UTF-16 is not read without its name.
fn is_binary(head: &[u8]) -> bool {
    let start = &head[..head.len().min(1024)];
    let count = |is_it: fn(&u8) -> bool| start.iter().filter(|byte| is_it(byte)).count();
    let is_utf8 = std::str::from_utf8(start).err().is_none_or(|error| error.error_len().is_none());
    4 * count(|&byte| byte == 0) > start.len()
        || (!is_utf8 && 50 * count(|byte| matches!(byte, 0..=8 | 14..=25)) > start.len())
}

pub(crate) fn format_of(name: &str, head: &[u8], options: &ReadOptions) -> Result<Format> {
    if let Some(format) = options.format {
        return Ok(format);
    }
    if let Some(what) = other_format(head) {
        return Err(Error::new(format!("the file is {what}")));
    }
    let has_extension = |extension| name.to_lowercase().split('.').skip(1).any(|x| x == extension);
    Ok(match head {
        [b'P', b'A', b'R', b'1', ..=0x1f, ..] if head[4] != b'\t' => Format::Parquet,
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Format::Npy,
        _ if is_binary(head) => {
            return Err(Error::new("the file is not text, or needs --encoding utf-16le"));
        }
        _ if options.delimiter.is_none() && svmlight::looks_like_vowpal_wabbit(head) => {
            return Err(Error::new(
                "the file is in Vowpal Wabbit's format; save it as svmlight (target id:value ...) \
                 or as CSV. If it is a table, give --delimiter '|'",
            ));
        }
        _ if svmlight::looks_like(head) => Format::Svmlight,
        _ if ["svm", "svmlight", "libsvm"].into_iter().any(has_extension) => Format::Svmlight,
        _ => Format::Table,
    })
}

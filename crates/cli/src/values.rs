//! Reads the values of options.

use std::time::Duration;

use ksgd_data::{Decimal, Format};

#[derive(Clone, Copy)]
pub enum Period {
    Rows(u64),
    Time(Duration),
}

type Parsed<T> = Result<T, &'static str>;

pub fn period(text: &str) -> Parsed<Period> {
    let time = |(unit, seconds): (char, f64)| {
        Duration::try_from_secs_f64(text.strip_suffix(unit)?.parse::<f64>().ok()? * seconds).ok()
    };
    let rows = text.parse().ok().filter(|&rows| rows > 0).map(Period::Rows);
    rows.or_else(|| {
        [('s', 1.0), ('m', 60.0), ('h', 3600.0)].into_iter().find_map(time).map(Period::Time)
    })
    .ok_or("give a number of rows from 1, or a time such as 30s, 10m or 1h")
}

pub fn alpha(text: &str) -> Parsed<ksgd::Alpha> {
    let mut options = ksgd::Options::default();
    options.set("alpha", text).ok().and(options.alpha).ok_or("give a number or auto")
}

pub fn probability(text: &str) -> Parsed<f64> {
    let level = text.parse().ok().filter(|&level| level > 0.0 && level < 1.0);
    level.ok_or("give a number between 0 and 1, such as 0.95")
}

pub fn haar_range(text: &str) -> Parsed<(Option<String>, [f64; 2])> {
    let (name, range) = text.rsplit_once('=').map_or((None, text), |(x, range)| (Some(x), range));
    let ends = range.split_once(':').and_then(|(x, y)| Some([x.parse().ok()?, y.parse().ok()?]));
    let ends =
        ends.filter(|[low, high]: &[f64; 2]| low < high && low.is_finite() && high.is_finite());
    Ok((name.map(String::from), ends.ok_or("give two rising numbers, as in 0:100 or age=0:100")?))
}

pub fn format(text: &str) -> Parsed<Format> {
    match text.to_lowercase().as_str() {
        "csv" | "tsv" => Ok(Format::Table),
        "svmlight" | "libsvm" => Ok(Format::Svmlight),
        "parquet" => Ok(Format::Parquet),
        "npy" => Ok(Format::Npy),
        _ => Err("give csv, svmlight, parquet or npy"),
    }
}

pub fn delimiter(text: &str) -> Parsed<u8> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        b"space" => Ok(b' '),
        &[byte] if !byte.is_ascii_alphanumeric() && !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("give tab, space, or one character that is not a letter, a digit or a quote"),
    }
}

pub fn decimal(text: &str) -> Parsed<(Option<String>, Decimal)> {
    let (name, mark) =
        text.rsplit_once('=').map_or((None, text), |(x, mark)| (Some(x.into()), mark));
    match mark {
        "point" | "." => Ok((name, Decimal::Point)),
        "comma" | "," => Ok((name, Decimal::Comma)),
        _ => Err("give point or comma, or for one column NAME=comma"),
    }
}

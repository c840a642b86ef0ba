//! Dates and moments as the text that a table would have for them.

use std::io::Write;

use tz::{DateTime, TimeZone, TimeZoneRef};

use crate::{Error, Result};

pub(super) fn is_utc(zone: &str) -> bool {
    ["", "UTC", "Etc/UTC", "+00:00"].contains(&zone)
}

/// A zone as Arrow names it: `+05:30`, or `Europe/Oslo`, which the system's database must have.
pub(super) fn zone_named(name: &str) -> Result<TimeZone> {
    let offset = || {
        let (hours, minutes) = name.strip_prefix(['+', '-'])?.split_once(':')?;
        let minutes =
            60 * i32::from(hours.parse::<u8>().ok()?) + i32::from(minutes.parse::<u8>().ok()?);
        TimeZone::fixed(minutes * if name.starts_with('-') { -60 } else { 60 }).ok()
    };
    // The name comes from the file, and must not lead out of the database's folder.
    let is_name = name.starts_with(char::is_alphabetic) && !name.contains(['.', ':', '\\']);
    offset().or_else(|| is_name.then(|| TimeZone::from_posix_tz(name).ok())?).ok_or_else(|| {
        Error::new(format!("the system's time zone database (tzdata) has no zone {name:?}"))
    })
}

/// Appends `2024-01-31` or `2024-01-31 12:30:00`, or in a zone `2024-01-31 12:30:00+01:00`.
pub(super) fn write(nanoseconds: i128, zone: Option<&TimeZone>, out: &mut Vec<u8>) -> Result<()> {
    let rules = zone.map_or(TimeZoneRef::utc(), TimeZone::as_ref);
    let moment = DateTime::from_total_nanoseconds(nanoseconds, rules).map_err(Error::new)?;
    let clock = [moment.hour(), moment.minute(), moment.second()];
    match u16::try_from(moment.year()) {
        Ok(year @ ..10_000) => {
            out.extend([year / 100, year % 100].map(|x| pair(x as u8)).as_flattened())
        }
        _ => write!(out, "{}", moment.year())?,
    }
    append(out, b"--", [moment.month(), moment.month_day()]);
    if zone.is_some() || clock != [0; 3] || moment.nanoseconds() > 0 {
        append(out, b" ::", clock);
    }
    if moment.nanoseconds() > 0 {
        write!(out, ".{:09}", moment.nanoseconds())?;
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
    if zone.is_some() {
        let offset = moment.local_time_type().ut_offset();
        let (marks, minutes) = (if offset < 0 { b"-:" } else { b"+:" }, offset.abs() / 60);
        append(out, marks, [minutes / 60, minutes % 60].map(|part| part as u8));
    }
    Ok(())
}

/// Appends each mark, and two digits after it.
fn append<const N: usize>(out: &mut Vec<u8>, marks: &[u8; N], values: [u8; N]) {
    for (&mark, [tens, ones]) in marks.iter().zip(values.map(pair)) {
        out.extend([mark, tens, ones]);
    }
}

fn pair(value: u8) -> [u8; 2] {
    [b'0' + value / 10, b'0' + value % 10]
}

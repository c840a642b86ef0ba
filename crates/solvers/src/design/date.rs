//! Dates in the Gregorian calendar, as seconds since 1970.

/// What to say where a date was expected and a number came.
pub(crate) const SERIAL_DATES: &str = "a spreadsheet saves a date as a serial number, such as 45321, \
                                       unless its cell is formatted as a date";

const DAY: f64 = 86_400.0;
/// The days in 400 years, and those from 1 March of the year 0 to 1970.
const ERA: i64 = 146_097;
const EPOCH: i64 = 719_468;
const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DatePart {
    Year,
    Quarter,
    Month,
    Day,
    /// Monday is 1, as in ISO 8601.
    Weekday,
    Hour,
    Minute,
    /// The whole of it, to compare with another.
    Moment,
}

/// Which comes first in a date such as `1/2/2024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum First {
    Day,
    Month,
}

/// A time on the wall clock, and how many seconds that is ahead of UTC.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Moment {
    pub local: f64,
    pub zone: f64,
}

impl DatePart {
    pub const ALL: [(&str, Self); 7] = [
        ("year", Self::Year),
        ("quarter", Self::Quarter),
        ("month", Self::Month),
        ("day", Self::Day),
        ("weekday", Self::Weekday),
        ("hour", Self::Hour),
        ("minute", Self::Minute),
    ];

    #[inline]
    pub fn of(self, seconds: f64) -> f64 {
        // Integers, since `floor` and `%` on floats are slow calls on the baseline of x86-64.
        let cut = seconds.clamp(-1e14, 1e14) as i64;
        let whole = cut - i64::from(cut as f64 > seconds);
        let days = whole.div_euclid(DAY as i64);
        let minutes = || whole.rem_euclid(DAY as i64) / 60;
        (match self {
            Self::Moment => return seconds,
            Self::Year => civil(days)[0],
            Self::Quarter => (civil(days)[1] + 2) / 3,
            Self::Month => civil(days)[1],
            Self::Day => civil(days)[2],
            Self::Weekday => (days + 3).rem_euclid(7) + 1,
            Self::Hour => minutes() / 60,
            Self::Minute => minutes() % 60,
        }) as f64
    }
}

/// The year, month and day. Years are counted from March, which puts the leap day last.
fn civil(days: i64) -> [i64; 3] {
    let (era, day) = ((days + EPOCH).div_euclid(ERA), (days + EPOCH).rem_euclid(ERA));
    let year = (day - day / 1460 + day / 36_524 - day / (ERA - 1)) / 365;
    let day = day - (365 * year + year / 4 - year / 100);
    let month = (5 * day + 2) / 153;
    [
        400 * era + year + i64::from(month >= 10),
        (month + 2) % 12 + 1,
        day - (153 * month + 2) / 5 + 1,
    ]
}

/// The inverse of [`civil`], if there is such a day.
#[inline]
fn days_of([year, month, day]: [i64; 3]) -> Option<i64> {
    let length = match month {
        2 => 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        1..=12 => 31,
        _ => 0,
    };
    let year = year - i64::from(month <= 2);
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    let days = 365 * year + leap_days + (153 * ((month + 9) % 12) + 2) / 5 + day - 1 - EPOCH;
    (1..=length).contains(&day).then_some(days)
}

/// As in ISO 8601, and without the time at midnight.
pub(crate) fn text(seconds: f64) -> String {
    use DatePart::{Day, Hour, Minute, Month, Year};
    let [year, month, day, hour, minute] = [Year, Month, Day, Hour, Minute].map(|x| x.of(seconds));
    let date = format!("{year:04}-{month:02}-{day:02}");
    match seconds.rem_euclid(DAY) {
        0.0 => date,
        time => format!("{date} {hour:02}:{minute:02}:{:02}", time % 60.0),
    }
}

/// Reads a date whose order is beyond doubt, with any time and zone: `2024-01-31T08:30:00+01:00`,
/// `2024/1/31`, `2024-01`, `31.1.2024`, `31 Jan 2024` or `Jan 31, 2024 8:30 PM`. With `first`, it also
/// reads `1/2/2024`, and years of two digits as 1969 to 2068.
pub(crate) fn parse(text: &str, first: Option<First>) -> Option<Moment> {
    parse_iso(text.as_bytes()).or_else(|| parse_any(text.trim(), first))
}

/// `2024-01-31` or `2024-01-31 08:30:00` with any fraction and zone, as programs write them. Logs
/// have another in each row, and fixed places are far quicker to read.
fn parse_iso(text: &[u8]) -> Option<Moment> {
    let (date @ [_, _, _, _, b'-', _, _, b'-', _, _], rest) = text.split_first_chunk()? else {
        return None;
    };
    let days = days_of([number(&date[..4])?, number(&date[5..7])?, number(&date[8..])?])?;
    let (clock, rest) = match rest.split_first_chunk() {
        Some((clock @ [b' ' | b'T', _, _, b':', _, _, b':', _, _], rest)) => (clock, rest),
        _ => return rest.is_empty().then_some(Moment { local: days as f64 * DAY, zone: 0.0 }),
    };
    let hour = number(&clock[1..3]).filter(|&hour| hour < 24)?;
    let minute = number(&clock[4..6]).filter(|&minute| minute < 60)?;
    let second = number(&clock[7..]).filter(|&second| second < 60)?;
    let (fraction, zone) = rest.strip_prefix(b".").map_or((&[][..], rest), |rest| {
        rest.split_at(rest.iter().take(9).take_while(|byte| byte.is_ascii_digit()).count())
    });
    let scale = 10_i64.pow(fraction.len() as u32);
    let second = (second * scale + number(fraction)?) as f64 / scale as f64;
    let zone = match zone {
        b"" | b"Z" => 0.0,
        zone => parse_zone(std::str::from_utf8(zone).ok()?)?,
    };
    let time = (3600 * hour + 60 * minute) as f64 + second;
    Some(Moment { local: days as f64 * DAY + time, zone })
}

#[inline(always)]
fn number(digits: &[u8]) -> Option<i64> {
    let (mut value, mut are_digits) = (0, true);
    for digit in digits {
        (value, are_digits) =
            (10 * value + i64::from(digit & 15), are_digits & digit.is_ascii_digit());
    }
    are_digits.then_some(value)
}

fn parse_any(text: &str, first: Option<First>) -> Option<Moment> {
    let (date, time) = match text.find(':') {
        Some(colon) => text.split_at(text[..colon].rfind([' ', 'T'])?),
        None => (text, " 0:0"),
    };
    let midnight = days_of(parse_date(date, first)?)? as f64 * DAY;
    let time = parse_time(&time[1..])?;
    Some(Moment { local: midnight + time.local, ..time })
}

fn parse_date(text: &str, first: Option<First>) -> Option<[i64; 3]> {
    let mut words = text.split([' ', '-', '/', '.', ',']).filter(|word| !word.is_empty());
    let words: [_; 4] = std::array::from_fn(|_| words.next().unwrap_or(""));
    let number = |word: &str| word.parse::<u16>().ok().map(i64::from);
    let year = |word: &str| number(word).filter(|_| word.len() == 4);
    let named = |word: &str| {
        let is_it = |month: &&str| word.get(..3).is_some_and(|x| x.eq_ignore_ascii_case(month));
        MONTHS.iter().position(is_it).map(|month| month as i64 + 1)
    };
    let month = |word| number(word).or_else(|| named(word));
    let short = |word: &str| Some(1969 + (number(word).filter(|_| word.len() == 2)? + 31) % 100);
    Some(match words {
        [y, m, "", ""] if year(y).is_some() && !text.contains('.') => [year(y)?, month(m)?, 1],
        [m, y, "", ""] if !text.contains('.') => [year(y)?, month(m)?, 1],
        [y, m, d, ""] if year(y).is_some() => [year(y)?, month(m)?, number(d)?],
        [d, m, y, ""] if first == Some(First::Day) => {
            [year(y).or(short(y))?, month(m)?, number(d)?]
        }
        [m, d, y, ""] if first.is_some() => [year(y).or(short(y))?, month(m)?, number(d)?],
        [m, d, y, ""] if named(m).is_some() => [year(y)?, named(m)?, number(d)?],
        [d, m, y, ""] if text.contains('.') => [year(y)?, month(m)?, number(d)?],
        [d, m, y, ""] => [year(y)?, named(m)?, number(d)?],
        _ => return None,
    })
}

/// The seconds since midnight, and the zone.
fn parse_time(text: &str) -> Option<Moment> {
    let end = text.find(|x: char| !x.is_ascii_digit() && x != ':' && x != '.');
    let (clock, rest) = text.split_at(end.unwrap_or(text.len()));
    let mut parts = clock.splitn(3, ':');
    let [hour, minute] = [parts.next()?, parts.next()?].map(|part| part.parse::<u8>().ok());
    let (hour, minute) = (f64::from(hour?), f64::from(minute?));
    let second: f64 = parts.next().map_or(Ok(0.0), str::parse).ok()?;
    let (hour, zone) = match rest.trim() {
        "" | "Z" | "UTC" | "GMT" => (hour, 0.0),
        "AM" | "am" if hour <= 12.0 => (hour % 12.0, 0.0),
        "PM" | "pm" if hour <= 12.0 => (hour % 12.0 + 12.0, 0.0),
        zone => (hour, parse_zone(zone)?),
    };
    let local = 3600.0 * hour + 60.0 * minute + second;
    (hour < 24.0 && minute < 60.0 && second < 61.0).then_some(Moment { local, zone })
}

fn parse_zone(text: &str) -> Option<f64> {
    let (hours, minutes) = text.strip_prefix(['+', '-'])?.split_at_checked(2)?;
    let minutes = if minutes.is_empty() { "0" } else { minutes.trim_start_matches(':') };
    let [hours, minutes] = [hours, minutes].map(|part| part.parse::<u8>().ok().map(f64::from));
    Some((3600.0 * hours? + 60.0 * minutes?) * if text.starts_with('-') { -1.0 } else { 1.0 })
}

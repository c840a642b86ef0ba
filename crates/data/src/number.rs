//! Numbers as programs and people write them.

#[cfg(target_arch = "x86_64")]
pub(crate) mod avx2;

use std::ops::Range;

use crate::error::quoted;
use crate::notation::Na;
use crate::{Decimal, Error, Fault, Result};

const CURRENCIES: [char; 10] = ['$', '€', '£', '¥', '₹', '₩', '₽', '₺', '₪', '฿'];
const MINUSES: [char; 3] = ['-', '−', '–'];
const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
const POWERS_OF_TEN: [f64; 16] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

/// Anything longer is no number that a spreadsheet would show.
const LONGEST_FORMATTED: usize = 500;

/// For each `k`, the first 64 bits `r` of `10⁻ᵏ`, and the `e` for which `10⁻ᵏ ≈ r·2⁻ᵉ`.
const RECIPROCALS: [(u64, u32); 24] = {
    let mut table = [(0, 0); 24];
    let mut k = 0;
    while k < 24 {
        let power = 5_u128.pow(k);
        let shift = 63 + power.next_power_of_two().ilog2();
        table[k as usize] = (((1 << shift) / power) as u64, shift + k);
        k += 1;
    }
    table
};

/// The digits of up to eight bytes.
struct Digits {
    value: u64,
    has_mark: bool,
    after_mark: usize,
}

/// The eight bytes from `start`, the first of them lowest.
#[inline(always)]
fn word_at(text: &[u8], start: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*text.get(start..start.wrapping_add(8))?.first_chunk()?))
}

/// The first `length` (1 to 8) bytes of a word as lanes of 0 to 9 with zeros in front, and a 1 in
/// each lane that held no digit. No branch depends on a number's shape when it is read this way.
#[inline(always)]
fn lanes(word: u64, length: usize) -> (u64, u64) {
    let word = (word ^ (EACH_BYTE * u64::from(b'0'))) << (64 - 8 * length);
    (word, ((word.wrapping_add(EACH_BYTE * 0x76) | word) >> 7) & EACH_BYTE)
}

/// The number whose digits are the lanes.
#[inline(always)]
fn value_of(lanes: u64) -> u64 {
    let pairs = (lanes.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let quads = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    quads.wrapping_mul(10_000 << 32 | 1) >> 32
}

/// Reads the first `length` bytes of a word, if they are digits with at most one decimal mark.
#[inline(always)]
fn digits(word: u64, length: usize, mark: u8) -> Option<Digits> {
    let (word, others) = lanes(word, length);
    let word = word ^ others.wrapping_mul(u64::from(mark ^ b'0'));
    if (others & others.wrapping_sub(1)) | (word & others.wrapping_mul(0xff)) != 0 {
        return None;
    }
    // The digits before the mark move up over it.
    let before = others.saturating_sub(1);
    Some(Digits {
        value: value_of((word & !before) | ((word & before) << 8)),
        has_mark: others != 0,
        after_mark: (others.wrapping_mul(0x0706_0504_0302_0100) >> 56) as usize & 7,
    })
}

/// `value / 10^places`, for up to 15 digits. Both are exact in an `f64`, so their quotient is
/// correctly rounded (Clinger, "How to read floating point numbers accurately").
#[inline(always)]
fn quotient(value: u64, places: usize, is_negative: bool) -> f64 {
    let size = value as i64 as f64 / POWERS_OF_TEN[places & 15];
    f64::from_bits(size.to_bits() | u64::from(is_negative) << 63)
}

/// The same for any `value` and up to 23 places. Its product with a reciprocal is less than 2 too
/// small, so it is rounded correctly wherever adding 2 makes no difference (Lemire, "Number parsing
/// at a gigabyte per second").
#[inline(always)]
fn long_quotient(value: u64, places: usize, is_negative: bool) -> Option<f64> {
    let ((reciprocal, exponent), zeros) = (*RECIPROCALS.get(places)?, value.leading_zeros());
    let product = ((u128::from(value.checked_shl(zeros)?) * u128::from(reciprocal)) >> 65) as i64;
    let scale = u64::from(1023 + 65 - exponent - zeros) << 52 | u64::from(is_negative) << 63;
    (product as f64 == (product + 2) as f64).then(|| product as f64 * f64::from_bits(scale))
}

/// Reads a plain decimal of up to 15 bytes.
#[inline(always)]
fn short_decimal(text: &[u8], span: Range<usize>, mark: u8) -> Option<f64> {
    let (word, length) = (word_at(text, span.start)?, span.end.wrapping_sub(span.start));
    // Counts, flags and zeros, written as 7 or 7.0, fill many tables. The test is one comparison,
    // since a branch on the first byte alone would be mispredicted at every other minus sign.
    let digit = (word as u8).wrapping_sub(b'0');
    let misfit = usize::from((word >> 8) as u16 ^ u16::from_le_bytes([mark, b'0'])) | (length ^ 3);
    if (misfit & usize::from(length == 1).wrapping_sub(1)) << 8 | usize::from(digit) < 10 {
        return Some(digit.into());
    }
    let is_negative = word as u8 == b'-';
    let start = span.start + usize::from(is_negative);
    let (value, after_mark) = match span.end.wrapping_sub(start) {
        length @ 1..=8 => {
            let all = digits(word_at(text, start)?, length, mark)?;
            if length == usize::from(all.has_mark) {
                return None;
            }
            (all.value, all.after_mark)
        }
        length @ 9..=15 => {
            let head = digits(word_at(text, start)?, length - 8, mark)?;
            let tail = digits(word_at(text, span.end - 8)?, 8, mark)?;
            if head.has_mark & tail.has_mark {
                return None;
            }
            let scale = if tail.has_mark { 10_000_000 } else { 100_000_000 };
            let after_mark = head.after_mark + 8 * usize::from(head.has_mark) + tail.after_mark;
            (head.value * scale + tail.value, after_mark)
        }
        _ => return None,
    };
    Some(quotient(value, after_mark, is_negative))
}

/// Reads a plain decimal of 17 to 24 bytes, as programs write a double in full.
#[inline(always)]
fn full_decimal(cell: &[u8], mark: u8) -> Option<f64> {
    let is_negative = *cell.first()? == b'-';
    let cell = &cell[usize::from(is_negative)..];
    let length @ 17..=24 = cell.len() else { return None };
    let head = digits(word_at(cell, 0)?, length - 16, mark)?;
    let (middle, 0) = lanes(word_at(cell, length - 16)?, 8) else { return None };
    let (tail, 0) = lanes(word_at(cell, length - 8)?, 8) else { return None };
    let rest = value_of(middle) * 10_u64.pow(8) + value_of(tail);
    let value = head.value.checked_mul(10_u64.pow(16))?.checked_add(rest)?;
    long_quotient(value, head.after_mark + 16 * usize::from(head.has_mark), is_negative)
}

/// Reads `text[span]` if it is a finite number with at most padding or quotes around it.
#[inline(always)]
pub(crate) fn plain(text: &[u8], span: Range<usize>, mark: u8) -> Option<f64> {
    short_decimal(text, span.clone(), mark).or_else(|| other_decimal(text, span, mark))
}

#[inline(never)]
fn other_decimal(text: &[u8], span: Range<usize>, mark: u8) -> Option<f64> {
    let long = |cell| full_decimal(cell, mark).or_else(|| long_decimal(cell, mark));
    match &text[span.clone()] {
        [] => None,
        [b'"', inside @ .., b'"'] => {
            short_decimal(text, span.start + 1..span.end - 1, mark).or_else(|| long(inside))
        }
        cell => long(cell),
    }
}

fn long_decimal(cell: &[u8], mark: u8) -> Option<f64> {
    let mut copy = [0; 32];
    let mut cell = cell.trim_ascii();
    if mark != b'.' {
        let copy = copy.get_mut(..cell.len())?;
        for (copy, &byte) in copy.iter_mut().zip(cell) {
            *copy = if byte == mark {
                b'.'
            } else if byte == b'.' {
                mark
            } else {
                byte
            };
        }
        cell = copy;
    }
    fast_float2::parse(cell).ok().filter(|value: &f64| value.is_finite())
}

/// Reads `text[span]` if it is a whole number that fits in 64 bits.
#[inline(always)]
pub(crate) fn whole(text: &[u8], span: Range<usize>) -> Option<u64> {
    if let length @ 1..=8 = span.end.wrapping_sub(span.start)
        && let Some((digits, 0)) = word_at(text, span.start).map(|word| lanes(word, length))
    {
        return Some(value_of(digits));
    }
    long_whole(&text[span])
}

#[inline(never)]
fn long_whole(cell: &[u8]) -> Option<u64> {
    std::str::from_utf8(cell).ok()?.parse().ok()
}

/// How a column's numbers are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Style {
    Known(Decimal),
    /// Nothing has shown the mark, and the file is of a kind that has points.
    PresumedPoint,
    /// Nothing has shown the mark, so each cell must have only one reading.
    Unknown,
}

impl Style {
    /// The mark for [`plain`]. No cell has a line end, so with that one only whole numbers pass.
    pub fn mark(self) -> u8 {
        match self {
            Self::Known(Decimal::Comma) => b',',
            Self::Known(Decimal::Point) | Self::PresumedPoint => b'.',
            Self::Unknown => b'\n',
        }
    }
}

/// Whether a plain number is like `1.200`, whose point could group thousands.
#[inline]
pub(crate) fn may_be_thousands(cell: &[u8]) -> bool {
    let [whole @ .., b'.', a, b, c] = cell else { return false };
    let whole = whole.strip_prefix(b"-").unwrap_or(whole);
    matches!(whole, [b'1'..=b'9', ..])
        && whole.len() <= 3
        && whole.iter().chain([a, b, c]).all(u8::is_ascii_digit)
}

fn without_currency(text: &str) -> Option<&str> {
    text.strip_prefix(CURRENCIES).or_else(|| text.strip_suffix(CURRENCIES)).map(str::trim)
}

fn without_minus(text: &str) -> Option<&str> {
    (text.strip_prefix('(').and_then(|text| text.strip_suffix(')')))
        .or_else(|| text.strip_prefix(MINUSES).or_else(|| text.strip_suffix('-')))
        .map(str::trim)
}

impl Decimal {
    /// Reads a number as a spreadsheet shows it: `$1,200.50`, `$(35)`, `−2`, `2-`, `12%`, `$-`.
    fn formatted(self, cell: &[u8]) -> Option<f64> {
        if cell.len() > LONGEST_FORMATTED || cell.first().is_none_or(u8::is_ascii_alphabetic) {
            return None;
        }
        let text = std::str::from_utf8(cell).ok()?.trim();
        // The currency may stand outside the sign or inside it.
        let outside = without_currency(text);
        if outside.is_some_and(|rest| rest.strip_prefix(MINUSES) == Some("")) {
            return Some(0.0);
        }
        let negated = without_minus(outside.unwrap_or(text));
        let text = negated.or(outside).unwrap_or(text);
        let text = without_currency(text).filter(|_| outside.is_none()).unwrap_or(text);
        let (text, exponent) = text.strip_suffix('%').map_or((text, ""), |text| (text, "e-2"));
        let (mark, spacer) = if self == Self::Comma { (',', '.') } else { ('.', ',') };
        let (whole, fraction) = text.trim().split_once(mark).unwrap_or((text.trim(), ""));
        let groups: Vec<_> = whole.split(|x| x == spacer || SPACERS.contains(&x)).collect();
        let is_grouped = (1..=3).contains(&groups[0].len())
            && !groups[0].starts_with('0')
            && groups[1..].iter().all(|group| group.len() == 3);
        if groups.len() > 1 && !is_grouped {
            return None;
        }
        let sign = if negated.is_some() { "-" } else { "" };
        let point = if fraction.is_empty() { "" } else { "." };
        let plain = format!("{sign}{}{point}{fraction}{exponent}", groups.concat());
        long_decimal(plain.as_bytes(), b'.')
    }

    /// The mark that a cell shows its file to use, if it has a reading with only one.
    pub(crate) fn shown_by(cell: &[u8]) -> Option<Self> {
        if !cell.iter().any(|byte| b".,".contains(byte)) {
            return None;
        }
        match (Self::Point.formatted(cell), Self::Comma.formatted(cell)) {
            (Some(_), None) => Some(Self::Point),
            (None, Some(_)) => Some(Self::Comma),
            _ => None,
        }
    }
}

fn truth(cell: &[u8]) -> Option<f64> {
    let value = [&b"false"[..], b"true"].iter().position(|word| cell.eq_ignore_ascii_case(word));
    value.map(|value| value as f64)
}

fn is_infinite(cell: &[u8]) -> bool {
    fast_float2::parse(cell).is_ok_and(f64::is_infinite)
}

/// Whether a cell is meant as a number, even one that [`read`] refuses.
pub(crate) fn looks_numeric(cell: &[u8]) -> bool {
    let is_numeral = |x: char| x.is_numeric() || x == '.' || x == '．';
    let has_other_digits =
        || !cell.is_ascii() && std::str::from_utf8(cell).is_ok_and(|x| x.chars().all(is_numeral));
    let is_formatted = || {
        cell.iter().any(|byte| byte.is_ascii_digit() || *byte == b'-' || !byte.is_ascii())
            && (Decimal::Point.formatted(cell).or_else(|| Decimal::Comma.formatted(cell))).is_some()
    };
    long_decimal(cell, b'.').or_else(|| truth(cell)).is_some()
        || is_infinite(cell)
        || is_formatted()
        || has_other_digits()
}

/// Reads a trimmed cell; a missing value is NaN.
pub(crate) fn read(cell: &[u8], style: Style, na: &Na) -> Result<f64> {
    use Decimal::{Comma, Point};
    if na.is_missing(cell) {
        return Ok(f64::NAN);
    }
    let plain = || match style {
        Style::Unknown if may_be_thousands(cell) => None,
        Style::Known(Comma) => long_decimal(cell, b','),
        _ => long_decimal(cell, b'.'),
    };
    if let Some(value) = truth(cell).or_else(plain) {
        return Ok(value);
    }
    let problem = match (style, Point.formatted(cell), Comma.formatted(cell)) {
        (Style::Known(Point), Some(value), _) | (Style::Known(Comma), _, Some(value)) => {
            return Ok(value);
        }
        (_, Some(one), Some(other))
            if one != other && (style == Style::Unknown || cell.contains(&b',')) =>
        {
            &format!("could be {one} or {other}; give --decimal point or --decimal comma")
        }
        (Style::Unknown | Style::PresumedPoint, Some(value), _)
        | (Style::Unknown, _, Some(value)) => return Ok(value),
        (_, _, Some(_)) => {
            "is not a number with this file's decimal point; give --decimal comma, or \
             --decimal NAME=comma for one column"
        }
        (_, Some(_), _) => {
            "is not a number with this file's decimal comma; give --decimal point, or \
             --decimal NAME=point for one column"
        }
        _ if is_infinite(cell) => "is not a finite number",
        _ => {
            let error = Error::new(format!("{} is not a number", quoted(cell)));
            return Err(Error { fault: Fault::NotANumber, ..error });
        }
    };
    Err(Error::new(format!("{} {problem}", quoted(cell))))
}

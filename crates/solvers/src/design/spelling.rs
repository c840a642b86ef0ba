//! Names and levels that were typed again in another way, and their order.

use std::borrow::Cow;

use super::Map;

/// How tables say that a value is missing, in any letter case.
const MISSING: [&str; 17] = [
    "", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "none", "nil",
    "\\n", "?", "-", ".",
];
const LONGEST_MISSING: usize = 4;

/// Some texts, whatever their letter case and width, their padding and a full stop at their end.
/// All the ways to write one number, or a missing value, are alike too.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spellings {
    /// `None` where two texts differ in nothing else.
    places: Map<String, Option<usize>>,
    /// The first two that do.
    pub first_clash: Option<[usize; 2]>,
}

impl Spellings {
    pub fn of<'a>(texts: impl Iterator<Item = &'a str>) -> Self {
        let mut spellings = Self::default();
        texts.enumerate().for_each(|(index, text)| spellings.add(index, text));
        spellings
    }

    pub fn add(&mut self, index: usize, text: &str) {
        let clash = |earlier: &mut Option<usize>| {
            let pair = earlier.take().map(|earlier| [earlier, index]);
            self.first_clash = self.first_clash.or(pair.filter(|_| !is_missing(text)));
        };
        self.places.entry(folded(text)).and_modify(clash).or_insert(Some(index));
    }

    /// The place of the one text that is spelled like this.
    pub fn find(&self, text: &str) -> Option<usize> {
        *self.places.get(&folded(text))?
    }
}

fn folded(text: &str) -> String {
    let narrow = |x: char| match x {
        '！'..='～' => char::from((u32::from(x) - u32::from('！')) as u8 + b'!'),
        _ => x,
    };
    let text: String = text.chars().map(narrow).collect();
    let text = numeric_level_of(&text);
    if is_missing(&text) {
        return String::new();
    }
    text.strip_suffix('.').unwrap_or(&text).to_lowercase()
}

/// Whether a trimmed cell is one of the usual spellings of a missing value, such as `NA` or `null`.
#[inline]
pub fn spells_missing(cell: &[u8]) -> bool {
    cell.len() <= LONGEST_MISSING
        && MISSING.iter().any(|mark| mark.as_bytes().eq_ignore_ascii_case(cell))
}

pub(crate) fn is_missing(text: &str) -> bool {
    spells_missing(text.trim().as_bytes())
}

/// Whether a text is digits with nothing but signs, marks and an exponent.
pub(crate) fn is_number(text: &str) -> bool {
    text.contains(|x: char| x.is_ascii_digit())
        && (text.parse::<f64>().is_ok() || !text.contains(char::is_alphabetic))
}

/// The level that a cell stands for. A whole number is the same level when a float has held it.
pub(crate) fn level_of(cell: &str) -> &str {
    let cell = cell.trim();
    let is_whole = |text: &&str| {
        let digits = text.strip_prefix('-').unwrap_or(text);
        !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
    };
    let before_zeros =
        cell.strip_suffix('0').and_then(|x| x.trim_end_matches('0').strip_suffix('.'));
    before_zeros.filter(is_whole).unwrap_or(cell)
}

/// The same for a cell of a numeric variable, in which `1.50` is 1.5 and `true` is 1.
pub(crate) fn numeric_level_of(cell: &str) -> Cow<'_, str> {
    // A longer whole number may be an id that a float would not hold.
    const EXACT_DIGITS: usize = 15;
    match level_of(cell) {
        level if level.eq_ignore_ascii_case("true") => "1".into(),
        level if level.eq_ignore_ascii_case("false") => "0".into(),
        level if level.len() > EXACT_DIGITS && !level.contains('.') => level.into(),
        level => match level.parse::<f64>() {
            Ok(number) if number.is_finite() => (number + 0.0).to_string().into(),
            _ => level.into(),
        },
    }
}

/// A key that sorts the empty text, then numbers by value, then words by the alphabet in any case,
/// with `a2` before `a10`.
pub(crate) fn natural_order(text: &str) -> impl Ord + use<'_> {
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite());
    // Flipping a negative number's other bits orders floats as integers.
    let value =
        number.map(f64::to_bits).map(|bits| bits as i64).map(|x| x ^ ((x >> 63) & i64::MAX));
    let lowered = text.to_lowercase();
    let mut words = Vec::with_capacity(text.len() + 2);
    for run in lowered.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        let is_number = run[0].is_ascii_digit();
        let run = &run[run.iter().take_while(|&&byte| byte == b'0').count()..];
        if is_number {
            words.extend([b'0', run.len().min(u8::MAX.into()) as u8]);
        }
        words.extend(run);
    }
    (!text.is_empty(), value.unwrap_or(i64::MAX), words, text)
}

/// Asks whether one of `known` was meant, if one is a few slips away from `text`.
pub(crate) fn suggestion<'a>(text: &str, known: impl Iterator<Item = &'a str>) -> Option<String> {
    const LONGEST: usize = 64;
    let letters = |text: &str| text.to_lowercase().chars().collect::<Vec<_>>();
    let (wanted, most) = (letters(text), 1 + text.len().min(12) / 4);
    let near =
        known.filter(|name| name.len() <= LONGEST && name.len().abs_diff(text.len()) <= most);
    let (slips, name) = near.map(|name| (edit_distance(&wanted, &letters(name)), name)).min()?;
    (slips <= most && slips < wanted.len()).then(|| format!("did you mean {name:?}?"))
}

/// The fewest insertions, deletions, changes and swaps of neighbours that make one text the other.
fn edit_distance(one: &[char], other: &[char]) -> usize {
    let width = other.len() + 1;
    let mut table = vec![0; (one.len() + 1) * width];
    for at in 0..table.len() {
        let (i, j) = (at / width, at % width);
        if i == 0 || j == 0 {
            table[at] = i + j;
            continue;
        }
        let changed = table[at - width - 1] + usize::from(one[i - 1] != other[j - 1]);
        table[at] = changed.min(table[at - 1] + 1).min(table[at - width] + 1);
        if i > 1 && j > 1 && one[i - 1] == other[j - 2] && one[i - 2] == other[j - 1] {
            table[at] = table[at].min(table[at - 2 * width - 2] + 1);
        }
    }
    table[table.len() - 1]
}

pub(crate) fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first dozen items, and how many more there are.
pub(crate) fn listed<'a>(items: impl Iterator<Item = impl Into<Cow<'a, str>>>) -> String {
    const SHOWN: usize = 12;
    let mut items = items.fuse();
    let shown = items.by_ref().take(SHOWN).map(Into::into).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown}, and {more} more"),
    }
}

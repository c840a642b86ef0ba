//! What Arrow and pandas note in a Parquet file beside its own schema.

use base64::Engine;
use foldhash::HashMap;
use parquet::file::metadata::FileMetaData;

fn note<'a>(metadata: &'a FileMetaData, key: &str) -> Option<&'a str> {
    metadata.key_value_metadata()?.iter().find(|note| note.key == key)?.value.as_deref()
}

/// The columns that were the index of a pandas frame.
pub(super) fn pandas_index(metadata: &FileMetaData) -> Option<Vec<String>> {
    let note: serde_json::Value = serde_json::from_str(note(metadata, "pandas")?).ok()?;
    let names = note.get("index_columns")?.as_array()?.iter().filter_map(|name| name.as_str());
    Some(names.map(String::from).collect())
}

/// How many units make a second in each column of durations, which Parquet stores as bare integers.
/// The slots and codes are those of Arrow's `Message.fbs` and `Schema.fbs`.
pub(super) fn duration_units(metadata: &FileMetaData) -> Option<HashMap<String, u64>> {
    const DURATION: u8 = 18;
    let message = base64::prelude::BASE64_STANDARD.decode(note(metadata, "ARROW:schema")?).ok()?;
    let bytes = message.strip_prefix(&[0xff; 4]).unwrap_or(&message).get(4..)?;
    let schema = Place { bytes, at: 0 }.follow()?.slot(2)?.follow()?;
    let fields = schema.slot(1)?.follow()?;
    let mut units = HashMap::default();
    for index in 0..fields.length()? {
        let field = Place { at: fields.at + 4 + 4 * index, bytes }.follow()?;
        if field.slot(2).and_then(Place::read) == Some([DURATION]) {
            let name = field.slot(0)?.follow()?;
            let name = bytes.get(name.at + 4..)?.get(..name.length()?)?;
            // From seconds to nanoseconds; milliseconds if it is left out.
            let [code] = field.slot(3)?.follow()?.slot(0).map_or(Some([1]), Place::read)?;
            let unit = 1000_u64.checked_pow(code.into())?;
            units.insert(String::from_utf8_lossy(name).into_owned(), unit);
        }
    }
    Some(units)
}

/// A place in a FlatBuffer.
#[derive(Clone, Copy)]
struct Place<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Place<'_> {
    fn read<const N: usize>(self) -> Option<[u8; N]> {
        self.bytes.get(self.at..)?.first_chunk().copied()
    }

    fn length(self) -> Option<usize> {
        self.read().map(|bytes| u32::from_le_bytes(bytes) as usize)
    }

    /// Where the offset that is stored here points.
    fn follow(self) -> Option<Self> {
        Some(Self { at: self.at.checked_add(self.length()?)?, ..self })
    }

    /// Where the table that starts here has a field, unless it has the default.
    fn slot(self, index: usize) -> Option<Self> {
        let back = i32::from_le_bytes(self.read()?) as isize;
        let table = self.at.checked_add_signed(back.checked_neg()?)?;
        let entry = |at| Self { at, ..self }.read().map(u16::from_le_bytes).map(usize::from);
        let offset = entry(table + 4 + 2 * index).filter(|&offset| offset > 0)?;
        (4 + 2 * index < entry(table)?).then_some(Self { at: self.at + offset, ..self })
    }
}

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

/// What Arrow's type of a column says and Parquet's does not.
pub(super) enum Annotation {
    /// The integers are durations, and so many make a second.
    Duration(u64),
    /// The moments are to be shown in this time zone.
    Zone(String),
}

/// The annotations, by column. The slots and codes are those of Arrow's `Message.fbs` and `Schema.fbs`.
pub(super) fn annotations(metadata: &FileMetaData) -> Option<HashMap<String, Annotation>> {
    const TIMESTAMP: u8 = 10;
    const DURATION: u8 = 18;
    let message = base64::prelude::BASE64_STANDARD.decode(note(metadata, "ARROW:schema")?).ok()?;
    let bytes = message.strip_prefix(&[0xff; 4]).unwrap_or(&message).get(4..)?;
    let schema = Place { bytes, at: 0 }.follow()?.slot(2)?.follow()?;
    let fields = schema.slot(1)?.follow()?;
    let annotation = |field: Place<'_>| {
        let details = field.slot(3)?.follow()?;
        match field.slot(2)?.read()? {
            [TIMESTAMP] => Some(Annotation::Zone(details.slot(1)?.text()?)),
            [DURATION] => {
                // From seconds to nanoseconds; milliseconds if it is left out.
                let [code] = details.slot(0).map_or(Some([1]), Place::read)?;
                1000_u64.checked_pow(code.into()).map(Annotation::Duration)
            }
            _ => None,
        }
    };
    let mut all = HashMap::default();
    for index in 0..fields.length()? {
        let field = Place { at: fields.at + 4 + 4 * index, bytes }.follow()?;
        if let Some(annotation) = annotation(field) {
            all.insert(field.slot(0)?.text()?, annotation);
        }
    }
    Some(all)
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

    /// The string that the offset which is stored here points to.
    fn text(self) -> Option<String> {
        let start = self.follow()?;
        Some(
            String::from_utf8_lossy(self.bytes.get(start.at + 4..)?.get(..start.length()?)?).into(),
        )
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

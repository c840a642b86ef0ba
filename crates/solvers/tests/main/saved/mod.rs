//! What model files hold, and what forged ones can do.

mod fixtures;
mod fuzz;
mod privacy;
mod states;

use serde_json::Value;

const FRAME_BYTES: usize = 20;

/// Replaces the checksum, as a writer with a fault would.
pub fn repair_checksum(bytes: &mut [u8]) {
    let (content, checksum) = bytes.split_last_chunk_mut().unwrap();
    *checksum = crc32fast::hash(content).to_le_bytes();
}

/// Also replaces the length.
fn repaired(mut bytes: Vec<u8>) -> Vec<u8> {
    let length = bytes.len() as u64;
    bytes[12..FRAME_BYTES].copy_from_slice(&length.to_le_bytes());
    repair_checksum(&mut bytes);
    bytes
}

/// A file of version 2, taken apart as the manual describes.
#[derive(Clone)]
struct Parts {
    header: Value,
    data: Vec<u8>,
}

impl Parts {
    fn of(file: &[u8]) -> Self {
        let (length, rest) = file[FRAME_BYTES..file.len() - 4].split_first_chunk().unwrap();
        let (header, data) = rest.split_at(u64::from_le_bytes(*length) as usize);
        Self { header: serde_json::from_slice(header).unwrap(), data: data.to_vec() }
    }

    fn to_file(&self) -> Vec<u8> {
        let header = serde_json::to_vec(&self.header).unwrap();
        let length = (header.len() as u64).to_le_bytes();
        repaired(
            [b"KSGD\r\n\x1a\n\x02\0\0\0", &[0; 8][..], &length, &header, &self.data, &[0; 4]]
                .concat(),
        )
    }

    /// The JSON pointer of every value in the header but the whole.
    fn pointers(&self) -> Vec<String> {
        fn visit(value: &Value, at: &str, all: &mut Vec<String>) {
            let children: Vec<(String, &Value)> = match value {
                Value::Object(fields) => fields
                    .iter()
                    .map(|(name, x)| (name.replace('~', "~0").replace('/', "~1"), x))
                    .collect(),
                Value::Array(items) => {
                    items.iter().enumerate().take(4).map(|(i, x)| (i.to_string(), x)).collect()
                }
                _ => Vec::new(),
            };
            for (name, child) in children {
                all.push(format!("{at}/{name}"));
                visit(child, &format!("{at}/{name}"), all);
            }
        }
        let mut all = Vec::new();
        visit(&self.header, "", &mut all);
        all
    }
}

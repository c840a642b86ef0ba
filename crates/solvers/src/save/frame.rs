//! What surrounds a file's body: a signature, the version, the length and a checksum.

use crate::{Error, Result};

/// As in PNG, the last four bytes reveal a transfer that changed line ends.
const SIGNATURE: [u8; 8] = *b"KSGD\r\n\x1a\n";
const VERSION: u32 = 2;
const VERSION_AT: usize = SIGNATURE.len();
const LENGTH_AT: usize = VERSION_AT + size_of::<u32>();
pub(super) const HEADER_BYTES: usize = LENGTH_AT + size_of::<u64>();
const CHECKSUM_BYTES: usize = size_of::<u32>();

/// A header, to which the body is appended.
pub(super) fn begin() -> Vec<u8> {
    [&SIGNATURE[..], &VERSION.to_le_bytes(), &0_u64.to_le_bytes()].concat()
}

/// Fills in the length, and appends the checksum.
pub(super) fn end(mut bytes: Vec<u8>) -> Vec<u8> {
    let length = (bytes.len() + CHECKSUM_BYTES) as u64;
    bytes[LENGTH_AT..HEADER_BYTES].copy_from_slice(&length.to_le_bytes());
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// The length of the whole file that starts with `bytes`, if this release can read it.
pub(super) fn stated_length(bytes: &[u8]) -> Result<u64> {
    if bytes.is_empty() {
        return Err(Error::BadModel("the file is empty, not a ksgd model".into()));
    }
    if !SIGNATURE.starts_with(&bytes[..bytes.len().min(SIGNATURE.len())]) {
        return Err(Error::BadModel("this is not a ksgd model file".into()));
    }
    let cut = || Error::BadModel("the model file is cut short within its header".into());
    let version = u32::from_le_bytes(field(bytes, VERSION_AT).ok_or_else(cut)?);
    if !(1..=VERSION).contains(&version) {
        return Err(Error::BadModel(format!(
            "the model file has format version {version}, but ksgd {} reads up to version \
             {VERSION}; it needs a later release",
            env!("CARGO_PKG_VERSION")
        )));
    }
    field(bytes, LENGTH_AT).map(u64::from_le_bytes).ok_or_else(cut)
}

/// The version and the body of a whole file, if its length and checksum are right.
pub(super) fn body(bytes: &[u8]) -> Result<(u32, &[u8])> {
    let (stated, found) = (stated_length(bytes)?, bytes.len() as u64);
    let fault = match bytes.split_last_chunk::<CHECKSUM_BYTES>() {
        _ if found < stated => format!("cut short: it has {found} of {stated} bytes"),
        _ if found > stated => format!("damaged: it goes on after its {stated} bytes"),
        Some((content, &checksum))
            if content.len() >= HEADER_BYTES
                && crc32fast::hash(content) == u32::from_le_bytes(checksum) =>
        {
            let version = field(bytes, VERSION_AT).map_or(0, u32::from_le_bytes);
            return Ok((version, &content[HEADER_BYTES..]));
        }
        _ => "damaged: its checksum does not match".into(),
    };
    Err(Error::BadModel(format!("the model file is {fault}")))
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

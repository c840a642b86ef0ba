//! Cuts text into pieces of whole rows.

use std::time::Duration;

use crate::feed::{End, Feed};
use crate::pipeline::{Cut, piece_rows};
use crate::scan::{count_lines, is_line_end};
use crate::{Error, LONGEST_LINE, Place, Result};

/// How long to wait for the rest of a long line before searching it again.
const LONG_LINE_PATIENCE: Duration = Duration::from_millis(20);

/// Whole rows, the last of which has a line end.
#[derive(Default)]
pub(crate) struct Text {
    pub bytes: Vec<u8>,
    pub is_last: bool,
    /// Whether the `\n` of a `\r\n` that was cut in two has been taken from the start.
    pub lost_newline: bool,
}

pub(crate) struct Lines<F> {
    feed: Feed,
    /// The length of the whole rows at the start of a text.
    whole_rows: F,
    size: usize,
    after_return: bool,
}

impl<F> Lines<F> {
    /// `sample` holds typical rows, which take `parsed_bytes` each in a batch.
    pub fn new(feed: Feed, whole_rows: F, sample: &[u8], parsed_bytes: usize) -> Self {
        let sample = &sample[..sample.len().min(256 << 10)];
        let line = (sample.len() / count_lines(sample).max(1) as usize).max(1);
        let size = (piece_rows(line.max(parsed_bytes)) * line).max(4096);
        Self { feed, whole_rows, size, after_return: false }
    }

    /// Says whether the text before ended in `\r`, so that a leading `\n` is not another line.
    pub fn after_return(self, after_return: bool) -> Self {
        Self { after_return, ..self }
    }
}

impl<F: Fn(&[u8]) -> usize + Send + 'static> Cut for Lines<F> {
    type Piece = Text;

    fn cut(&mut self, text: &mut Text) -> Result<Option<u64>> {
        let bytes = &mut text.bytes;
        bytes.clear();
        text.lost_newline = false;
        let whole = loop {
            let (wanted, patience) = match bytes.len() {
                length if length < self.size => (self.size, Duration::ZERO),
                length if length <= LONGEST_LINE => (longer(length), LONG_LINE_PATIENCE),
                _ => return Err(too_long().at(Place::Line(1))),
            };
            self.feed.fill(bytes, wanted, patience)?;
            if std::mem::take(&mut self.after_return) && bytes.starts_with(b"\n") {
                bytes.remove(0);
                text.lost_newline = true;
            }
            match (self.feed.end(), bytes.last()) {
                (Some(End::Complete), Some(&last)) => {
                    bytes.extend((!is_line_end(last)).then_some(b'\n'));
                    break bytes.len();
                }
                (Some(_), _) => break (self.whole_rows)(bytes),
                (None, _) => match (self.whole_rows)(bytes) {
                    0 => {}
                    whole => {
                        self.feed.unread(&bytes[whole..]);
                        break whole;
                    }
                },
            }
        };
        bytes.truncate(whole);
        self.after_return = bytes.ends_with(b"\r");
        text.is_last = self.feed.end() == Some(End::Complete);
        Ok((whole > 0).then(|| self.feed.position()))
    }

    fn is_finished(&self) -> bool {
        self.feed.end().is_some()
    }
}

/// How much to read next when `length` bytes were too few for a row.
pub(crate) fn longer(length: usize) -> usize {
    (2 * length).min(LONGEST_LINE + 1)
}

pub(crate) fn too_long() -> Error {
    let limit = LONGEST_LINE >> 20;
    let advice = "if a quote is left open, give --no-quotes";
    Error::new(format!("the row is longer than {limit} MiB, the limit; {advice}"))
}

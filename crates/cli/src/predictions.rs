//! Predictions as CSV.

use std::ops::Range;

use anyhow::Result;

use crate::output::Output;

/// CSV with one line for each row of the input. A skipped row has `NaN`, since readers of CSV drop
/// empty lines.
pub struct Predictions {
    output: Output,
    fields: usize,
    text: Vec<u8>,
}

impl Predictions {
    /// Writes the header: each of `kinds` for each target.
    pub fn new(mut output: Output, targets: &[String], kinds: &[&str]) -> Result<Self> {
        // A name follows our own word, so that no spreadsheet can take it for a formula.
        let field = |kind: &str, target: &String| match format!("{kind}_{target}") {
            _ if targets.len() == 1 => kind.to_owned(),
            name if name.contains([',', '"', '\r', '\n']) => {
                format!("\"{}\"", name.replace('"', "\"\""))
            }
            name => name,
        };
        let of_kind = |&kind| targets.iter().map(move |target| field(kind, target));
        let header: Vec<_> = kinds.iter().flat_map(of_kind).collect();
        output.write((header.join(",") + "\n").as_bytes())?;
        Ok(Self { output, fields: header.len(), text: Vec::new() })
    }

    /// Writes a line for each row of `range`. `values` has the fields of those that are `kept`.
    pub fn write(&mut self, (range, kept): (Range<usize>, &[usize]), values: &[f64]) -> Result<()> {
        let mut lines = kept.iter().zip(values.chunks(self.fields)).peekable();
        let mut buffer = zmij::Buffer::new();
        self.text.clear();
        for row in range {
            let values = lines.next_if(|&(&kept, _)| kept == row).map(|(_, values)| values);
            for field in 0..self.fields {
                self.text.extend_from_slice(
                    values.map_or("NaN", |x| buffer.format(x[field])).as_bytes(),
                );
                self.text.push(if field + 1 == self.fields { b'\n' } else { b',' });
            }
        }
        self.output.write(&self.text)
    }

    pub fn finish(self) -> Result<()> {
        self.output.finish()
    }
}

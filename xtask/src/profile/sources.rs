//! Charges perf's samples to our functions and source lines, inlined ones too.
//!
//! By symbol, every kernel is the one function of pulp that it was inlined into.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell;

/// A sample in one of these files is charged to the caller: they only name instructions.
const PLUMBING: [&str; 3] =
    ["kernels/src/vector.rs", "kernels/src/real.rs", "kernels/src/level.rs"];
const FUNCTIONS: usize = 12;
const LINES: usize = 25;

/// A function, and the line in it that leads to an instruction.
#[derive(Clone, Copy)]
struct Frame<'a> {
    function: &'a str,
    file: &'a str,
    line: usize,
}

/// The profile of the last `seconds` in `data`, which leaves out the set-up. `program` has line
/// tables, and was loaded at the address `base`.
pub fn report(data: &Path, program: &Path, base: u64, seconds: f64) -> Result<String> {
    let script = ["script", "--fields=time,ip,sym", "--input"];
    let script = shell::output(Command::new("perf").args(script).arg(data))?;
    let samples = samples(&script, base, seconds);
    ensure!(!samples.is_empty(), "perf took no samples");
    let mut addr2line = Command::new("addr2line");
    addr2line.args(["--addresses", "--functions", "--inlines", "--demangle", "--exe"]).arg(program);
    addr2line.args(samples.keys().map(|(address, _)| format!("{address:x}")));
    let frames = shell::output(&mut addr2line).context("source lines need binutils")?;
    Ok(tables(&samples, &frames, shell::root()))
}

/// How many samples each address has, with perf's name for it.
fn samples(script: &str, base: u64, seconds: f64) -> BTreeMap<(u64, &str), usize> {
    fn parse(line: &str) -> Option<(f64, u64, &str)> {
        let (time, rest) = line.split_once(':')?;
        let (address, symbol) = rest.trim().split_once(' ')?;
        Some((time.trim().parse().ok()?, u64::from_str_radix(address, 16).ok()?, symbol))
    }
    let all: Vec<_> = script.lines().filter_map(parse).collect();
    let start = all.last().map_or(0.0, |(end, ..)| end - seconds);
    let mut counts = BTreeMap::new();
    for &(_, address, symbol) in all.iter().filter(|(time, ..)| *time >= start) {
        *counts.entry((address.wrapping_sub(base), symbol)).or_default() += 1;
    }
    counts
}

/// `frames` is addr2line's answer for the samples: each address, then its frames from the innermost.
fn tables(samples: &BTreeMap<(u64, &str), usize>, frames: &str, root: &Path) -> String {
    let (mut functions, mut lines) = (BTreeMap::new(), BTreeMap::new());
    for ((&(_, symbol), &count), answer) in
        samples.iter().zip(format!("\n{frames}").split("\n0x").skip(1))
    {
        let answer: Vec<&str> = answer.lines().skip(1).collect();
        let ours: Vec<Frame<'_>> =
            answer.chunks_exact(2).filter_map(|pair| frame(pair, root)).collect();
        // Closures and loop helpers go to their caller. So must an inlined innermost frame, to which
        // addr2line gives the symbol's name.
        let is_named = |frame: &&Frame<'_>| {
            !["{", "<pulp", "for_each"].iter().any(|start| frame.function.starts_with(start))
        };
        let named = ours.iter().find(is_named).or(ours.first());
        let function =
            named.map_or(symbol.into(), |frame| format!("{} in {}", frame.function, frame.file));
        *functions.entry(function).or_default() += count;
        if let Some(Frame { file, line, .. }) = ours.first() {
            *lines.entry((file.to_string(), *line)).or_default() += count;
        }
    }
    let total = samples.values().sum::<usize>() as f64;
    let mut text = String::new();
    for (function, count) in largest(functions, FUNCTIONS) {
        _ = writeln!(text, "{:5.1}%  {function}", 100.0 * count as f64 / total);
    }
    text.push('\n');
    for ((file, line), count) in largest(lines, LINES) {
        let source = std::fs::read_to_string(root.join(&file)).unwrap_or_default();
        let source = source.lines().nth(line - 1).unwrap_or_default().trim();
        _ = writeln!(text, "{:5.1}%  {file}:{line}  {source}", 100.0 * count as f64 / total);
    }
    text
}

/// The frame that a function and its place describe, if it is in our code.
fn frame<'a>(pair: &[&'a str], root: &Path) -> Option<Frame<'a>> {
    let (file, line) = pair[1].split(" (discriminator").next()?.rsplit_once(':')?;
    let file =
        file.strip_prefix("./").or_else(|| Path::new(file).strip_prefix(root).ok()?.to_str())?;
    let line = line.parse().ok().filter(|&line| line > 0)?;
    let without_types = pair[0].split_once('<').filter(|(name, _)| !name.is_empty());
    let function = without_types.map_or(pair[0], |(name, _)| name.trim_end_matches(':'));
    (!PLUMBING.iter().any(|end| file.ends_with(end))).then_some(Frame { function, file, line })
}

fn largest<Key>(counts: BTreeMap<Key, usize>, most: usize) -> Vec<(Key, usize)> {
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts.truncate(most);
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_is_charged_to_the_innermost_frame_of_ours() {
        let script = " 1.0:  5010 set_up\n 8.0:  5020 imp\n 8.5:  5020 imp\n 8.7:  5020 imp\n 9.0:  ff00 memcpy\n";
        let frames = "0x20\n_mm256_div_pd\n/rustc/avx.rs:7\ndiv<f64>\n/ksgd/kernels/src/vector.rs:9\n\
                      {closure#0}<f64>\n/ksgd/update.rs:12 (discriminator 2)\nsweep<f64, V3>\n/ksgd/update.rs:30\n\
                      imp\n/pulp/v3.rs:1\n0xaf00\n??\n??:0\n";
        assert_eq!(
            tables(&samples(script, 0x5000, 2.0), frames, Path::new("/ksgd")),
            " 75.0%  sweep in update.rs\n 25.0%  memcpy\n\n 75.0%  update.rs:12  \n"
        );
    }
}

//! The fit of each row's window, with no row ever taken out of a sum.
//!
//! A series is cut into blocks whose windows all start at or before the block does. A window is
//! then a suffix of the rows before the block, merged with a prefix of the block, as in van Herk's
//! and Gil and Werman's running maximum. So a row costs two updates and a merge whatever the
//! window's length, and one that has left leaves no rounding behind. Blocks are independent, so
//! those of one long series fill the lanes as well as those of many groups.

use std::ops::Range;
use std::sync::Mutex;

use ksgd_kernels::lanes::{LANES, Lanes};

use super::engine::{Engine, Outputs};
use super::settings::Memory;
use super::wave::{Picks, Wave, picks_at, ranges_of};

/// The memory for the suffixes. Past it blocks are shorter, and sum their older rows more often.
const SUFFIX_BYTES: usize = 64 << 20;
/// Blocks are cut to fill the lanes, but no shorter than this.
const SHORTEST_CUT: usize = 64;

struct Block {
    rows: Range<usize>,
    /// Where its series ends.
    end: usize,
}

/// Whether the row of time `then` has left the span that ends at `now`. A row on the edge has,
/// whichever way the three numbers were rounded.
#[inline]
pub(super) fn has_left(then: f64, now: f64, length: f64) -> bool {
    now - then >= length - f64::EPSILON * (now.abs() + length) && now > then
}

/// The first row of each row's window.
fn window_starts(wave: &Wave, memory: Memory) -> Vec<usize> {
    let (mut starts, weights) = (Vec::with_capacity(wave.rows() + 1), wave.weights());
    starts.push(0);
    for series in &wave.series {
        let (mut start, mut held) = (series.start, 0);
        match memory {
            Memory::Rows(length) => starts.extend(series.clone().map(|row| {
                held += usize::from(weights[row] > 0.0);
                while held > length {
                    held -= usize::from(weights[start] > 0.0);
                    start += 1;
                }
                start
            })),
            Memory::Span(length) => starts.extend(series.clone().map(|row| {
                while has_left(wave.times[start], wave.times[row], length) {
                    start += 1;
                }
                start
            })),
            Memory::Forgetting(_) | Memory::HalfLife(_) => unreachable!("no window"),
        }
    }
    starts
}

/// Hands out the fit of every new row's window, and its prediction from the window before.
pub(super) fn roll(engine: &mut Engine, wave: &Wave, memory: Memory, outputs: &Mutex<Outputs<'_>>) {
    let starts = window_starts(wave, memory);
    let deepest = SUFFIX_BYTES / (engine.layout().size() * size_of::<Lanes>());
    let new_rows = wave.rows() - wave.stored.iter().sum::<usize>();
    let longest = new_rows.div_ceil(LANES).max(SHORTEST_CUT);
    let mut blocks = Vec::new();
    for (series, &stored) in wave.series.iter().zip(&wave.stored) {
        // The last stored row's fit predicts the first new row.
        let mut first = series.start + stored.saturating_sub(1);
        if stored == 0
            && let Some(slot) =
                super::engine::lock(outputs).predictions.get_mut(wave.places[first] as usize)
        {
            *slot = f64::NAN;
        }
        while first < series.end {
            let furthest = first.min(starts[first] + deepest);
            let candidates = &starts[first..series.end.min(first + longest)];
            let end = first + candidates.partition_point(|&start| start <= furthest);
            blocks.push(Block { rows: first..end, end: series.end });
            first = end;
        }
    }
    // Lanes that keep step waste no work, and read their suffixes without a gather.
    blocks.sort_by_key(|block| (block.rows.start - starts[block.rows.start], block.rows.len()));
    let (mut prefix, mut suffixes) = (engine.empty_sums(), std::mem::take(&mut engine.suffixes));
    for blocks in blocks.chunks(LANES) {
        let (older, older_rows) =
            ranges_of(blocks, |block| starts[block.rows.start]..block.rows.start);
        let depths =
            blocks.iter().map(|block| starts[block.rows.end - 1] - starts[block.rows.start]);
        sum_suffixes(engine, wave, (&older, older_rows), depths.max().unwrap_or(0), &mut suffixes);

        let (ranges, longest) = ranges_of(blocks, |block| block.rows.clone());
        let (following, _) =
            ranges_of(blocks, |block| block.rows.start + 1..block.end.min(block.rows.end + 1));
        prefix.fill(Lanes::ZERO);
        wave.gather(&picks_at(&ranges, 0), &mut engine.row);
        for step in 0..longest {
            let learned = picks_at(&ranges, step);
            // A lane whose block has ended may add the row that it last predicted, unseen.
            engine.add(&mut prefix, None);
            if older_rows == 0 {
                engine.solved.copy_from_slice(&prefix);
            } else {
                let depths = std::array::from_fn(|lane| {
                    starts[learned[lane]].wrapping_sub(older[lane].start)
                });
                pick_suffixes(&suffixes, &learned, &depths, &mut engine.solved);
                engine.merge(&prefix, None);
            }
            engine.report(wave, &learned, &picks_at(&following, step), outputs);
        }
    }
    engine.suffixes = suffixes;
}

/// Makes sums number `j` of `suffixes`, for `j` up to `depth`, those of the older rows but their first `j`.
fn sum_suffixes(
    engine: &mut Engine,
    wave: &Wave,
    (older, longest): (&[Range<usize>; LANES], usize),
    depth: usize,
    suffixes: &mut Vec<Lanes>,
) {
    let size = engine.layout().size();
    suffixes.resize(suffixes.len().max((depth + 1) * size), Lanes::ZERO);
    suffixes[depth * size..][..size].fill(Lanes::ZERO);
    for step in (0..longest).rev() {
        if step < depth {
            suffixes.copy_within((step + 1) * size..(step + 2) * size, step * size);
        }
        wave.gather(&picks_at(older, step), &mut engine.row);
        engine.add(&mut suffixes[step.min(depth) * size..][..size], None);
    }
}

/// Copies each busy lane's suffix of its own depth.
fn pick_suffixes(suffixes: &[Lanes], rows: &Picks, depths: &Picks, out: &mut [Lanes]) {
    let size = out.len();
    let busy = (0..LANES).filter(|&lane| rows[lane] != 0);
    let common = busy.clone().next().map_or(0, |lane| depths[lane]);
    out.copy_from_slice(&suffixes[common * size..][..size]);
    for lane in busy.filter(|&lane| depths[lane] != common) {
        let suffix = &suffixes[depths[lane] * size..][..size];
        out.iter_mut().zip(suffix).for_each(|(out, suffix)| out.0[lane] = suffix.0[lane]);
    }
}

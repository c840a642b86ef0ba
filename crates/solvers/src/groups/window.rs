//! The fit of each row's window, with no row ever taken out of a sum.
//!
//! A series is cut into blocks whose windows all start at or before the block does. A window is
//! then a suffix of the rows before the block, merged with a prefix of the block, as in van Herk's
//! and Gil and Werman's running maximum. So a row costs two updates and a merge whatever the
//! window's length, and one that has left leaves no rounding behind. Blocks are independent, so
//! those of one long series fill the lanes as well as those of many groups.
//!
//! Every window of a block holds the block's first row, which makes that row a good origin for plain
//! sums of products. Blocks for which those lose too many digits are done again by rotations.

use std::ops::Range;
use std::sync::Mutex;

use ksgd_kernels::lanes::{LANES, Lanes, Layout, products};

use super::engine::Engine;
use super::settings::Memory;
use super::tile::{Outputs, lock};
use super::wave::{Ranges, Wave};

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
    (now - then >= length - f64::EPSILON * (now.abs() + length)) & (now > then)
}

/// The first row of each row's window.
fn window_starts(wave: &Wave, memory: Memory) -> Vec<usize> {
    let (mut starts, weights) = (Vec::with_capacity(wave.rows()), wave.weights());
    let has_gaps = weights.iter().fold(false, |found, &weight| found | (weight == 0.0));
    for series in &wave.series {
        let (mut start, mut held) = (series.start, 0);
        match memory {
            Memory::Rows(length) if !has_gaps => {
                starts
                    .extend(series.clone().map(|row| start.max((row + 1).saturating_sub(length))));
            }
            Memory::Rows(length) => starts.extend(series.clone().map(|row| {
                held += usize::from(weights[row] > 0.0);
                while held > length {
                    held -= usize::from(weights[start] > 0.0);
                    start += 1;
                }
                start
            })),
            Memory::Span(length) => starts.extend(series.clone().map(|row| {
                // A branch for each row that leaves would be mispredicted, so four are counted at once.
                let is_gone =
                    |old: usize| has_left(wave.times[old.min(row)], wave.times[row], length);
                loop {
                    let gone: usize = (0..4).map(|k| usize::from(is_gone(start + k))).sum();
                    start += gone;
                    if gone < 4 {
                        break;
                    }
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
            && let Some(slot) = lock(outputs).predictions.get_mut(wave.places[first] as usize)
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
    let (prefix, suffixes) = (engine.empty_sums(), std::mem::take(&mut engine.suffixes));
    let origin = vec![Lanes::ZERO; engine.layout().width()];
    let mut slider = Slider {
        engine,
        wave,
        starts: &starts,
        outputs,
        form: Form::Products,
        origin,
        prefix,
        suffixes,
    };
    for blocks in blocks.chunks(LANES) {
        if !slider.slide(blocks, Form::Products) {
            slider.slide(blocks, Form::Factors);
        }
    }
    engine.suffixes = slider.suffixes;
}

/// How the two parts of a window are summed.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Products,
    Factors,
}

/// Fits the windows of a block in each lane.
struct Slider<'a, 'o> {
    engine: &'a mut Engine,
    wave: &'a Wave,
    starts: &'a [usize],
    outputs: &'a Mutex<Outputs<'o>>,
    form: Form,
    origin: Vec<Lanes>,
    prefix: Vec<Lanes>,
    /// Number `j` is the sums of the rows before the block but their first `j`.
    suffixes: Vec<Lanes>,
}

impl Slider<'_, '_> {
    /// Returns whether every fit was accurate. It stops at the first that is not.
    fn slide(&mut self, blocks: &[Block], form: Form) -> bool {
        let (wave, starts, level) = (self.wave, self.starts, self.engine.level);
        self.form = form;
        let learned = Ranges::of(blocks, |block| block.rows.clone());
        wave.write_origin(self.engine.layout(), &learned, &mut self.origin);
        let depth_at = |block: &Block, row: usize| starts[row] - starts[block.rows.start];
        let older = Ranges::of(blocks, |block| starts[block.rows.start]..block.rows.start);
        let deepest = blocks.iter().map(|block| depth_at(block, block.rows.end - 1)).max();
        self.sum_suffixes(&older, deepest.unwrap_or(0));

        let read = Ranges::of(blocks, |block| block.rows.start..block.end.min(block.rows.end + 1));
        let predicted = Ranges(read.0.each_ref().map(|rows| rows.start + 1..rows.end));
        // Lanes that keep step share each suffix.
        let leader = blocks.iter().max_by_key(|block| block.rows.len()).expect("a block");
        let strays_from_leader = |block: &Block| {
            let gap = starts[block.rows.start].wrapping_sub(starts[leader.rows.start]);
            let pairs = starts[block.rows.clone()].iter().zip(&starts[leader.rows.clone()]);
            pairs.fold(0, |all, (ours, theirs)| all | (ours.wrapping_sub(*theirs) ^ gap)) != 0
        };
        let strays: Vec<_> =
            blocks.iter().enumerate().filter(|it| strays_from_leader(it.1)).collect();
        let (longest, size) = (leader.rows.len(), self.size());
        let shortest = learned.0.iter().map(Range::len).min().unwrap_or(0);
        let first_fit = self.engine.solving.min_rows as usize;
        let first_fit = first_fit.saturating_sub(older.longest()).max(1);
        let mut mixed = vec![Lanes::ZERO; if strays.is_empty() { 0 } else { size }];
        self.prefix.fill(Lanes::ZERO);
        for steps in self.engine.tile.cut(longest + 1) {
            self.engine.tile.gather(level, wave, &read, steps.clone());
            for step in steps {
                if step > shortest {
                    // A lane whose block has ended must not count as inaccurate.
                    for (count, rows) in self.prefix[Layout::ROWS].0.iter_mut().zip(&learned.0) {
                        *count = if step > rows.len() { f64::MIN } else { *count };
                    }
                }
                if step < first_fit {
                    self.engine.tile.leave_blank(step);
                } else {
                    let suffix_of = |block: &Block| {
                        &self.suffixes[depth_at(block, block.rows.start + step - 1) * size..]
                            [..size]
                    };
                    let mut suffix = suffix_of(leader);
                    if !strays.is_empty() {
                        mixed.copy_from_slice(suffix);
                        for &(lane, block) in strays.iter().filter(|it| step <= it.1.rows.len()) {
                            let pairs = mixed.iter_mut().zip(suffix_of(block));
                            pairs.for_each(|(mixed, own)| mixed.0[lane] = own.0[lane]);
                        }
                        suffix = &mixed;
                    }
                    if !form.merge(self.engine, [suffix, &self.prefix], &self.origin) {
                        return false;
                    }
                    let Engine { tile, solving, solved, .. } = self.engine;
                    tile.solve(level, solving, solved, step);
                }
                if step < longest {
                    form.add(self.engine, &mut self.prefix, None, &self.origin, step);
                }
            }
            self.engine.tile.deliver(wave, &learned, &predicted, self.outputs);
        }
        true
    }

    fn size(&self) -> usize {
        match self.form {
            Form::Products => products::size(self.engine.layout()),
            Form::Factors => self.engine.layout().size(),
        }
    }

    /// Fills in the suffixes up to number `depth`.
    fn sum_suffixes(&mut self, older: &Ranges, depth: usize) {
        let size = self.size();
        let Self { engine, wave, form, origin, suffixes, .. } = self;
        suffixes.resize(suffixes.len().max((depth + 1) * size), Lanes::ZERO);
        suffixes[depth * size..][..size].fill(Lanes::ZERO);
        for steps in engine.tile.cut(older.longest()).rev() {
            engine.tile.gather(engine.level, wave, older, steps.clone());
            for step in steps.rev() {
                let (sums, later) = suffixes[step.min(depth) * size..].split_at_mut(size);
                form.add(engine, sums, (step < depth).then(|| &later[..size]), origin, step);
            }
        }
    }
}

impl Form {
    /// Adds the tile's row of this step to the `earlier` sums, or else to `sums` themselves.
    fn add(
        self,
        engine: &mut Engine,
        sums: &mut [Lanes],
        earlier: Option<&[Lanes]>,
        origin: &[Lanes],
        step: usize,
    ) {
        if self == Self::Products {
            let (layout, row) = (engine.layout(), engine.tile.row(step));
            return products::add(
                engine.level,
                layout,
                sums,
                earlier,
                origin,
                row,
                &mut engine.fit,
            );
        }
        earlier.into_iter().for_each(|earlier| sums.copy_from_slice(earlier));
        engine.add(sums, step, None);
    }

    /// Gives the engine the sums of both parts to solve, and returns whether they are accurate.
    fn merge(self, engine: &mut Engine, parts: [&[Lanes]; 2], origin: &[Lanes]) -> bool {
        if self == Self::Products {
            let Engine { level, solving, solved, fit, .. } = engine;
            return products::factor(*level, solving, parts, origin, solved, fit);
        }
        engine.solved.copy_from_slice(parts[0]);
        engine.merge(parts[1], None);
        true
    }
}

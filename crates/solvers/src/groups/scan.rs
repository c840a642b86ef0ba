//! Adding each group's rows to its sums, which may fade.
//!
//! A long series would leave most lanes idle, so it is cut into stretches that are summed side by
//! side and then merged. If each row's fit is wanted, a second sweep starts every stretch from the
//! merged sums of those before it.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Mutex;

use ksgd_kernels::lanes::{self, LANES, Lanes, Layout, Solving, products};

use super::engine::{Engine, load, store};
use super::tile::Outputs;
use super::wave::{Ranges, Wave};

/// The fewest rows of a stretch for each column: merging costs about as much as this many.
const ROWS_PER_COLUMN: usize = 32;
/// With this many rows for each column, plain products pay for being factored and merged.
const PRODUCT_ROWS: usize = 4;

struct Stretch {
    rows: Range<usize>,
    /// Which of the sums that are handed over are its own.
    sums: usize,
}

/// Adds each series of the wave to its entry of `sums`.
pub(super) fn scan(
    engine: &mut Engine,
    wave: &Wave,
    sums: &mut Vec<f64>,
    outputs: Option<&Mutex<Outputs<'_>>>,
) {
    let (layout, groups) = (engine.layout(), wave.series.len());
    let size = layout.size();
    let longest = wave.rows().div_ceil(LANES).max(ROWS_PER_COLUMN * layout.width());
    let (mut whole, mut parts, mut owners) = (Vec::new(), Vec::new(), Vec::new());
    for (group, series) in wave.series.iter().enumerate() {
        // Cutting pays only if it shortens the longest lane by more than the merges cost.
        if series.len() <= 2 * longest {
            whole.push(Stretch { rows: series.clone(), sums: group });
            continue;
        }
        for start in series.clone().step_by(longest) {
            let rows = start..series.end.min(start + longest);
            parts.push(Stretch { rows, sums: groups + parts.len() });
            owners.push(group);
        }
    }
    if !parts.is_empty() {
        sums.resize((groups + parts.len()) * size, 0.0);
        sweep(engine, wave, &parts, sums, None);
        let (totals, partial) = sums.split_at_mut(groups * size);
        let mut other = engine.empty_sums();
        for ((part, &group), partial) in parts.iter().zip(&owners).zip(partial.chunks_mut(size)) {
            let total = &mut totals[group * size..][..size];
            engine.solved.fill(Lanes::ZERO);
            load(&mut engine.solved, 0, total);
            load(&mut other, 0, partial);
            partial.copy_from_slice(total);
            let decay =
                wave.decays.get(part.rows.clone()).map(|decays| Lanes([product(decays); LANES]));
            engine.merge(&other, decay.as_ref());
            store(&engine.solved, 0, total);
        }
        if outputs.is_some() {
            whole.append(&mut parts);
        }
    }
    whole.sort_by_key(|stretch| Reverse(stretch.rows.len()));
    sweep(engine, wave, &whole, sums, outputs);
    sums.truncate(groups * size);
}

/// It is 0 only if a factor is, since 0 also clears the count of rows.
fn product(decays: &[f64]) -> f64 {
    const FLOOR: f64 = 1e-300;
    if decays.contains(&0.0) {
        0.0
    } else {
        decays.iter().fold(1.0, |all, decay| FLOOR.max(all * decay))
    }
}

fn sweep(
    engine: &mut Engine,
    wave: &Wave,
    stretches: &[Stretch],
    sums: &mut [f64],
    outputs: Option<&Mutex<Outputs<'_>>>,
) {
    let mut lanes = engine.empty_sums();
    let size = lanes.len();
    for stretches in stretches.chunks(LANES) {
        for (lane, stretch) in stretches.iter().enumerate() {
            load(&mut lanes, lane, &sums[stretch.sums * size..][..size]);
        }
        let ranges = Ranges::of(stretches, |stretch| stretch.rows.clone());
        let is_long =
            |stretch: &Stretch| stretch.rows.len() >= PRODUCT_ROWS * engine.layout().width();
        let may_multiply =
            outputs.is_none() && wave.decays.is_empty() && stretches.iter().all(is_long);
        if may_multiply && sum_products(engine, wave, &ranges) {
            let Engine { level, solving, solved, fit, .. } = engine;
            lanes::merge(*level, solving.layout, &mut lanes, solved, None, fit);
        } else {
            rotate(engine, wave, &ranges, &mut lanes, outputs);
        }
        for (lane, stretch) in stretches.iter().enumerate() {
            store(&lanes, lane, &mut sums[stretch.sums * size..][..size]);
        }
    }
}

/// Leaves the rows' sums in `engine.solved`, and returns whether they are accurate.
fn sum_products(engine: &mut Engine, wave: &Wave, ranges: &Ranges) -> bool {
    let (mut sums, none) = (engine.empty_sums(), engine.empty_sums());
    let Engine { level, solving, row: origin, solved, fit, tile, .. } = engine;
    wave.write_origin(solving.layout, ranges, origin);
    for steps in tile.cut(ranges.longest()) {
        tile.gather(*level, wave, ranges, steps.clone());
        for step in steps {
            products::add(*level, solving.layout, &mut sums, None, origin, tile.row(step), fit);
        }
    }
    let mut counts = sums[Layout::ROWS].0.iter().zip(&ranges.0);
    let solving = Solving { min_rows: 1.0, statistics: true, ..*solving };
    counts.all(|(&count, rows)| count > 0.0 || rows.is_empty())
        && products::factor(*level, &solving, [&sums, &none], origin, solved, fit)
}

/// Adds the rows to the sums one by one.
fn rotate(
    engine: &mut Engine,
    wave: &Wave,
    ranges: &Ranges,
    sums: &mut [Lanes],
    outputs: Option<&Mutex<Outputs<'_>>>,
) {
    let (level, longest, mut decays) = (engine.level, ranges.longest(), Vec::new());
    for steps in engine.tile.cut(longest + usize::from(outputs.is_some())) {
        engine.tile.gather(level, wave, ranges, steps.clone());
        if !wave.decays.is_empty() {
            decays.resize(steps.len(), Lanes::ZERO);
            let series = ranges.series(&wave.decays, steps.start, &[]);
            lanes::transpose(level, &series, 1.0, &mut decays, 1);
        }
        for (index, step) in steps.enumerate() {
            if outputs.is_some() {
                engine.tile.solve(level, &engine.solving, sums, step);
            }
            if step < longest {
                engine.add(sums, step, decays.get(index));
            }
        }
        outputs.iter().for_each(|outputs| engine.tile.deliver(wave, ranges, ranges, outputs));
    }
}

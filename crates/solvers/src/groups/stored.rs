//! The rows that a group keeps for its window: features, target, weight and time, oldest first.
//!
//! A row that has left stays in front of the others until a quarter have, which spares moving them
//! for every batch. Under a span it is marked by a weight of 0.

use super::settings::Memory;
use super::wave::Wave;
use super::window::has_left;

/// The rows that are in the window.
pub(super) fn held(stored: &[f64], width: usize, memory: Memory) -> &[f64] {
    let rows = stored.len() / width;
    let first = match memory {
        Memory::Rows(length) => rows.saturating_sub(length),
        _ => {
            let (mut low, mut high) = (0, rows);
            while low < high {
                let middle = low.midpoint(high);
                if stored[middle * width + width - 2] > 0.0 {
                    high = middle
                } else {
                    low = middle + 1
                }
            }
            low
        }
    };
    &stored[first * width..]
}

/// Stores those new rows of one of the wave's series that are in its window.
pub(super) fn store_latest(wave: &Wave, index: usize, stored: &mut Vec<f64>, memory: Memory) {
    let (series, old) = (&wave.series[index], wave.stored[index]);
    let (width, weights) = (Wave::stored_width(wave.features()), wave.weights());
    let new = (series.start + old..series.end).filter(|&row| weights[row] > 0.0);
    let first = match memory {
        Memory::Rows(length) => new.clone().nth_back(length - 1).unwrap_or(0),
        Memory::Span(length) => {
            let now = wave.times[series.end - 1];
            let gone = stored.len() - held(stored, width, memory).len();
            let rows = stored[gone..].chunks_mut(width);
            rows.take_while(|row| has_left(row[width - 1], now, length))
                .for_each(|row| row[width - 2] = 0.0);
            series.start
                + wave.times[series.clone()].partition_point(|&then| has_left(then, now, length))
        }
        Memory::Forgetting(_) | Memory::HalfLife(_) => unreachable!("no window"),
    };
    let mut next = first.max(series.start + old);
    if first > series.start + old {
        stored.clear();
    }
    for run in weights[next..series.end].split(|&weight| weight == 0.0) {
        wave.store(next..next + run.len(), stored);
        next += run.len() + 1;
    }
    let gone = stored.len() - held(stored, width, memory).len();
    if 4 * gone > stored.len() {
        stored.drain(..gone);
    }
}

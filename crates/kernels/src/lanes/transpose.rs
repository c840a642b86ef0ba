//! Putting series of numbers side by side.

use super::{LANES, Lanes};
use crate::dispatch;

dispatch! {
    /// Makes lane `l` of `out[n · stride]` number `n` of `series[l]`, or `padding` past its end.
    pub fn transpose<'a>(_simd, series: &'a [&'a [f64]; LANES], padding: f64, out: &'a mut [Lanes], stride: usize) {
        let steps = out.len().div_ceil(stride);
        for (part, &[a, b, c, d]) in series.as_chunks::<4>().0.iter().enumerate() {
            let common = steps.min(a.len()).min(b.len()).min(c.len()).min(d.len());
            let numbers = a[..common].iter().zip(&b[..common]).zip(&c[..common]).zip(&d[..common]);
            for (n, (((&a, &b), &c), &d)) in numbers.enumerate() {
                out[n * stride].0.as_chunks_mut().0[part] = [a, b, c, d];
            }
            for n in common..steps {
                let number = |series: &[f64]| series.get(n).copied().unwrap_or(padding);
                out[n * stride].0.as_chunks_mut().0[part] = [number(a), number(b), number(c), number(d)];
            }
        }
    }
}

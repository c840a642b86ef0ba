//! The fixed-size filter against textbook recursive least squares, and groups against a model each.

use std::array::from_fn;
use std::hint::black_box;

use ksgd::{Filter, FullKsgd, FullOptions, Groups, Options, Solver};

use crate::{Case, Contest, Stream, Suite, Target};

const FORGETTING: f64 = 0.99;
const GROUP_ROWS: usize = 250;

pub(super) fn cases() -> Vec<Case> {
    let mut cases = vec![filter::<1>(1.0), filter::<3>(1.0), filter::<8>(1.0), filter::<16>(2.0)];
    for p in [1, 3, 5] {
        cases.extend([None, Some(60)].map(|window| groups(p, window)));
    }
    cases
}

/// The covariance form, with no intercept and no guard against wind-up.
struct Textbook<const N: usize> {
    covariance: [[f64; N]; N],
    slopes: [f64; N],
    forgetting: f64,
}

impl<const N: usize> Textbook<N> {
    #[inline]
    fn learn(&mut self, x: &[f64; N], y: f64) -> f64 {
        let mut gain = [0.0; N];
        for (row, x) in self.covariance.iter().zip(x) {
            gain.iter_mut().zip(row).for_each(|(gain, entry)| *gain += entry * x);
        }
        let dot = |a: &[f64; N]| (0..N).map(|i| a[i] * x[i]).sum::<f64>();
        let (prediction, inverse) = (dot(&self.slopes), 1.0 / (self.forgetting + dot(&gain)));
        let growth = 1.0 / self.forgetting;
        for i in 0..N {
            self.slopes[i] += gain[i] * inverse * (y - prediction);
            // This order of the products keeps the matrix symmetric, without which it diverges.
            for (entry, other) in self.covariance[i].iter_mut().zip(gain) {
                *entry = (*entry - gain[i] * other * inverse) * growth;
            }
        }
        prediction
    }
}

fn row_by_row<const N: usize>(
    mut learn: impl FnMut(&[f64; N], f64) -> f64,
) -> impl FnMut() -> usize {
    let stream = Stream::<f64>::new(N);
    move || {
        let (x, y) = stream.slices();
        for (x, &y) in x.as_chunks().0.iter().zip(y) {
            black_box(learn(x, y));
        }
        stream.rows
    }
}

fn filter<const N: usize>(at_least: f64) -> Case {
    Case::new(format!("filter/f64/p={N}"), Suite::Standard, move || {
        let mut ours = Filter::<f64, N>::new().with_forgetting(FORGETTING).expect("a valid factor");
        let covariance = from_fn(|i| from_fn(|j| if i == j { 1e6 } else { 0.0 }));
        let mut theirs = Textbook::<N> { covariance, slopes: [0.0; N], forgetting: FORGETTING };
        // Each side's state goes through memory, as it does between the calls of a control loop.
        let ours = row_by_row(move |x, y| black_box(&mut ours).learn(x, y).expect("a finite row"));
        let theirs = row_by_row(move |x, y| black_box(&mut theirs).learn(x, y));
        Contest::new(8 * N, ours).against("textbook", Some(Target { number: 17, at_least }), theirs)
    })
}

/// Sorted groups: one fit each, or with a window each row's prediction.
fn groups(p: usize, window: Option<usize>) -> Case {
    let name = format!("groups/{}/p={p}", if window.is_some() { "rolling" } else { "whole" });
    Case::new(name, if p == 3 { Suite::Standard } else { Suite::Sweep }, move || {
        let stream = Stream::<f64>::new(p).with_rows(256 * GROUP_ROWS);
        let keys: Vec<u32> = (0..stream.rows).map(|row| (row / GROUP_ROWS) as u32).collect();
        let mut predictions = vec![0.0; stream.rows];
        let ours = Contest::new(stream.row_bytes(), move || {
            let mut groups =
                Groups::new(p, &Options { window, ..Options::default() }).expect("valid options");
            let predictions = window.map(|_| &mut predictions[..]);
            groups.learn_into(stream.batch().in_groups(&keys), predictions).expect("finite rows");
            black_box(groups.fits(false));
            stream.rows
        });
        let mut predictions = [0.0; GROUP_ROWS];
        ours.against("full", None, move || {
            let stream = stream.with_rows(GROUP_ROWS);
            for _ in 0..64 {
                let mut model = FullKsgd::new(p, FullOptions { window, ..FullOptions::default() })
                    .expect("valid options");
                model
                    .learn_into(stream.batch(), window.map(|_| &mut predictions[..]))
                    .expect("finite rows");
                black_box(model.coefficients());
            }
            64 * GROUP_ROWS
        })
    })
}

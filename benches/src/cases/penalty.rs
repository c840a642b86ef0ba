//! What the default's guard costs when least squares passes, and while rows are predicted.

use std::hint::black_box;

use ksgd::{Alpha, Batch, Options, Regression, Rows, Solver};
use ksgd_testdata::{gaussian, normals};

use crate::{Case, Contest, Suite, Target};

pub(super) fn cases() -> Vec<Case> {
    let fits = [(60, 200_000), (100, 2000), (100, 200_000), (300, 30_000), (1000, 20_000)];
    fits.map(guard)
        .into_iter()
        .chain([keyed(200, Suite::Standard), keyed(600, Suite::Sweep)])
        .collect()
}

/// Predicting and then learning rows that each have one of so many keys.
fn keyed(keys: u64, suite: Suite) -> Case {
    Case::new(format!("guard/keyed/p={keys}"), suite, move || {
        let side = |alpha| {
            let noise = normals(4 * keys as usize, 1);
            move || {
                let mut model = Regression::new(Options { alpha, ..Options::default() })
                    .expect("valid options");
                for noise in &noise {
                    let key = noise.to_bits() % keys;
                    black_box(model.predict_keyed([(key, 1.0)]).expect("a finite row"));
                    model
                        .learn_keyed([(key, 1.0)], (key as f64).sin() + noise, 1.0)
                        .expect("a finite row");
                }
                noise.len()
            }
        };
        Contest::new(16, side(None)).against("alpha=0", None, side(Some(Alpha::Fixed(0.0))))
    })
}

/// A whole fit, with the solving.
fn guard((p, rows): (usize, usize)) -> Case {
    Case::new(format!("guard/p={p}/n={rows}"), Suite::Standard, move || {
        let table = std::rc::Rc::new(gaussian(rows, p, 1.0, 1).0);
        let side = |alpha| {
            let table = table.clone();
            move || {
                let mut model = Regression::new(Options { alpha, ..Options::default() })
                    .expect("valid options");
                model
                    .fit(Batch::new(Rows::dense(&table.x, p).expect("whole rows"), &table.y))
                    .expect("finite rows");
                black_box(model.coefficients());
                rows
            }
        };
        let target = Some(Target { number: 22, at_least: 0.85 });
        Contest::new(8 * p, side(None)).against("alpha=0", target, side(Some(Alpha::Fixed(0.0))))
    })
}

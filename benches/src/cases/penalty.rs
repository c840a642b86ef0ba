//! What the default's guard costs when least squares passes.

use std::hint::black_box;

use ksgd::{Alpha, Batch, Options, Regression, Rows, Solver};
use ksgd_testdata::gaussian;

use crate::{Case, Contest, Suite, Target};

pub(super) fn cases() -> Vec<Case> {
    [(60, 200_000), (100, 2000), (100, 200_000), (300, 30_000), (1000, 20_000)].map(guard).into()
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

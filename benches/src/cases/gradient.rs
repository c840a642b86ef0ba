//! The gradient methods, each beside the time to read its rows.

use ksgd::{Sgd, Solver, StepOptions};

use crate::{Case, Contest, Pooled, Stream, Suite};

pub(super) fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for p in [10, 100, 1960, 65_536] {
        for (name, options) in
            [("sgd", StepOptions::default()), ("sgd-plain", StepOptions::plain())]
        {
            cases.push(case::<f64, _>(name, p, Suite::Standard, options, Sgd::new));
            cases.push(case::<f32, _>(name, p, Suite::Standard, options, Sgd::new));
        }
    }
    cases
}

fn case<T: Pooled, S: Solver + 'static>(
    name: &str,
    p: usize,
    suite: Suite,
    options: StepOptions,
    new: fn(usize, StepOptions) -> ksgd::Result<S>,
) -> Case {
    Case::new(format!("{name}/{}/p={p}", T::NAME), suite, move || {
        let stream = Stream::<T>::new(p);
        let solver = new(p, StepOptions { precision: T::PRECISION, ..options }).expect("valid");
        Contest::new(stream.row_bytes(), stream.learner(solver)).against(
            "read",
            None,
            stream.reader(),
        )
    })
}

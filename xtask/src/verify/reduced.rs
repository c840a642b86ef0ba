//! Dense reduced k-SGD at every step of a stream: both kernels, both precisions, every SIMD level.

use anyhow::Result;
use ksgd::{
    Batch, Haar, Level, Precision, Prior, ReducedKernel, ReducedKsgd, ReducedOptions, Rows, Solver,
};
use ksgd_testdata::{Table, gaussian, load, normals, shared_dir};
use rayon::prelude::*;

use super::algorithm1::Algorithm1;
use super::check::{Check, worst};
use super::lemma3::Lemma3;

/// The unit roundoff and the cap on the bound. However bad the conditioning, a step keeps 9 digits
/// in `f64` and over 3 in `f32`.
pub const F64_LIMITS: (f64, f64) = (f64::EPSILON, 1e-9);
const F32_LIMITS: (f64, f64) = (f32::EPSILON as f64, 2e-4);

pub struct Stream {
    pub table: Table,
    pub weights: Vec<f64>,
    pub options: ReducedOptions,
}

impl Stream {
    /// Rounds the rows to `f32`, so that one reference serves both precisions.
    fn new(mut table: Table, options: ReducedOptions) -> Self {
        table.x.iter_mut().for_each(|x| *x = f64::from(*x as f32));
        Self { weights: vec![1.0; table.rows()], table, options }
    }
}

/// Learns a row with its weight, and returns the slopes.
type Learn = Box<dyn FnMut(&[f64], f64, f64) -> Result<Vec<f64>>>;

pub struct Subject {
    /// Subjects of one name are reported together.
    pub name: &'static str,
    pub limits: (f64, f64),
    pub learn: Learn,
}

fn solvers(columns: usize, options: ReducedOptions) -> Result<Vec<Subject>> {
    let mut subjects = super::sparse::subjects(columns, options)?;
    for (name, precision, kernel, limits) in [
        ("f64 fused", Precision::F64, ReducedKernel::Fused, F64_LIMITS),
        ("f64 two-loop", Precision::F64, ReducedKernel::TwoLoop, F64_LIMITS),
        ("f32 fused", Precision::F32, ReducedKernel::Fused, F32_LIMITS),
        ("f32 two-loop", Precision::F32, ReducedKernel::TwoLoop, F32_LIMITS),
    ] {
        for level in Level::all() {
            let mut model =
                ReducedKsgd::new(columns, ReducedOptions { precision, kernel, level, ..options })?;
            let learn = move |x: &[f64], y, weight| {
                model.learn_batch(Batch::new(x, &[y]).weighted(&[weight]))?;
                Ok(model.coefficients().slopes)
            };
            subjects.push(Subject { name, limits, learn: Box::new(learn) });
        }
    }
    Ok(subjects)
}

/// A check for each subject at each step.
pub fn follow(stream: &Stream, mut subjects: Vec<Subject>) -> Result<Vec<Check>> {
    let Stream { table, weights, options } = stream;
    let mut reference = Lemma3::new(table.columns, *options);
    let mut slopes = vec![vec![0.0; table.columns]; subjects.len()];
    let mut checks = Vec::new();
    for (row, (&y, &weight)) in table.y.iter().zip(weights).enumerate() {
        let step = reference.step(table.row(row), y, weight);
        // Roundings add up over a dot product, over the elimination, and in C over the rows.
        let roundings = (table.columns as f64).sqrt() + (options.memory.min(row) + row + 8) as f64;
        for (subject, before) in subjects.iter_mut().zip(&mut slopes) {
            let after = (subject.learn)(table.row(row), y, weight)?;
            let (epsilon, cap) = subject.limits;
            let bound = cap.min(roundings * epsilon * step.conditioning);
            checks.push(Check {
                case: subject.name.into(),
                error: step.error(before, &after),
                bound,
            });
            *before = after;
        }
    }
    Ok(checks)
}

fn random(p: usize, options: ReducedOptions) -> Stream {
    let m = options.memory;
    Stream::new(gaussian(m + 12, p, 0.5, (100 * p + m) as u64).0, options)
}

/// Random rows in which `change(row, column, table)` gives each value.
fn altered(
    p: usize,
    options: ReducedOptions,
    change: impl Fn(usize, usize, &Table) -> f64,
) -> Stream {
    let table = random(p, options).table;
    let x = (0..table.x.len()).map(|index| change(index / p, index % p, &table)).collect();
    Stream::new(Table { x, ..table }, options)
}

fn groups(form: ReducedOptions) -> Result<Vec<(&'static str, Vec<Stream>)>> {
    let with = |memory| ReducedOptions { memory, ..form };
    let shapes = [(3, 1), (3, 5), (1, 2), (21, 1), (21, 4), (21, 9)];
    let each_shape = |make: &dyn Fn(usize, ReducedOptions) -> Stream| {
        shapes.map(|(p, m)| make(p, with(m))).into()
    };
    let values = |change: fn(usize, usize, &Table) -> f64| {
        each_shape(&|p, options| altered(p, options, change))
    };
    let tunings = [(0.01, 1.0), (0.3, 0.5), (4.0, 1.9), (100.0, 1.0)];
    let weighted = |p, options| {
        let stream = random(p, ReducedOptions { forgetting: 0.9, ..options });
        Stream {
            weights: normals(stream.weights.len(), 5).into_iter().map(f64::exp).collect(),
            ..stream
        }
    };
    let ordered = |memory| {
        let (mut table, _) = gaussian(130, 60, 0.5, 3);
        table.y.iter_mut().zip(0..).for_each(|(y, row)| *y += 20.0 * f64::from(row / 30 % 2));
        Stream::new(table, with(memory))
    };
    let other_prior = if form.prior == Prior::Scaled { Prior::Identity } else { Prior::Scaled };
    let mut groups = vec![
        ("p 1 to 40", (1..=40).flat_map(|p| [1, 3, 7].map(|m| random(p, with(m)))).collect()),
        ("m 0 to 33", (0..=33).flat_map(|m| [3, 37].map(|p| random(p, with(m)))).collect()),
        (
            "large p",
            [(129, 2), (523, 1), (523, 5), (401, 16)].map(|(p, m)| random(p, with(m))).into(),
        ),
        (
            "gamma and eta",
            tunings
                .iter()
                .flat_map(|&(gamma, eta)| {
                    shapes.map(|(p, m)| random(p, ReducedOptions { gamma, eta, ..with(m) }))
                })
                .collect(),
        ),
        ("ordered targets", [1, 3].map(ordered).into()),
        ("weights and forgetting", each_shape(&weighted)),
        (
            "other prior",
            each_shape(&|p, options| random(p, ReducedOptions { prior: other_prior, ..options })),
        ),
        (
            "zero rows",
            values(|row, column, table| if row % 3 == 1 { table.row(row)[column] } else { 0.0 }),
        ),
        ("duplicate rows", values(|row, column, table| table.row(row / 3)[column])),
        ("large duplicates", values(|row, column, table| 1e6 * table.row(row / 3)[column])),
        (
            "entries near 1e4",
            values(|row, column, table| 1e4 * (1.0 + 0.1 * table.row(row)[column])),
        ),
        (
            "columns 1e-6 to 1e6",
            values(|row, column, table| {
                1e3_f64.powi(column as i32 % 5 - 2) * table.row(row)[column]
            }),
        ),
        (
            "one row of 1e5",
            values(|row, column, table| if row == 6 { 1e5 } else { 1.0 } * table.row(row)[column]),
        ),
    ];
    if let Some(dir) = shared_dir("verify on real rows") {
        let mut blog = load(&dir, "blogfeedback_test")?;
        if form.prior == Prior::Scaled {
            // This checks the step, so no target may be wild enough to have its row weighed down.
            blog.y.iter_mut().for_each(|y| *y = y.ln_1p());
        }
        let mut streams = vec![Stream::new(blog.select(0..9), with(5))];
        for name in ["casp", "cpu_act", "elevators", "naval"] {
            let table = load(&dir, name)?.select(0..80);
            streams.extend([1, 12].map(|m| Stream::new(table.clone(), with(m))));
        }
        groups.push(("real rows", streams));
        let haar = Haar::fit(Rows::dense(&blog.x, blog.columns)?, 2)?;
        let first = blog.select(0..8);
        let x = haar.expand(Rows::dense(&first.x, first.columns)?)?;
        groups.push((
            "Haar rows, p 1960",
            vec![Stream::new(Table { columns: haar.features(), x, y: first.y }, with(5))],
        ));
    }
    Ok(groups)
}

/// While the window holds every row, the method is the paper's Algorithm 1.
fn against_algorithm_1(p: usize, gamma: f64) -> Result<Vec<Check>> {
    let rows = 25;
    let Stream { table, options, .. } = Stream::new(
        gaussian(rows, p, 0.5, 7).0,
        ReducedOptions { gamma, ..ReducedOptions::paper(rows) },
    );
    let mut reference = Algorithm1::new(p, gamma);
    let mut subjects = solvers(p, options)?;
    let (mut checks, mut conditioning) = (Vec::new(), 1.0_f64);
    for (row, &y) in table.y.iter().enumerate() {
        let x = faer::ColRef::from_slice(table.row(row));
        conditioning = conditioning.max(1.0 + x.squared_norm_l2() / gamma);
        reference.learn(table.row(row), y);
        let b = &reference.slopes;
        for subject in &mut subjects {
            let slopes = (subject.learn)(table.row(row), y, 1.0)?;
            let error = (faer::ColRef::from_slice(&slopes) - b).norm_l2() / b.norm_l2();
            let (epsilon, cap) = subject.limits;
            let bound = cap.min((p + row + 8) as f64 * epsilon * conditioning);
            checks.push(Check { case: subject.name.into(), error, bound });
        }
    }
    Ok(checks)
}

pub fn checks() -> Result<Vec<Check>> {
    println!("SIMD levels: {}", Level::all().map(Level::name).collect::<Vec<_>>().join(", "));
    let mut checks = Vec::new();
    for (form, options) in
        [("paper", ReducedOptions::paper(1)), ("default", ReducedOptions::default())]
    {
        for (group, streams) in groups(options)? {
            let run =
                |stream: &Stream| follow(stream, solvers(stream.table.columns, stream.options)?);
            let steps = streams.par_iter().map(run).collect::<Result<Vec<_>>>()?;
            checks.extend(worst(&format!("{form}, {group}"), steps.into_iter().flatten()));
        }
    }
    let full = [(4, 1.0), (19, 0.3), (40, 5.0)].map(|(p, gamma)| against_algorithm_1(p, gamma));
    checks.extend(worst(
        "m >= n is Algorithm 1",
        full.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten(),
    ));
    Ok(checks)
}

#[cfg(test)]
mod tests {
    use ksgd_benches::PrintedReduced;

    use super::*;

    /// Whether the benchmarks' baseline passes when old rows join the diagonal with this factor.
    fn printed_passes(gamma: f64, fold: f64) -> bool {
        let stream = random(9, ReducedOptions { gamma, ..ReducedOptions::paper(3) });
        let mut model = PrintedReduced::new(9, 3, gamma);
        model.fold = fold;
        let learn = move |x: &[f64], y, _| {
            model.learn(x, y);
            Ok(model.slopes.clone())
        };
        // The loosest limits: not even they may excuse the wrong kernel.
        let limits = if fold == 1.0 / gamma { F64_LIMITS } else { F32_LIMITS };
        let subject = Subject { name: "printed", limits, learn: Box::new(learn) };
        worst("", follow(&stream, vec![subject]).unwrap()).iter().all(Check::passes)
    }

    #[test]
    fn a_kernel_without_the_one_over_gamma_fails() {
        for gamma in [0.3, 1.1, 4.0] {
            assert!(printed_passes(gamma, 1.0 / gamma));
            assert!(!printed_passes(gamma, 1.0));
        }
    }
}

//! Absorbed effects and sandwich errors, against least squares on the indicators.

mod absorb;
mod levels;
mod reference;
mod sandwich;

use std::ops::Range;

use ksgd::faer::MatRef;
use ksgd::{
    Frame, Kind, Options, Purpose, Regression, Result, Roles, Schema, Solver, Statistics, Text,
};
use ksgd_testdata::{normals, seeds};

use self::reference::Reference;

const NUMBERS: [&str; 4] = ["a", "b", "y", "w"];
const TEXTS: [&str; 4] = ["firm", "year", "job", "state"];

/// Rows of the [`NUMBERS`] and of the codes of the [`TEXTS`].
#[derive(Clone, Default)]
struct Panel {
    numbers: Vec<[f64; 4]>,
    codes: [Vec<u32>; 4],
}

fn options(text: &str) -> Options {
    let mut options = Options::default();
    for (name, value) in text.split(';').filter_map(|pair| pair.split_once('=')) {
        options.set(name.trim(), value).unwrap();
    }
    options
}

impl Panel {
    fn of(rows: impl IntoIterator<Item = ([f64; 4], [u32; 4])>) -> Self {
        let mut panel = Self::default();
        for (numbers, codes) in rows {
            panel.numbers.push(numbers);
            panel.codes.iter_mut().zip(codes).for_each(|(all, code)| all.push(code));
        }
        panel
    }

    /// Unbalanced, with singletons, noise of unequal variance, and firms nested in states. An odd
    /// seed gives weights, and every third seed two halves that share no level.
    fn random(seed: u64) -> Self {
        let draws = normals(8 * (150 + 37 * (seed as usize % 7)), seed);
        Self::of(draws.chunks(8).enumerate().map(|(row, z)| {
            let half = if seed.is_multiple_of(3) { row as u32 % 2 } else { 0 };
            let level = |z: f64, size: f64| 2 * (z * z * size) as u32 + half;
            let (firm, year, job) = (level(z[0], 7.0), level(z[1], 1.5), level(z[2], 0.7));
            let (a, b) = (z[3] + 0.1 * f64::from(firm), 1e3 + z[4] + f64::from(year % 3));
            let y = 2.0 * a - b + f64::from(firm + year * job).sin() + z[5] * (1.0 + z[3].abs());
            ([a, b, y, if seed % 2 == 1 { z[6].exp() } else { 1.0 }], [firm, year, job, firm / 3])
        }))
    }

    fn rows(&self) -> usize {
        self.numbers.len()
    }

    fn select(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        Self::of(
            rows.into_iter()
                .map(|row| (self.numbers[row], self.codes.each_ref().map(|codes| codes[row]))),
        )
    }

    /// Without the rows that are alone in a level of these factors, until there are none.
    fn without_singletons(&self, factors: &[usize]) -> Self {
        let is_alone = |row: usize, codes: &[u32]| {
            codes.iter().filter(|&&code| code == codes[row]).count() == 1
        };
        let rest = self.select(
            (0..self.rows()).filter(|&row| !factors.iter().any(|&f| is_alone(row, &self.codes[f]))),
        );
        if rest.rows() == self.rows() { rest } else { rest.without_singletons(factors) }
    }

    fn schema() -> (Schema<'static>, Roles) {
        let fields = NUMBERS
            .map(|name| (name, Kind::Number))
            .into_iter()
            .chain(TEXTS.map(|name| (name, Kind::Text)));
        (Schema::new("the panel", fields), Roles { weight: Some("w".into()), ..Roles::default() })
    }

    /// Calls `work` on a frame of the wanted fields.
    fn with_frame<R>(
        &self,
        numbers: &[usize],
        texts: &[usize],
        work: impl FnOnce(Frame<'_>) -> R,
    ) -> R {
        let values: Vec<f64> =
            self.numbers.iter().flat_map(|row| numbers.iter().map(|&j| row[j])).collect();
        let most = self.codes.iter().flatten().max().copied().unwrap_or(0);
        let levels: Vec<String> = (0..=most).map(|level| level.to_string()).collect();
        let texts: Vec<_> = texts
            .iter()
            .map(|&j| Text { codes: &self.codes[j - NUMBERS.len()], levels: &levels })
            .collect();
        work(
            Frame::new(MatRef::from_row_major_slice(&values, self.rows(), numbers.len()))
                .with_texts(&texts),
        )
    }

    fn teach(
        &self,
        model: &mut Regression,
        rows: Range<usize>,
        out: Option<&mut [f64]>,
    ) -> Result<()> {
        let (schema, roles) = Self::schema();
        let mut bound = model.bind_to_learn(&schema, &roles)?;
        let (numbers, texts) = (bound.numbers().to_vec(), bound.texts().to_vec());
        self.with_frame(&numbers, &texts, |frame| {
            model.learn_frame(&mut bound, &frame.slice(rows), out)
        })
    }

    fn predict(&self, model: &Regression) -> Vec<f64> {
        let (schema, roles) = Self::schema();
        let (mut bound, mut out) =
            (model.bind(&schema, &roles, Purpose::Predict).unwrap(), vec![0.0; self.rows()]);
        let (numbers, texts) = (bound.numbers().to_vec(), bound.texts().to_vec());
        self.with_frame(&numbers, &texts, |frame| {
            model.predict_frame(&mut bound, &frame, &mut out)
        })
        .unwrap();
        out
    }

    fn model(text: &str) -> Regression {
        let (schema, roles) = Self::schema();
        Regression::for_schema(options(text), &schema, &roles).unwrap()
    }

    fn fit(&self, text: &str) -> Regression {
        let mut model = Self::model(text);
        model.begin_fit();
        loop {
            self.teach(&mut model, 0..self.rows(), None).unwrap();
            if !model.end_pass().unwrap() {
                return model;
            }
        }
    }

    /// As a cluster of workers would: each pass is shared among copies, which are then merged.
    fn fit_in_shards(&self, text: &str) -> Regression {
        let (mut model, rows) = (Self::model(text), self.rows());
        model.begin_fit();
        loop {
            let shards = [0..rows / 3, rows / 3..rows / 3 + 2, rows / 3 + 2..rows].map(|rows| {
                let mut shard = reloaded(&model);
                self.teach(&mut shard, rows, None).unwrap();
                reloaded(&shard)
            });
            model = shards
                .into_iter()
                .reduce(|mut all, next| all.merge(&next).map(|()| all).unwrap())
                .unwrap();
            if !model.end_pass().unwrap() {
                return reloaded(&model);
            }
        }
    }
}

fn reloaded(model: &Regression) -> Regression {
    #[cfg(feature = "save")]
    return ksgd::Save::from_bytes(&ksgd::Save::to_bytes(model)).unwrap();
    #[cfg(not(feature = "save"))]
    model.clone()
}

fn table(model: &Regression) -> Statistics {
    model.summary().unwrap().targets.remove(0).statistics.unwrap()
}

/// Each number agrees to `tolerance` of its size.
#[track_caller]
fn assert_ratios(found: &[f64], expected: &[f64], tolerance: f64) {
    let is_close = found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance * b.abs());
    assert!(is_close && found.len() == expected.len(), "{found:?}, expected {expected:?}");
}

fn formula(factors: &[usize]) -> String {
    let names: Vec<_> = factors.iter().map(|&factor| TEXTS[factor]).collect();
    format!("formula=y ~ a + b{}{}", if names.is_empty() { "" } else { " | " }, names.join(" + "))
}

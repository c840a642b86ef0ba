//! An elastic net in a model file.
//!
//! Rows that are kept as they came are saved as their triangular factor, and come back as other
//! rows with the same means and products.

use faer::Mat;
use ksgd_kernels::triangle::two_sum;

use super::store::{Centred, Kept, Store};
use super::{ElasticNet, NetOptions};
use crate::learner::{Learner, Shape};
use crate::penalty::folds::Folds;
use crate::rows::RowBuffer;
use crate::save::{Reader, Writer, damaged};
use crate::{Alpha, Options, Result};

impl ElasticNet {
    pub(super) fn write(&self, out: &mut Writer<'_>) {
        let (NetOptions { alpha, l1_ratio, standardize, one_se }, store) =
            (self.options, &self.store);
        out.value("alpha", if let Alpha::Fixed(alpha) = alpha { Some(alpha) } else { None });
        out.value("l1_ratio", l1_ratio);
        out.value("standardize", standardize);
        out.value("one_se", one_se);
        out.value("fit_intercept", store.centred);
        out.value("forgetting", store.settings.forgetting);
        out.value("targets", store.targets);
        out.value("folds", store.count());
        let is_exempt =
            (0..store.columns).map(|j| [u8::from(self.exempt.binary_search(&j).is_ok())]);
        out.rows("unpenalized", &[store.columns], is_exempt);
        match &store.kept {
            Kept::Sums(folds) => out.section("sums", |out| folds.write(out)),
            Kept::Rows(folds) => out.section("factors", |out| {
                for (fold, rows) in folds.iter().enumerate().filter(|(_, rows)| rows.len() > 0) {
                    out.section(&fold.to_string(), |out| store.write_factor(rows, out));
                }
            }),
        }
    }

    pub(super) fn read(state: Reader<'_>) -> Result<Self> {
        let ([columns], targets) = (state.shape("unpenalized")?, state.value("targets")?);
        let exempt = state.array::<u8>("unpenalized", &[columns])?;
        let options = Options {
            alpha: state.value::<Option<f64>>("alpha")?.map(Alpha::Fixed),
            l1_ratio: Some(state.value("l1_ratio")?),
            standardize: state.value("standardize")?,
            one_se: state.value("one_se")?,
            fit_intercept: state.value("fit_intercept")?,
            forgetting: state.value("forgetting")?,
            ..Options::default()
        };
        let mut model = Self::build(Shape::dense(columns, targets), &options).or(Err(damaged()))?;
        model.exempt = (0..columns).filter(|&j| exempt[j] != 0).collect();
        let (store, count) = (&mut model.store, state.value("folds")?);
        if count != store.count() && (count != super::FOLDS || store.settings.forgets()) {
            return Err(damaged());
        }
        if state.has("sums") {
            let (folds, centred) = Folds::read(state.section("sums")?, count, store.settings)?;
            if (folds.shape(), centred) != ([columns, targets], store.centred) {
                return Err(damaged());
            }
            store.kept = Kept::Sums(folds);
        } else {
            let factors = state.section("factors")?;
            let read = |name: String| match factors.has(&name) {
                true => store.read_factor(factors.section(&name)?),
                false => Ok(RowBuffer::default()),
            };
            store.kept =
                Kept::Rows((0..count).map(|fold| read(fold.to_string())).collect::<Result<_>>()?);
        }
        Ok(model)
    }
}

impl Store {
    /// The factor is that of the roots of the weights followed by the rows, so its first row is
    /// what the means leave, which is 0 if they have been taken off.
    fn write_factor(&self, buffer: &RowBuffer, out: &mut Writer<'_>) {
        let Centred { weight, first, offsets, rows } = self.centred_rows(buffer);
        let (count, width, weights) =
            (rows.nrows(), rows.ncols(), buffer.batch().weights.unwrap_or_default());
        let entry = |i: usize, j: usize| if j == 0 { weights[i].sqrt() } else { rows[(i, j - 1)] };
        let qr = Mat::from_fn(count, 1 + width, entry).qr();
        let factor = qr.thin_R();
        let row = |i| factor.row(i).iter().skip(1).copied().collect::<Vec<_>>();
        out.value("weight", weight);
        out.rows("means", &[width, 2], first.iter().zip(&offsets).map(|(&a, &b)| two_sum(a, b)));
        out.rows("factor", &[count, width], (0..count).map(row));
    }

    /// Reflects the factor's first axis onto the diagonal, which gives rows of equal weight.
    fn read_factor(&self, state: Reader<'_>) -> Result<RowBuffer> {
        let ([count, _], width) = (state.shape("factor")?, self.columns + self.targets);
        let factor = state.array::<f64>("factor", &[count, width])?;
        let means = state.array::<f64>("means", &[width, 2])?;
        let weight = state.value::<f64>("weight")? / count as f64;
        if !(1..=self.columns).contains(&count) || weight <= 0.0 {
            return Err(damaged());
        }
        let root = (count as f64).sqrt();
        let axis = |i: usize| f64::from(i == 0) + 1.0 / root;
        let along =
            |j: usize| (0..count).map(|i| axis(i) * factor[i * width + j]).sum::<f64>() / axis(0);
        let along: Vec<f64> = (0..width).map(along).collect();
        let (mut buffer, indices) =
            (RowBuffer::default(), (0..self.columns as u32).collect::<Vec<_>>());
        for (i, row) in factor.chunks(width).enumerate() {
            let value = |j: usize| {
                means[2 * j] + (means[2 * j + 1] + (row[j] - axis(i) * along[j]) / weight.sqrt())
            };
            let row: Vec<f64> = (0..width).map(value).collect();
            buffer.push((&indices, &row[..self.columns]), &row[self.columns..], weight);
        }
        buffer.batch().check_values::<f64>(self.columns, self.targets).or(Err(damaged()))?;
        Ok(buffer)
    }
}

//! The sketch in a file: the current slopes, and their precision as a diagonal plus directions.

use faer::{Mat, Side};
use ksgd_kernels::sketch;
use ksgd_kernels::triangle::packed_row;

use super::matrix::ranges;
use super::panel::running::{LATEST, LEAST, PEAKS, ROOTS, SQUARES};
use super::panel::{reciprocal, root_of, totals};
use super::state::State;
use crate::approximate::settings::Settings;
use crate::approximate::snapshot::{
    magnitude, read_centre, size, sizes, write_centre, write_vector,
};
use crate::save::{Reader, Writer, damaged};
use crate::{Element, Result};

impl<T: Element> State<T> {
    pub fn snapshot(&self, out: &mut Writer<'_>) {
        let settings @ Settings { columns, targets, .. } = self.settings();
        settings.write(out);
        write_centre(out, &self.centre);
        self.prior.base.write(out);
        self.wild_targets.write(out);
        out.value("effective_rows", self.prior.count);
        out.value("activity", self.prior.activity);
        out.value("strongest_multiple", self.prior.strongest);
        out.array("slopes", &[targets, columns], &self.coefficients().slopes);
        let (matrices, forgetting) = (&self.matrices, self.block_forgetting);
        if matrices.slopes.rows > targets {
            let start = (targets..2 * targets).map(|row| matrices.slopes.to_vec(row));
            out.rows("warm_start", &[targets, columns], start);
        }

        let running = |row| matrices.running.to_vec(row).into_iter();
        let diagonal: Vec<f64> = running(ROOTS).map(|root| reciprocal(root * root)).collect();
        let priors = self.priors();
        out.array("prior_precision", &[columns], &priors);
        let folded = diagonal.iter().zip(&priors).map(|(all, prior)| (all - prior).max(0.0));
        write_vector(out, "folded_squares", folded.map(|folded| forgetting * folded));
        let squares = matrices.totals.to_vec(totals::SQUARES).into_iter().zip(running(SQUARES));
        write_vector(out, "squares", squares.map(|(earlier, block)| forgetting * earlier + block));
        write_vector(out, "peak_squares", running(PEAKS).map(|peak| peak * peak));
        write_vector(out, "least_sizes", running(LEAST).map(magnitude));

        let mixtures = self.principal_mixtures();
        let inverse_roots: Vec<f64> = running(ROOTS).map(reciprocal).collect();
        let directions = mixtures.iter().map(|shares| self.mix(shares, &inverse_roots));
        out.rows("directions", &[mixtures.len(), columns], directions);
    }

    /// The mixtures of the stored rows `W` that are the principal axes of `W'W`. Those depend on
    /// `W'W` alone, whereas `W` still has the rows of the unfinished block.
    fn principal_mixtures(&self) -> Vec<Vec<f64>> {
        let (n, gram) = (self.window.len(), &self.window.gram);
        let scale = |row: usize| (self.block_forgetting / self.window.noise[row]).sqrt();
        let entry =
            |i: usize, j: usize| scale(i) * scale(j) * gram[packed_row(i.max(j)) + i.min(j)];
        let Ok(eigen) = Mat::from_fn(n, n, entry).self_adjoint_eigen(Side::Lower) else {
            return Vec::new();
        };
        (0..n).map(|axis| (0..n).map(|row| scale(row) * eigen.U()[(row, axis)]).collect()).collect()
    }

    fn mix(&self, shares: &[f64], inverse_roots: &[f64]) -> Vec<f64> {
        let mut mixed = vec![0.0; self.columns()];
        for columns in ranges(self.columns()) {
            let stack = self.matrices.stack.panel(columns.start);
            sketch::add_rows(self.scratch.level, stack, shares, &mut mixed[columns]);
        }
        mixed.iter_mut().zip(inverse_roots).for_each(|(value, inverse)| *value *= inverse);
        mixed
    }

    /// The block ends after one more row, which renews the prior.
    pub fn restore(settings: Settings, slopes: &[f64], state: Reader<'_>) -> Result<Self> {
        let (columns, [stored, _]) = (settings.columns, state.shape("directions")?);
        let directions = state.array::<f64>("directions", &[stored, columns])?;
        let vector = |name| sizes(state, name, columns);
        let (priors, folded) = (vector("prior_precision")?, vector("folded_squares")?);
        let (squares, peaks, least) =
            (vector("squares")?, vector("peak_squares")?, vector("least_sizes")?);
        let mut model = Self::new(columns, &settings.into())?;
        if stored >= model.shape_for(columns)?.capacity - 1 {
            return Err(damaged());
        }
        if let Some(start) = settings.read_warm_start(state)? {
            model.start_from(&start)?;
        }
        model.set_slopes(0, slopes);
        read_centre(state, &mut model.centre)?;
        model.wild_targets.read(state)?;
        model.wild_targets.may_start_again &= model.centre.totals.rows == 0;
        model.prior.base.read(state, &settings)?;
        model.prior.count = size(state, "effective_rows")?;
        model.prior.activity = size(state, "activity")?;
        model.prior.strongest = size(state, "strongest_multiple")?;

        let matrices = &mut model.matrices;
        matrices.totals.set_row(totals::PRIOR, |j| priors[j]);
        matrices.totals.set_row(totals::SQUARES, |j| squares[j]);
        matrices.running.set_row(ROOTS, |j| root_of(priors[j] + folded[j]));
        matrices.running.set_row(PEAKS, |j| peaks[j].sqrt());
        matrices.running.set_row(LEAST, |j| least[j]);
        if settings.forgetting < 1.0 {
            matrices.running.set_row(LATEST, |j| model.centre.column_mean(j));
        }
        matrices.stack.deepen(stored);
        model.scratch.sweeper.sum(model.threads, matrices, 0..stored, |panel, work| {
            for (row, direction) in directions.chunks_exact(columns).enumerate() {
                let (values, out) =
                    (&direction[panel.columns.clone()], panel.stack.padded_row_mut(row));
                sketch::whiten(work.level, values, panel.running.row(ROOTS), out);
            }
            panel.add_products(0..stored, work);
        });
        model.refill_window(stored);
        Ok(model)
    }
}

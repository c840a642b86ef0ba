//! A fitted linear function, apart from how it was fitted.

use crate::numeric::aligned::padded;
use crate::numeric::centre::{Centre, Totals};
use crate::numeric::threads::Threads;
use crate::predict::Predictor;
#[cfg(feature = "save")]
use crate::save::{Reader, Writer, damaged};
use crate::{Coefficients, Element, Level, Result, Rows};

/// The function `at_origin + (x − origin)'slopes`, for each target.
///
/// With the columns' means as the origin, an offset such as a timestamp's costs no digits.
#[derive(Clone, Debug)]
pub struct LinearModel {
    centre: Centre<f64>,
    /// Each target's slopes, padded to whole lines.
    slopes: Vec<f64>,
    /// Each target's value at 0, from which a sparse row costs only its non-zeros.
    intercepts: Vec<f64>,
}

impl LinearModel {
    /// The function that is 0 everywhere.
    pub(crate) fn zeros(columns: usize, targets: usize) -> Result<Self> {
        let centre = Centre::new(columns, Totals::new(targets, true, 1.0)?)?;
        let (slopes, intercepts) =
            (vec![0.0; targets * padded::<f64>(columns)], vec![0.0; targets]);
        Ok(Self { centre, slopes, intercepts })
    }

    /// `slopes` are laid out as in [`Coefficients`].
    pub(crate) fn new(origin: &[f64], at_origin: &[f64], slopes: &[f64]) -> Result<Self> {
        let (columns, mut model) = (origin.len(), Self::zeros(origin.len(), at_origin.len())?);
        model.centre.origin[..columns].copy_from_slice(origin);
        for (target, &y) in at_origin.iter().enumerate() {
            model.centre.totals.target_means[target][0] = y;
            model.padded_slopes_mut(target)[..columns]
                .copy_from_slice(&slopes[target * columns..][..columns]);
            model.intercepts[target] = model.centre.intercept(target, model.slopes_of(target));
        }
        Ok(model)
    }

    /// One target's slopes, followed by zeros up to a whole line. After changing them, call
    /// [`pass_through`](Self::pass_through).
    pub(crate) fn padded_slopes_mut(&mut self, target: usize) -> &mut [f64] {
        let stride = padded::<f64>(self.columns());
        &mut self.slopes[target * stride..][..stride]
    }

    /// Keeps the slopes, and passes through the point `high + low` of `[features targets]`.
    pub(crate) fn pass_through(&mut self, high: &[f64], low: &[f64]) {
        let columns = self.columns();
        self.centre.origin[..columns].copy_from_slice(&high[..columns]);
        for target in 0..self.targets() {
            let rise: f64 =
                low.iter().zip(self.slopes_of(target)).map(|(x, slope)| x * slope).sum();
            let at_origin = high[columns + target] + (low[columns + target] - rise);
            self.centre.totals.target_means[target][0] = at_origin;
            self.intercepts[target] = self.centre.intercept(target, self.slopes_of(target));
        }
    }

    /// Multiplies a target's slopes by `factor`, and gives it this prediction at the origin.
    pub(crate) fn rescale(&mut self, target: usize, factor: f64, at_origin: f64) {
        self.padded_slopes_mut(target).iter_mut().for_each(|slope| *slope *= factor);
        self.centre.totals.target_means[target] = [at_origin, 0.0];
        self.intercepts[target] = self.centre.intercept(target, self.slopes_of(target));
    }

    pub(crate) fn slopes_of(&self, target: usize) -> &[f64] {
        &self.slopes[target * padded::<f64>(self.columns())..][..self.columns()]
    }

    pub(crate) fn intercept(&self, target: usize) -> f64 {
        self.intercepts[target]
    }

    /// The function with these slopes, `stride` apart, that passes through the means.
    pub(crate) fn through<T: Element>(
        centre: &Centre<T>,
        slopes: &[T],
        stride: usize,
    ) -> Result<Self> {
        let origin: Vec<f64> = (0..centre.columns).map(|j| centre.column_mean(j)).collect();
        let fit = centre.coefficients(slopes, stride);
        // What rounding the means to one number each has added to them.
        let rounding = centre.origin.iter().zip(&*centre.offset).zip(&origin);
        let rounding = rounding.map(|((high, low), mean)| (mean - high.to_f64()) - low.to_f64());
        let at_origin = |target| {
            let moved = rounding.clone().zip(fit.slopes_of(target)).map(|(x, slope)| x * slope);
            centre.totals.target_mean(target) + moved.sum::<f64>()
        };
        let at_origin: Vec<f64> = (0..centre.totals.targets()).map(at_origin).collect();
        Self::new(&origin, &at_origin, &fit.slopes)
    }

    /// How many features a row has.
    pub fn columns(&self) -> usize {
        self.centre.columns
    }

    /// How many targets it predicts.
    pub fn targets(&self) -> usize {
        self.centre.totals.targets()
    }

    /// The point about which the rows are taken.
    pub fn origin(&self) -> &[f64] {
        &self.centre.origin[..self.columns()]
    }

    /// Each target's prediction at the [`origin`](Self::origin).
    pub fn at_origin(&self) -> Vec<f64> {
        (0..self.targets()).map(|target| self.centre.totals.target_mean(target)).collect()
    }

    /// The same function about an origin of 0.
    pub fn coefficients(&self) -> Coefficients {
        self.centre.coefficients(&self.slopes, padded::<f64>(self.columns()))
    }

    /// Writes the predictions for `rows`, those of one row together.
    ///
    /// # Errors
    /// A wrong length, or a row that is not finite or whose prediction overflows.
    pub fn predict_into(&self, rows: Rows<'_>, predictions: &mut [f64]) -> Result<()> {
        self.predict_on(Threads::saved(1), rows, predictions)
    }

    pub(crate) fn predict_on(
        &self,
        threads: Threads,
        rows: Rows<'_>,
        out: &mut [f64],
    ) -> Result<()> {
        self.predict_at(Level::detect(), threads, rows, out)
    }

    pub(crate) fn predict_at(
        &self,
        level: Level,
        threads: Threads,
        rows: Rows<'_>,
        out: &mut [f64],
    ) -> Result<()> {
        let (centre, slopes, stride) = (&self.centre, &self.slopes, padded::<f64>(self.columns()));
        Predictor { level, threads, centre, slopes, stride }.predict_given(
            &self.intercepts,
            rows,
            out,
        )
    }

    /// The same function of more columns, whose slopes are 0.
    pub(crate) fn widened(self, columns: usize) -> Result<Self> {
        if columns == self.columns() {
            return Ok(self);
        }
        let mut origin = self.origin().to_vec();
        origin.resize(columns, 0.0);
        Self::new(&origin, &self.at_origin(), &self.coefficients().widened(columns).slopes)
    }

    #[cfg(feature = "save")]
    pub(crate) fn write(&self, out: &mut Writer<'_>) {
        out.array("origin", &[self.columns()], self.origin());
        out.array("at_origin", &[self.targets()], &self.at_origin());
        let slopes = (0..self.targets()).map(|target| self.slopes_of(target));
        out.rows("slopes", &[self.targets(), self.columns()], slopes);
    }

    #[cfg(feature = "save")]
    pub(crate) fn read(model: Reader<'_>, columns: usize, targets: usize) -> Result<Self> {
        let origin = model.array("origin", &[columns])?;
        let slopes = model.array("slopes", &[targets, columns])?;
        Self::new(&origin, &model.array("at_origin", &[targets])?, &slopes).or(Err(damaged()))
    }
}

impl TryFrom<Coefficients> for LinearModel {
    type Error = crate::Error;

    fn try_from(Coefficients { intercepts, slopes }: Coefficients) -> Result<Self> {
        let columns = slopes.len().checked_div(intercepts.len()).unwrap_or(0);
        crate::error::check_length("slopes", columns * intercepts.len(), slopes.len())?;
        Self::new(&vec![0.0; columns], &intercepts, &slopes)
    }
}

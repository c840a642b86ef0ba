//! A factor that holds the ridge penalty, and takes single rows beside the sums so that each
//! prediction costs O(p²).

use std::borrow::Cow;
use std::ops::Range;

use ksgd_kernels::Real;

use super::Halves;
use super::choice::{Choice, is_fitted_exactly};
use super::ridge::RidgePath;
use crate::exact::{Factor, Problem, Settings, Sums, WarmStart};
use crate::{Alpha, LinearModel};

/// Under forgetting, the factor is made anew before its penalty has faded by this share.
const MOST_FADING: f64 = 0.01;
/// A penalty on standardised columns is made anew when this share of the rows is new.
const MOST_NEW: f64 = 0.25;

/// Above this rank, choosing a penalty takes longer than a user should often wait for a row.
const COSTLY_RANK: usize = 256;

/// What is added to the residual sum of squares.
#[derive(Clone, Debug)]
pub(crate) struct Penalty {
    pub alpha: Alpha,
    /// Whether a given `alpha` acts on standardised columns, as a chosen one always does.
    pub standardize: bool,
    pub start: WarmStart,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct RunningRidge {
    /// `None` until it is needed, and whenever it has missed a row.
    pub factor: Option<Factor>,
    /// The count of added rows at which it goes stale.
    until: u64,
    /// The penalty of a column that has yet to vary.
    of_new_columns: f64,
    /// `None` unless halves chose the penalty.
    verdict: Option<Verdict>,
}

/// What halves last chose, and whether that was least squares.
#[derive(Clone, Debug)]
struct Verdict {
    choices: Vec<Choice>,
    has_passed: bool,
    /// The count of added rows up to which it stands.
    until: u64,
    /// The rank over the rows, at the time.
    rank_share: f64,
}

impl Verdict {
    /// A costly choice of a penalty stands until the rows have doubled, and so does least squares
    /// that `had_passed` the time before too.
    fn of(halves: &Halves, penalty: &Penalty, sums: &Sums, had_passed: bool) -> Self {
        let choices = halves.choose(sums, &penalty.start, penalty.alpha != Alpha::Auto);
        // A target that has yet to vary says nothing for least squares.
        let passes =
            |j: usize| choices[j].alpha == 0.0 && !is_fitted_exactly(sums, &sums.factor, j);
        let has_passed = (0..choices.len()).all(passes);
        let is_costly = sums.factor.independent().count() > COSTLY_RANK;
        let stands =
            has_passed && had_passed || is_costly && choices.iter().all(|it| it.alpha > 0.0);
        let until = if stands { 2 * sums.added } else { 0 };
        Self { choices, has_passed, until, rank_share: rank_share(sums) }
    }

    /// New columns can bring least squares nearer to its peak of error.
    fn stands(&self, sums: &Sums) -> bool {
        sums.added < self.until && !(self.has_passed && rank_share(sums) > self.rank_share)
    }
}

fn rank_share(sums: &Sums) -> f64 {
    sums.factor.independent().count() as f64 / sums.rows().max(1) as f64
}

impl Penalty {
    #[inline]
    pub fn is_none(&self) -> bool {
        self.alpha == Alpha::Fixed(0.0)
    }

    /// Whether a factor that starts from the penalty stays equal to the penalised problem.
    #[inline]
    pub fn is_steady(&self, settings: &Settings) -> bool {
        !self.is_none() && !self.is_standardised() && !settings.forgets()
    }

    #[inline]
    pub fn is_standardised(&self) -> bool {
        self.alpha == Alpha::Auto || self.standardize && !self.is_none()
    }

    /// The factor with the penalty. With `alpha = auto` one penalty stands for those of all the targets.
    fn apply(&self, settings: &Settings, sums: &Sums) -> RunningRidge {
        let mut ridge = match self.alpha {
            Alpha::Fixed(alpha) if self.standardize => {
                RunningRidge::chosen(self, settings, sums, &[Choice::standard(alpha)])
            }
            Alpha::Fixed(alpha) => {
                let factor = Some(self.with_pivots(settings, sums, vec![alpha; sums.columns()]));
                RunningRidge {
                    factor,
                    until: u64::MAX,
                    of_new_columns: alpha,
                    ..Default::default()
                }
            }
            Alpha::Auto => {
                let path = RidgePath::new(settings, sums, &self.start);
                let best =
                    (0..sums.targets()).map(|target| Choice::standard(path.best_alpha(target)));
                RunningRidge::chosen(self, settings, sums, &best.collect::<Vec<_>>())
            }
        };
        if settings.forgets() {
            let life = 1.0 - MOST_FADING / settings.forgetting.ln();
            ridge.until = ridge.until.min(sums.added.saturating_add(life as u64));
        }
        ridge
    }

    /// The factor of the rows, with these penalties on the columns.
    fn with_pivots(&self, settings: &Settings, sums: &Sums, pivots: Vec<f64>) -> Factor {
        let mut factor = Factor::new(sums.columns(), sums.targets());
        self.start.write_to(&mut factor);
        factor.pivots = pivots;
        let mut tolerances = factor.blank_row();
        sums.moments.write_tolerances(settings.tolerance(), &mut tolerances);
        factor.absorb_factor(settings, (&sums.factor, None), &tolerances);
        factor
    }

    /// The factor with the penalty, if that [`is_steady`](Self::is_steady).
    pub fn steady_factor(&self, settings: &Settings, sums: &Sums) -> Option<Factor> {
        self.is_steady(settings).then(|| self.apply(settings, sums).factor)?
    }

    /// The factor with the penalty. `running` is one that has followed the sums, if there is any.
    pub fn factor<'a>(
        &self,
        settings: &Settings,
        sums: &'a Sums,
        running: Option<&'a Factor>,
    ) -> Cow<'a, Factor> {
        match running {
            _ if self.is_none() => Cow::Borrowed(&sums.factor),
            Some(factor) if self.is_steady(settings) => Cow::Borrowed(factor),
            _ => self.apply(settings, sums).factor.map_or(Cow::Borrowed(&sums.factor), Cow::Owned),
        }
    }

    /// Writes the penalised fit, and each target's penalty.
    pub fn solve(
        &self,
        settings: &Settings,
        sums: &Sums,
        running: Option<&Factor>,
        model: &mut LinearModel,
        alphas: &mut [f64],
    ) {
        if let Alpha::Fixed(alpha) = self.alpha {
            alphas.fill(alpha);
            let factor = self.factor(settings, sums, running);
            Problem::new(settings, &sums.moments, &factor).solve(&self.start, model);
        } else {
            let path = RidgePath::new(settings, sums, &self.start);
            for (target, alpha) in alphas.iter_mut().enumerate() {
                *alpha = path.best_alpha(target);
                let slopes = path.slopes(target, &[*alpha]);
                model.padded_slopes_mut(target)[..sums.columns()]
                    .copy_from_slice(slopes.col_as_slice(0));
            }
        }
        sums.centre(model);
    }

    /// Writes the fit in which each target has its own penalty, or none.
    pub fn solve_chosen(
        &self,
        settings: &Settings,
        sums: &Sums,
        choices: &[Choice],
        model: &mut LinearModel,
    ) {
        let solve = |choice: Choice, model: &mut LinearModel| {
            let factor = RunningRidge::chosen(self, settings, sums, &[choice]).factor;
            Problem::new(settings, &sums.moments, factor.as_ref().unwrap_or(&sums.factor))
                .solve(&self.start, model);
        };
        solve(choices[0], model);
        for (first, &choice) in choices.iter().enumerate().skip(1) {
            let is_same = |target: &usize| choices[*target].is_same_penalty(&choice);
            if !(0..first).any(|target| is_same(&target)) {
                let mut other = model.clone();
                solve(choice, &mut other);
                for target in (first..choices.len()).filter(is_same) {
                    model
                        .padded_slopes_mut(target)
                        .copy_from_slice(other.padded_slopes_mut(target));
                }
            }
        }
        sums.centre(model);
    }
}

impl RunningRidge {
    /// The factor whose penalty is the geometric mean of those `choices` that are on the scale of
    /// the first that is not 0. It has none if they all are.
    fn chosen(penalty: &Penalty, settings: &Settings, sums: &Sums, choices: &[Choice]) -> Self {
        let life = (MOST_NEW * settings.effective_rows(sums.rows())) as u64;
        let until = sums.added.saturating_add(life.max(1));
        let penalised = choices.iter().filter(|choice| choice.alpha > 0.0);
        let is_raw = penalised.clone().next().is_some_and(|first| first.is_raw);
        let alphas = penalised.filter(|choice| choice.is_raw == is_raw).map(|choice| choice.alpha);
        let alpha = match alphas.collect::<Vec<_>>()[..] {
            [] => return Self { until, ..Self::default() },
            [alpha] => alpha,
            ref all => (all.iter().map(|alpha| alpha.ln()).sum::<f64>() / all.len() as f64).exp(),
        };
        let pivot = |j| {
            let scale = if is_raw { 1.0 } else { sums.moments.squares()[j] / sums.moments.weight };
            sums.moments.varies(j).then(|| (alpha * scale).min(f64::HUGE))
        };
        // A column that comes late is most like the rarest so far.
        let of_new_columns = (0..sums.columns()).filter_map(pivot).reduce(f64::min).unwrap_or(0.0);
        let pivots = (0..sums.columns()).map(|j| pivot(j).unwrap_or(of_new_columns)).collect();
        let factor = Some(penalty.with_pivots(settings, sums, pivots));
        Self { factor, until, of_new_columns, ..Self::default() }
    }

    /// Makes the factor anew, with what `halves` choose or with their verdict if that still stands.
    pub fn choose(&mut self, penalty: &Penalty, settings: &Settings, sums: &Sums, halves: &Halves) {
        let verdict = match self.verdict.take() {
            Some(verdict) if verdict.stands(sums) => {
                // A penalty on raw columns does not age.
                if self.factor.is_some() && verdict.choices.iter().all(|choice| choice.is_raw) {
                    (self.until, self.verdict) = (verdict.until, Some(verdict));
                    return;
                }
                verdict
            }
            earlier => Verdict::of(halves, penalty, sums, earlier.is_some_and(|it| it.has_passed)),
        };
        let ridge = Self::chosen(penalty, settings, sums, &verdict.choices);
        *self = Self { verdict: Some(verdict), ..ridge };
    }

    /// Whether halves chose its penalty.
    pub fn is_chosen(&self) -> bool {
        self.verdict.is_some()
    }

    /// For how many more rows it serves.
    pub fn rows_left(&self, sums: &Sums) -> usize {
        usize::try_from(self.until.saturating_sub(sums.added)).unwrap_or(usize::MAX)
    }

    #[inline]
    pub fn is_stale(&self, penalty: &Penalty, settings: &Settings, sums: &Sums) -> bool {
        !penalty.is_none()
            && (self.factor.is_none() || !penalty.is_steady(settings) && self.until <= sums.added)
    }

    /// Makes the factor anew if it is stale.
    #[inline]
    pub fn renew(&mut self, penalty: &Penalty, settings: &Settings, sums: &Sums) {
        if self.is_stale(penalty, settings, sums) {
            *self = penalty.apply(settings, sums);
        }
    }

    /// Adds features that have been 0 so far. Each ages a chosen penalty as a few rows would.
    pub fn extend(&mut self, penalty: &Penalty, columns: Range<usize>) {
        let is_raw = !penalty.is_none() && !penalty.is_standardised();
        let alpha = if let (Alpha::Fixed(alpha), true) = (penalty.alpha, is_raw) {
            alpha
        } else {
            self.of_new_columns
        };
        if let Some(factor) = &mut self.factor {
            factor.extend(columns.clone());
            factor.pivots[columns.clone()].fill(alpha);
        }
        if !is_raw {
            self.until = self.until.saturating_sub(2 * columns.len() as u64);
        }
    }
}

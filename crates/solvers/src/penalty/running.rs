//! A factor that holds the ridge penalty, and takes single rows beside the sums so that each
//! prediction costs O(p²).

use std::borrow::Cow;
use std::ops::Range;

use super::ridge::RidgePath;
use crate::exact::{Factor, Problem, Settings, Sums, WarmStart};
use crate::{Alpha, LinearModel};

/// Under forgetting, the factor is made anew before its penalty has faded by this share.
const MOST_FADING: f64 = 0.01;
/// With `alpha = auto`, it is made anew when this share of the rows is new.
const MOST_NEW: f64 = 0.25;

/// What is added to the residual sum of squares.
#[derive(Clone, Debug)]
pub(crate) struct Penalty {
    pub alpha: Alpha,
    pub start: WarmStart,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct RunningRidge {
    /// `None` until it is needed, and whenever it has missed a row.
    pub factor: Option<Factor>,
    /// The count of added rows at which it goes stale.
    until: u64,
}

impl Penalty {
    #[inline]
    pub fn is_none(&self) -> bool {
        self.alpha == Alpha::Fixed(0.0)
    }

    /// Whether a factor that starts from the penalty stays equal to the penalised problem.
    #[inline]
    pub fn is_steady(&self, settings: &Settings) -> bool {
        !self.is_none() && self.alpha != Alpha::Auto && !settings.forgets()
    }

    /// The factor with the penalty, and for how many more rows it serves. With `alpha = auto` one
    /// penalty stands for those of all the targets.
    fn apply(&self, settings: &Settings, sums: &Sums) -> (Factor, f64) {
        let (mut factor, mut life) = (Factor::new(sums.columns(), sums.targets()), f64::INFINITY);
        self.start.write_to(&mut factor);
        match self.alpha {
            Alpha::Fixed(alpha) => factor.pivots.fill(alpha),
            Alpha::Auto => {
                let path = RidgePath::new(settings, sums, &self.start);
                let logs = (0..sums.targets()).map(|target| path.best_alpha(target).ln());
                let alpha = (logs.sum::<f64>() / sums.targets() as f64).exp();
                factor.pivots = path.scales.iter().map(|scale| alpha * scale * scale).collect();
                life = MOST_NEW * path.rows;
            }
        }
        if settings.forgets() {
            life = life.min(1.0 - MOST_FADING / settings.forgetting.ln());
        }
        let mut tolerances = factor.blank_row();
        sums.moments.write_tolerances(settings.tolerance(), &mut tolerances);
        factor.absorb_factor(settings, (&sums.factor, None), &tolerances);
        (factor, life)
    }

    /// The factor with the penalty, if that [`is_steady`](Self::is_steady).
    pub fn steady_factor(&self, settings: &Settings, sums: &Sums) -> Option<Factor> {
        self.is_steady(settings).then(|| self.apply(settings, sums).0)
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
            _ => Cow::Owned(self.apply(settings, sums).0),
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
                path.slopes(target, *alpha, model.padded_slopes_mut(target));
            }
        }
        sums.centre(model);
    }
}

impl RunningRidge {
    #[inline]
    pub fn is_stale(&self, penalty: &Penalty, settings: &Settings, sums: &Sums) -> bool {
        !penalty.is_none()
            && (self.factor.is_none() || !penalty.is_steady(settings) && self.until <= sums.added)
    }

    /// Makes the factor anew if it is stale.
    #[inline]
    pub fn renew(&mut self, penalty: &Penalty, settings: &Settings, sums: &Sums) {
        if self.is_stale(penalty, settings, sums) {
            let (factor, life) = penalty.apply(settings, sums);
            *self = Self {
                factor: Some(factor),
                until: sums.added.saturating_add((life as u64).max(1)),
            };
        }
    }

    /// Adds features that have been 0 so far.
    pub fn extend(&mut self, penalty: &Penalty, columns: Range<usize>) {
        match (&mut self.factor, penalty.alpha) {
            (Some(factor), Alpha::Fixed(alpha)) => {
                factor.extend(columns.clone());
                factor.pivots[columns].fill(alpha);
            }
            (factor, _) => *factor = None,
        }
    }
}

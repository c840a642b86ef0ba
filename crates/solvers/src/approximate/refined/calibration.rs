//! The regression of the targets on predictions that were made without them.
//!
//! Its slope is 1 for a calibrated fit, and 0 for one that has learned only noise. It is also low
//! where the longest rows get predictions far outside the targets' range, as in counts of words.

/// A fit improves as it learns, so a sound one shows a slope down to this.
const CALIBRATED: f64 = 0.8;
/// A fit is shrunk only if its slope is lower by this many standard errors.
const STANDARD_ERRORS: f64 = 2.0;
/// What a prediction has beyond this many standard deviations of the target is its tail.
const BODY: f64 = 4.0;
/// No prediction adds more to `ff` than this share of `yy` or of the earlier tails, so that one
/// cannot hide the others.
const LARGEST_SHARE: f64 = 0.5;
/// The tails count in part from the first of these effective numbers of rows, and in full from the
/// second. Fewer are taken for wild values, whose slopes the solver has cut since.
const TAIL_ROWS: [f64; 2] = [2.0, 4.0];

/// Weighted sums of products of the prediction `f` and the target `y`, about their means.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Calibration {
    /// With the predictions clipped to the body.
    ff: f64,
    fy: f64,
    pub yy: f64,
    tail: Tail,
}

/// What the predictions' tails add to `ff` and `fy`, and the 2-norm of the additions to `ff`.
#[derive(Clone, Copy, Debug, Default)]
struct Tail {
    ff: f64,
    fy: f64,
    norm: f64,
}

/// The spread of the targets that a row is judged by.
#[derive(Clone, Copy, Debug)]
pub(super) struct Spread {
    pub variance: f64,
    /// The variance times the weight of all the rows.
    pub squares: f64,
}

impl Tail {
    /// With one more row, and that row's clipped prediction.
    #[cold]
    fn with(self, [f, y]: [f64; 2], weight: f64, spread: Spread) -> (Self, f64) {
        let near = BODY * spread.variance.sqrt();
        let far =
            f.abs().min((LARGEST_SHARE * spread.squares.max(self.ff) / weight).sqrt()).max(near);
        let (ff, fy) = (weight * (far * far - near * near), weight * (far - near).copysign(f) * y);
        (self.merged(Self { ff, fy, norm: ff }), near.copysign(f))
    }

    fn merged(self, other: Self) -> Self {
        Self { ff: self.ff + other.ff, fy: self.fy + other.fy, norm: self.norm.hypot(other.norm) }
    }

    fn credibility(self) -> f64 {
        let rows = if self.norm > 0.0 { (self.ff / self.norm).powi(2) } else { 0.0 };
        ((rows - TAIL_ROWS[0]) / (TAIL_ROWS[1] - TAIL_ROWS[0])).clamp(0.0, 1.0)
    }
}

impl Calibration {
    /// Sets a prediction's tail aside, and returns the rest. Both numbers are about the target's mean.
    #[inline(always)]
    pub fn clip(&mut self, [mut f, y]: [f64; 2], weight: f64, spread: Spread) -> f64 {
        if f * f > BODY * BODY * spread.variance {
            (self.tail, f) = self.tail.with([f, y], weight, spread);
        }
        f
    }

    /// Adds a clipped prediction and its target, each about its mean.
    #[inline(always)]
    pub fn add(&mut self, [f, y]: [f64; 2], weight: f64) {
        self.ff += weight * f * f;
        self.fy += weight * f * y;
        self.yy += weight * y * y;
    }

    pub fn merge(&mut self, other: &Self) {
        (self.ff, self.fy, self.yy) = (self.ff + other.ff, self.fy + other.fy, self.yy + other.yy);
        self.tail = self.tail.merged(other.tail);
    }

    /// What to multiply the slopes by, if this many `rows` show them to be plainly too large. It
    /// falls from 1 at [`CALIBRATED`] until it meets the slope.
    #[inline]
    pub fn factor(&self, rows: f64) -> Option<f64> {
        let credibility = self.tail.credibility();
        let ff = self.ff + credibility * self.tail.ff;
        let fy = self.fy + credibility * self.tail.fy;
        if fy >= CALIBRATED * ff {
            return None;
        }
        let (slope, variance) = (fy / ff, self.yy / ff / rows);
        let shortfall = CALIBRATED - slope;
        (shortfall.powi(2) > STANDARD_ERRORS.powi(2) * variance)
            .then(|| (1.0 - 2.0 * shortfall).max(slope).max(0.0))
    }

    #[cfg(feature = "save")]
    pub fn sums(&self) -> [f64; 6] {
        [self.ff, self.fy, self.yy, self.tail.ff, self.tail.fy, self.tail.norm]
    }

    /// What was written as the [`sums`](Self::sums) of each target.
    #[cfg(feature = "save")]
    pub fn read(state: crate::save::Reader<'_>, targets: usize) -> crate::Result<Vec<Self>> {
        let of = |&[ff, fy, yy, tail_ff, tail_fy, norm]: &[f64; 6]| Self {
            ff,
            fy,
            yy,
            tail: Tail { ff: tail_ff, fy: tail_fy, norm },
        };
        Ok(state.array::<f64>("calibration", &[targets, 6])?.as_chunks().0.iter().map(of).collect())
    }
}

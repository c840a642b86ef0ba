//! The kinds of standard error.

use std::fmt;
use std::str::FromStr;

/// The most lags of [`StandardErrors::Hac`].
pub(crate) const MOST_LAGS: usize = 100_000;

/// How standard errors are estimated. All but the classical ones take a further pass over the rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum StandardErrors {
    /// For independent noise whose variance is in inverse proportion to the weights.
    #[default]
    Classical,
    /// White's, for independent noise of any variance.
    Hc0,
    /// White's, times `N / (N − K)`.
    Hc1,
    /// With each squared residual divided by 1 less its row's leverage.
    Hc2,
    /// With each residual divided by 1 less its row's leverage.
    Hc3,
    /// Newey and West's, for noise that is correlated over up to this many rows, times `N / (N − K)`.
    Hac(usize),
}

const NAMED: [(&str, StandardErrors); 5] = [
    ("classical", StandardErrors::Classical),
    ("hc0", StandardErrors::Hc0),
    ("hc1", StandardErrors::Hc1),
    ("hc2", StandardErrors::Hc2),
    ("hc3", StandardErrors::Hc3),
];

impl fmt::Display for StandardErrors {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Hac(lags) => write!(out, "hac:{lags}"),
            _ => NAMED
                .iter()
                .filter(|(_, kind)| kind == self)
                .try_for_each(|(name, _)| out.write_str(name)),
        }
    }
}

impl FromStr for StandardErrors {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.to_ascii_lowercase();
        let named = NAMED.iter().find(|(name, _)| *name == text).map(|&(_, kind)| kind);
        let lags = || text.strip_prefix("hac:")?.parse().ok().map(Self::Hac);
        named
            .or_else(lags)
            .ok_or_else(|| "classical, hc0, hc1, hc2, hc3, or hac:LAGS such as hac:12".into())
    }
}

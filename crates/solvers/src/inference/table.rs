//! The statistics as text.

use std::fmt::{self, Display};

use super::{Statistics, Status, Term, WaldTest};
use crate::Family;

/// A note names at most this many columns; the table marks them all.
const MOST_NAMED: usize = 12;

impl Statistics {
    /// The regression table, with the names that `name` gives to the columns' numbers.
    pub fn table<Name: Display>(&self, name: impl Fn(usize) -> Name) -> impl Display {
        fmt::from_fn(move |formatter| {
            self.write_terms(formatter, &name)?;
            writeln!(formatter)?;
            self.write_remarks(formatter, &name)
        })
    }

    /// All that stands below the terms.
    pub(crate) fn write_remarks<Name: Display>(
        &self,
        out: &mut fmt::Formatter<'_>,
        name: impl Fn(usize) -> Name,
    ) -> fmt::Result {
        self.write_fit(out)?;
        self.write_notes(out, |term| term.name(&name))
    }

    /// The cells of the header and of each term with its mark, and how many of them are shown.
    pub(crate) fn lines<Name: Display>(
        &self,
        name: impl Fn(usize) -> Name,
    ) -> (Vec<([String; 7], &'static str)>, usize) {
        let terms = || self.intercept.iter().chain(&self.terms);
        let percent = |share: f64| format!("{}%", (1e6 * share).round() / 1e4);
        let ends = [(1.0 - self.level) / 2.0, (1.0 + self.level) / 2.0].map(percent);
        let ratio = if self.family == Family::Gaussian { "t" } else { "z" };
        let header =
            ["", "estimate", "std error", ratio, "p", &ends[0], &ends[1]].map(String::from);
        let mut lines = vec![(header, "")];
        for term in terms() {
            let end = |end: usize| term.interval.map_or(String::new(), |ends| figure(ends[end], 6));
            let [error, t] = [(term.std_error, 4), (term.t, 4)]
                .map(|(value, digits)| value.map_or(String::new(), |value| figure(value, digits)));
            let p = term.p_value.map_or(String::new(), probability);
            let mark = match term.status {
                Status::Determined => "",
                Status::Constant => "  (constant)",
                Status::Absorbed => "  (absorbed)",
                Status::Dependent => "  (dependent)",
                Status::Separating => "  (separating)",
            };
            lines.push((
                [term.name(&name), figure(term.estimate, 6), error, t, p, end(0), end(1)],
                mark,
            ));
        }
        let shown = if terms().any(|term| term.std_error.is_some()) { 7 } else { 2 };
        (lines, shown)
    }

    pub(crate) fn write_terms<Name: Display>(
        &self,
        out: &mut fmt::Formatter<'_>,
        name: impl Fn(usize) -> Name,
    ) -> fmt::Result {
        let (lines, shown) = self.lines(name);
        let width = |cell: usize| lines.iter().map(|(cells, _)| cells[cell].chars().count()).max();
        let widths: Vec<usize> = (0..shown).filter_map(width).collect();
        for (cells, mark) in &lines {
            let mut line = format!("{:<1$}", cells[0], widths[0].min(u16::MAX.into()));
            (1..shown).for_each(|cell| line += &format!("  {:>1$}", cells[cell], widths[cell]));
            writeln!(out, "{}{mark}", line.trim_end())?;
        }
        Ok(())
    }

    fn write_fit(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rows, rank, columns) = (self.rows, self.rank, self.terms.len());
        if self.l1_ratio.is_some() {
            write!(out, "Rows {rows}, {rank} of {columns} slopes are not 0")?;
        } else {
            write!(
                out,
                "Rows {rows}, rank {rank} of {columns}, condition {}",
                figure(self.condition, 3)
            )?;
        }
        self.write_penalty(out)?;
        self.write_absorbed(out)?;
        if let (Some(sd), Some(df)) = (self.residual_sd, self.residual_df) {
            write!(out, "\nResidual sd {} on {df} degrees of freedom", figure(sd, 6))?;
        }
        if let Some(r2) = self.r2 {
            write!(out, "\nR²{} {r2:.6}", if self.centred { "" } else { " (uncentred)" })?;
        }
        if let Some(adjusted) = self.adjusted_r2 {
            write!(out, ", adjusted {adjusted:.6}")?;
        }
        if let Some(within) = self.within_r2 {
            write!(out, ", within {within:.6}")?;
        }
        if let (Some(f), Some(p), Some(df)) = (self.f_statistic, self.f_p_value, self.test_df) {
            write!(out, "\nF({}, {df}) {}, p {}", self.model_df, figure(f, 5), probability(p))?;
        }
        if let (Some(deviance), Some(null)) = (self.deviance, self.null_deviance) {
            write!(out, "\nDeviance {}", figure(deviance, 7))?;
            self.residual_df
                .iter()
                .try_for_each(|df| write!(out, " on {df} degrees of freedom"))?;
            write!(out, ", null deviance {}", figure(null, 7))?;
        }
        if let Some(dispersion) = self.dispersion.filter(|_| !self.family.is_canonical()) {
            write!(out, ", dispersion {}", figure(dispersion, 6))?;
        }
        if let (Some(likelihood), Some(aic), Some(bic)) = (self.log_likelihood, self.aic, self.bic)
        {
            let [likelihood, aic, bic] = [likelihood, aic, bic].map(|value| figure(value, 7));
            write!(out, "\nLog likelihood {likelihood}, AIC {aic}, BIC {bic}")?;
        }
        Ok(())
    }

    fn write_absorbed(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, factor) in self.absorbed.iter().enumerate() {
            let start = if index == 0 { "\nAbsorbed:" } else { "," };
            write!(out, "{start} {} ({} levels)", printable(&factor.name), factor.levels)?;
        }
        if self.singletons > 0 {
            write!(out, "; singletons dropped: {}", self.singletons)?;
        }
        Ok(())
    }

    fn write_kind_of_errors(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(se) = &self.se else {
            return write!(
                out,
                "\nThere are no standard errors of the kind asked for; fit all the rows again for them."
            );
        };
        write!(out, "\nStandard errors: ")?;
        match se.split_once(':') {
            Some(("hac", lags)) => write!(out, "Newey-West with {lags} lags"),
            Some((_, _)) if self.clusters.contains(&1) => {
                write!(out, "none, as there are too few clusters")
            }
            Some((_, columns)) => {
                let counts: Vec<_> = self.clusters.iter().map(u64::to_string).collect();
                write!(
                    out,
                    "clustered by {} ({} clusters)",
                    printable(columns),
                    counts.join(" and ")
                )?;
                self.test_df
                    .iter()
                    .try_for_each(|df| write!(out, ", with t on {df} degrees of freedom"))
            }
            None if se == "classical" => write!(out, "{se}"),
            None => write!(out, "{}, robust to unequal variance", se.to_uppercase()),
        }
    }

    /// The options are printed in full, so that they give this very fit.
    fn write_penalty(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.l1_ratio {
            None if self.alpha == 0.0 => return Ok(()),
            None => "Ridge",
            Some(1.0) => "Lasso",
            Some(_) => "Elastic-net",
        };
        let alpha = format!("{:?}", self.alpha);
        write!(out, "\n{name} penalty: alpha={}", alpha.trim_end_matches(".0"))?;
        self.l1_ratio.map_or(Ok(()), |ratio| write!(out, " l1_ratio={ratio}"))?;
        if self.standardize {
            write!(out, " standardize=true")?;
        }
        self.cv_error
            .map_or(Ok(()), |error| write!(out, "\nCross-validated MSE {}", figure(error, 4)))
    }

    /// Why the default has left least squares, if it has.
    pub(crate) fn guard_note(&self) -> Option<String> {
        let (unpenalised, error) = (self.least_squares_error?, figure(self.cv_error?, 4));
        let reason = match unpenalised.is_finite() {
            true => format!("its cross-validated MSE is {}", figure(unpenalised, 4)),
            false => "it has too few residual degrees of freedom".into(),
        };
        Some(format!(
            "least squares overfits these rows ({reason}), so a ridge penalty was chosen (MSE \
             {error}); alpha=0 gives plain least squares"
        ))
    }

    fn write_notes(
        &self,
        out: &mut fmt::Formatter<'_>,
        name: impl Fn(&Term) -> String,
    ) -> fmt::Result {
        match self.residual_df {
            _ if self.converged == Some(false) => {
                write!(out, "\nThe fit has not converged in {} passes.", self.passes.unwrap_or(0))?
            }
            None => {
                write!(out, "\nStandard errors would not be valid under a penalty or forgetting.")?
            }
            Some(0) if self.dispersion.is_none() || self.se.as_deref() != Some("classical") => {
                write!(out, "\nThere are too few rows for standard errors.")?
            }
            Some(_) => self.write_kind_of_errors(out)?,
        }
        for (status, note) in [
            (Status::Constant, "Constant, so left out of the fit"),
            (Status::Absorbed, "Explained by the absorbed effects, so left out of the fit"),
            (Status::Dependent, "Dependent, so the rows determine only their joint effect"),
            (
                Status::Separating,
                "Separating, so the likelihood has no maximum and these estimates are finite stand-ins",
            ),
        ] {
            let terms: Vec<&Term> =
                self.terms.iter().filter(|term| term.status == status).collect();
            let alone = self
                .intercept
                .as_ref()
                .filter(|term| term.status == Status::Separating && status == term.status);
            let terms = if terms.is_empty() { Vec::from_iter(alone) } else { terms };
            let names: Vec<String> = terms.iter().take(MOST_NAMED).map(|term| name(term)).collect();
            if !names.is_empty() {
                write!(out, "\n{note}: {}", names.join(", "))?;
            }
            if terms.len() > MOST_NAMED {
                write!(out, " and {} more", terms.len() - MOST_NAMED)?;
            }
        }
        Ok(())
    }
}

/// Such as `F(2, 40) 3.1415, p 0.0541`, or with infinite degrees of freedom `χ²(2) 6.2830, p 0.0432`.
impl Display for WaldTest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, p) = (self.numerator_df, probability(self.p_value));
        match self.denominator_df {
            f64::INFINITY => {
                write!(out, "χ²({count}) {}, p {p}", figure(count as f64 * self.f_statistic, 5))
            }
            df => write!(out, "F({count}, {df}) {}, p {p}", figure(self.f_statistic, 5)),
        }
    }
}

impl Term {
    fn name<Name: Display>(&self, of_column: impl Fn(usize) -> Name) -> String {
        self.column.map_or_else(|| "(intercept)".into(), |column| printable(of_column(column)))
    }
}

/// A line break or an escape in a name must not reach the terminal.
pub(crate) fn printable(name: impl Display) -> String {
    name.to_string().replace(char::is_control, " ")
}

/// The table with the columns named 1, 2, and so on.
impl Display for Statistics {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.table(|column| column + 1).fmt(formatter)
    }
}

/// `value` to so many significant digits, with an exponent only if it is very large or small,
/// as the summary's table shows it.
///
/// # Panics
/// If `digits` is 0.
pub fn figure(value: f64, digits: usize) -> String {
    if value == 0.0 || !value.is_finite() {
        return (value + 0.0).to_string();
    }
    let scientific = format!("{value:.*e}", digits - 1);
    match scientific.split_once('e').and_then(|(_, exponent)| exponent.parse::<isize>().ok()) {
        Some(exponent @ -4..7) => {
            format!("{value:.*}", (digits - 1).saturating_add_signed(-exponent))
        }
        _ => scientific,
    }
}

fn probability(p: f64) -> String {
    if p < 1e-16 { "<1e-16".into() } else { figure(p, 3) }
}

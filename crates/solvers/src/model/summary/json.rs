//! A summary as JSON.

use indexmap::IndexMap;
use serde::{Serialize, Serializer};

use crate::{Family, Status, Summary, TargetSummary, Term, WaldTest};

#[derive(Serialize)]
struct Report<'a> {
    method: &'static str,
    family: Family,
    #[serde(skip_serializing_if = "Option::is_none")]
    classes: Option<&'a [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    positive_class: Option<&'a str>,
    exact: bool,
    rows: u64,
    skipped: u64,
    #[serde(flatten)]
    only: Option<Fit<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    targets: Option<IndexMap<&'a str, Fit<'a>>>,
    reference_levels: IndexMap<&'a str, &'a str>,
    left_out: IndexMap<&'a str, &'static str>,
    missing: IndexMap<&'a str, u64>,
    notes: &'a [String],
}

#[derive(Serialize)]
struct Fit<'a> {
    target: &'a str,
    intercept: f64,
    coefficients: ByName<'a, f64>,
    intercept_std_error: Option<f64>,
    std_errors: Option<ByName<'a, Option<f64>>>,
    t_values: Option<ByName<'a, Option<f64>>>,
    p_values: Option<ByName<'a, Option<f64>>>,
    intervals: Option<ByName<'a, Option<[f64; 2]>>>,
    undetermined: Option<IndexMap<&'a str, Status>>,
    r2: Option<f64>,
    adjusted_r2: Option<f64>,
    residual_sd: Option<f64>,
    residual_df: Option<u64>,
    f_statistic: Option<f64>,
    f_p_value: Option<f64>,
    deviance: Option<f64>,
    null_deviance: Option<f64>,
    dispersion: Option<f64>,
    log_likelihood: Option<f64>,
    aic: Option<f64>,
    bic: Option<f64>,
    converged: Option<bool>,
    passes: Option<usize>,
    rank: Option<usize>,
    condition: Option<f64>,
    alpha: Option<f64>,
    l1_ratio: Option<f64>,
    standardize: Option<bool>,
    cv_error: Option<f64>,
    least_squares_error: Option<f64>,
    running_mse: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resumed_mse: Option<f64>,
    se: Option<&'a str>,
    clusters: &'a [u64],
    test_df: Option<f64>,
    absorbed: IndexMap<&'a str, usize>,
    singletons: Option<u64>,
    within_r2: Option<f64>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    tests: IndexMap<&'a str, WaldTest>,
    /// The intercept's row and column come first.
    #[serde(skip_serializing_if = "Option::is_none")]
    covariance: Option<Vec<Vec<f64>>>,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    effects: IndexMap<&'a str, f64>,
}

/// An object with a value for each column.
struct ByName<'a, T>(&'a [String], Vec<T>);

impl<T: Serialize> Serialize for ByName<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().zip(&self.1))
    }
}

impl Summary {
    /// One JSON object, as the program prints it. A figure that is not valid, or not finite, is `null`.
    pub fn to_json(&self) -> String {
        let mut fits = self.targets.iter().map(|target| Fit::new(&self.columns, target));
        let has_one = self.targets.len() == 1;
        let report = Report {
            method: self.method.name(),
            family: self.family,
            classes: self.classes.as_deref(),
            positive_class: self.positive_class(),
            exact: self.exact,
            rows: self.rows,
            skipped: self.skipped,
            only: has_one.then(|| fits.next()).flatten(),
            targets: (!has_one).then(|| fits.map(|fit| (fit.target, fit)).collect()),
            reference_levels: self.reference_levels.iter().map(|(x, y)| (&**x, &**y)).collect(),
            left_out: self.left_out.iter().map(|(name, why)| (&**name, *why)).collect(),
            missing: self.missing.iter().map(|(name, count)| (&**name, *count)).collect(),
            notes: &self.notes,
        };
        serde_json::to_string_pretty(&report).expect("text for keys")
    }
}

impl<'a> Fit<'a> {
    fn new(names: &'a [String], target: &'a TargetSummary) -> Self {
        let statistics = target.statistics.as_ref();
        let terms = statistics.map(|statistics| &statistics.terms);
        let each =
            |figure: fn(&Term) -> _| Some(ByName(names, terms?.iter().map(figure).collect()));
        let undetermined = terms.map(|terms| {
            let statuses = names.iter().zip(terms).map(|(name, term)| (name.as_str(), term.status));
            statuses.filter(|&(_, status)| status != Status::Determined).collect()
        });
        Self {
            target: &target.name,
            intercept: target.intercept,
            coefficients: ByName(names, target.slopes.clone()),
            intercept_std_error: statistics.and_then(|x| x.intercept?.std_error),
            std_errors: each(|term| term.std_error),
            t_values: each(|term| term.t),
            p_values: each(|term| term.p_value),
            intervals: terms.map(|terms| ByName(names, terms.iter().map(|x| x.interval).collect())),
            undetermined,
            r2: statistics.and_then(|x| x.r2),
            adjusted_r2: statistics.and_then(|x| x.adjusted_r2),
            residual_sd: statistics.and_then(|x| x.residual_sd),
            residual_df: statistics.and_then(|x| x.residual_df),
            f_statistic: statistics.and_then(|x| x.f_statistic),
            f_p_value: statistics.and_then(|x| x.f_p_value),
            deviance: statistics.and_then(|x| x.deviance),
            null_deviance: statistics.and_then(|x| x.null_deviance),
            dispersion: statistics.and_then(|x| x.dispersion),
            log_likelihood: statistics.and_then(|x| x.log_likelihood),
            aic: statistics.and_then(|x| x.aic),
            bic: statistics.and_then(|x| x.bic),
            converged: statistics.and_then(|x| x.converged),
            passes: statistics.and_then(|x| x.passes),
            rank: statistics.map(|x| x.rank),
            condition: statistics.map(|x| x.condition),
            alpha: statistics.map(|x| x.alpha),
            l1_ratio: statistics.and_then(|x| x.l1_ratio),
            standardize: statistics.map(|x| x.standardize),
            cv_error: statistics.and_then(|x| x.cv_error),
            least_squares_error: statistics.and_then(|x| x.least_squares_error),
            running_mse: target.running_error.map(|error| error.mse),
            resumed_mse: target.resumed_error.map(|error| error.mse),
            se: statistics.and_then(|x| x.se.as_deref()),
            clusters: statistics.map_or(&[], |x| &x.clusters),
            test_df: statistics.and_then(|x| x.test_df),
            absorbed: statistics
                .iter()
                .flat_map(|x| &x.absorbed)
                .map(|x| (&*x.name, x.levels))
                .collect(),
            singletons: statistics.map(|x| x.singletons),
            within_r2: statistics.and_then(|x| x.within_r2),
            tests: target.tests.iter().map(|(terms, test)| (&**terms, *test)).collect(),
            covariance: target
                .covariance
                .as_ref()
                .map(|x| x.matrix.row_iter().map(|row| row.iter().copied().collect()).collect()),
            effects: target.effects.iter().map(|(level, effect)| (&**level, *effect)).collect(),
        }
    }
}

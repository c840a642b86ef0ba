"""The batch answer to any case, in dense NumPy. It shares no code with the library."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, xlogy
from sklearn.linear_model import enet_path

from .cases import FORMULAS, INERT, ROWS, columns_of, family_of, table_of, targets_of

DAY = 86400

# Most cases differ from another only in how they are solved.
_FITS = {}

# The inverse link, its derivative and the variance in terms of the mean, and a row's deviance.
FAMILIES = {
    "gaussian": (lambda x: x, np.ones_like, np.ones_like, lambda y, m: (y - m) ** 2),
    "binomial": (
        expit,
        lambda m: m * (1 - m),
        lambda m: m * (1 - m),
        lambda y, m: -2 * (xlogy(y, m) + xlogy(1 - y, 1 - m)),
    ),
    "poisson": (np.exp, lambda m: m, lambda m: m, lambda y, m: 2 * (xlogy(y, y / m) - y + m)),
    "gamma": (np.exp, lambda m: m, np.square, lambda y, m: 2 * (y / m - 1 - np.log(y / m))),
}


@functools.cache
def codes(name):
    """Each row's level of a text column."""
    return np.unique(table_of({})[name].to_numpy(str), return_inverse=True)[1]


def indicators(codes):
    return np.eye(codes.max() + 1)[codes]


@dataclass(frozen=True)
class Fit:
    """`means` is NaN for a row that is skipped, or that the fit's rows do not determine."""

    means: np.ndarray
    weights: np.ndarray
    # The first two slopes, `a` and `c`, and their errors.
    slopes: np.ndarray
    errors: np.ndarray


class Problem:
    """A case's model matrix, with an indicator for every level, and the ways to fit it."""

    KNOWN = {
        *("method", "formula", "absorb", "se", "cluster", "missing", "na", "family", "classes"),
        *("alpha", "l1_ratio", "standardize", "unpenalized", "prior", "gamma", "fit_intercept"),
        *("forgetting", "half_life", "window", "group", "time", "min_rows", "stop_trace"),
        # It limits the passes of a fit that has then ended sooner.
        "passes",
    }

    def __init__(self, case):
        self.case, self.table, self.family = case, table_of(case), family_of(case)
        table = columns_of(case)
        formula = case.get("formula", "")
        a, b, c = (table[name] for name in "abc")
        c = np.where(c == -9999, np.nan, c)
        terms = {
            "a": lambda: a,
            "b": lambda: b,
            "c": lambda: np.nan_to_num(c) if case.get("missing") == "zero" else c,
            "a:b": lambda: a * b,
            "log(area)": lambda: np.log(table["area"]),
            "b:size": lambda: b[:, None] * indicators(codes("size")),
        }
        named = case.get("absorb", "") + formula.partition("|")[2]
        self.absorbed = [name for name in ("firm", "year") if name in named]
        factors = [indicators(codes(name)) for name in ["town"] * ("text" in case) + self.absorbed]
        self.X = np.column_stack([terms[x]() for x in FORMULAS.get(formula, "acb")] + factors)
        self.has_intercept = "fit_intercept" not in case
        self.offset = table["shift"] * ("offset" in formula)
        self.Y = np.column_stack(
            [table["label"] == label for label in case["classes"].split(",")]
            if "classes" in case
            else [table[name] for name in targets_of(case)]
        ).astype(float)
        self.is_complete = ~np.isnan(self.X).any(axis=1)
        self.weights = table["w"] if "weight" in case else np.ones(ROWS)
        self.is_learned = self.is_complete & (self.weights > 0)
        self.groups = codes("shop") * ("group" in case)
        when = table["when"]
        is_dates = when.dtype.kind == "M"
        self.times = when.astype("M8[s]").astype(float) if is_dates else when.astype(float)

    def stop(self, alpha, start, end):
        """Leaves out those of these rows that come after the stop rule is met."""
        rows = start + np.flatnonzero(self.is_learned[start:end])
        values = np.c_[self.X, self.Y - self.offset[:, None]][rows]
        w, p = self.weights[rows, None, None], self.X.shape[1]
        sums = np.cumsum(w * values[:, :, None] * values[:, None, :], axis=0)
        totals = np.cumsum(w * values[:, :, None], axis=0) * self.has_intercept
        sums -= totals * totals.transpose(0, 2, 1) / np.cumsum(w, axis=0)
        precision = sums[:, :p, :p] + alpha * np.eye(p)
        inverse = np.linalg.pinv(precision, 1e-10, hermitian=True)
        explained = (sums[:, :p, p:] * (inverse @ sums[:, :p, p:])).sum(axis=1)
        residuals = (np.einsum("nkk->nk", sums[:, p:, p:]) - explained).max(axis=1)
        df = np.arange(1, len(rows) + 1) - p - self.has_intercept
        noise = alpha or np.where(df >= 10, residuals / np.maximum(df, 1), np.nan)
        is_met = noise * np.einsum("nii->n", inverse) <= float(self.case["stop_trace"])
        is_met &= np.einsum("nij,nji->n", inverse, precision) > p - 0.5
        self.is_learned[rows[np.cumsum(is_met) - is_met > 0]] = False

    def rows_and_weights(self, end, group):
        """The rows of a group's fit once `end` rows have come, and their weights after decay."""
        case = self.case
        rows = np.flatnonzero((self.is_learned & (self.groups == group))[:end])
        count = np.arange(len(rows))[::-1]
        age = self.times[rows[-1:]] - self.times[rows] if "time" in case else count
        window, half_life = (
            float(text[:-1]) * DAY if text.endswith("d") else float(text)
            for text in (case.get("window", "inf"), case.get("half_life", "inf"))
        )
        weights = self.weights[rows] * float(case.get("forgetting", 1)) ** count
        return rows[age < window], (weights * 0.5 ** (age / half_life))[age < window]

    def fit(self, target, alpha, end=None, group=0):
        """One target's fit. `alpha` stands in for a penalty that the library has chosen."""
        names = self.KNOWN - {"method", "passes"} | {"weight", "text", "targets"}
        settings = frozenset(x for x in self.case.items() if x[0] in names and x not in INERT)
        key = settings, self._fewest_rows(), self.is_learned.tobytes(), target, alpha, end, group
        if key not in _FITS:
            _FITS[key] = self._fit(target, alpha, end, group)
        return _FITS[key]

    def _fit(self, target, alpha, end, group):
        rows, w = self.rows_and_weights(end, group)
        weights, nothing = np.bincount(rows, w, len(self.X)), np.full(2, np.nan)
        if len(rows) < self._fewest_rows():
            return Fit(np.full(len(self.X), np.nan), weights, nothing, nothing)
        D = np.column_stack([self.X, np.full(len(self.X), float(self.has_intercept))])
        X, y, offset = D[rows], self.Y[rows, target], self.offset[rows]
        penalties = self._penalties(X, w, alpha)
        if "l1_ratio" in self.case:
            coefficients = self._elastic_net(X, y - offset, w, penalties, alpha)
        else:
            coefficients = self._newton(X, y, w, offset, alpha * penalties**2)
        means = FAMILIES[self.family][0](D @ coefficients + self.offset)
        if alpha == 0:
            means[np.abs(D - D @ (np.linalg.pinv(X, 1e-10) @ X)).max(axis=1) > 1e-8] = np.nan
        has_errors = alpha == 0 and not self.case.keys() & {"forgetting", "half_life", "l1_ratio"}
        errors = self._errors(rows, X, y, w, means[rows]) if has_errors else nothing
        return Fit(means, weights, coefficients[:2], errors)

    def _fewest_rows(self):
        case = self.case
        is_rolling = "group" in case or case.get("route") == "rolling"
        return int(
            case.get("min_rows", is_rolling and "time" not in case and case.get("window") or 1)
        )

    def _penalties(self, X, w, alpha):
        """What each coefficient is multiplied by in the penalty."""
        case = self.case
        is_chosen = case.get("alpha", "auto" if "l1_ratio" in case else "") == "auto"
        scales = np.ones(X.shape[1])
        if case.get("standardize", "true" if is_chosen else "") == "true":
            centre = np.average(X, 0, w) * self.has_intercept
            scales = np.sqrt(np.average((X - centre) ** 2, 0, w))
        scales[-1] = 0
        scales[0] *= "unpenalized" not in case
        return scales

    def _newton(self, X, y, w, offset, penalties):
        """Iteratively reweighted least squares, which takes one step for the Gaussian family."""
        inverse_link, derivative, variance, _ = FAMILIES[self.family]
        coefficients = np.zeros(X.shape[1])
        linear = np.log(y + 0.1) if inverse_link is np.exp else np.zeros(len(y))
        for _ in range(1 if self.family == "gaussian" else 60):
            mean = inverse_link(linear)
            root = derivative(mean) * np.sqrt(w / variance(mean))
            working = linear - offset + (y - mean) / derivative(mean)
            stacked = np.vstack([X * root[:, None], np.diag(np.sqrt(penalties))])
            coefficients = np.linalg.lstsq(stacked, np.r_[working * root, 0 * penalties], 1e-10)[0]
            linear, before = X @ coefficients + offset, linear
            if np.abs(linear - before).max() < 1e-9:
                break
        return coefficients

    def _elastic_net(self, X, y, w, scales, alpha):
        """scikit-learn's coordinate descent, on what the unpenalised columns leave."""
        root, is_free = np.sqrt(w / w.mean())[:, None], scales * alpha == 0
        free, rest = X[:, is_free] * root, np.c_[X[:, ~is_free] / scales[~is_free], y] * root
        multiples = np.linalg.lstsq(free, rest, 1e-10)[0]
        left, slopes = rest - free @ multiples, np.zeros(0)
        if alpha > 0:
            options = {"l1_ratio": float(self.case["l1_ratio"]), "tol": 1e-13, "max_iter": 10**6}
            slopes = enet_path(left[:, :-1], left[:, -1], alphas=[alpha], **options)[1][:, 0]
        coefficients = np.zeros(len(scales))
        coefficients[is_free] = multiples @ np.r_[-slopes, 1]
        coefficients[~is_free] = slopes / scales[~is_free]
        return coefficients

    def _errors(self, rows, X, y, w, mean):
        """Standard errors with fixest's corrections, and without the singletons."""
        is_kept = np.ones(len(rows), bool)
        for name in self.absorbed:
            levels = indicators(codes(name))[rows]
            is_kept &= levels @ levels.sum(axis=0) > 1
        rows, X, y, w, mean = (values[is_kept] for values in (rows, X, y, w, mean))
        _, derivative, variance, _ = FAMILIES[self.family]
        X = X * (derivative(mean) * np.sqrt(w / variance(mean)))[:, None]
        residuals, inverse = (y - mean) * np.sqrt(w / variance(mean)), np.linalg.pinv(X, 1e-10)
        leverages = np.einsum("ij,ji->i", X, inverse)
        n, k, kind = len(rows), round(leverages.sum()), self.case.get("se", "classical")
        scores = (inverse[:2] * residuals).T
        if n == k:
            return np.full(2, np.nan)
        if "cluster" in self.case:
            return np.sqrt(self._clustered(rows, scores, k))
        if kind == "classical":
            is_known = self.family in ("binomial", "poisson")
            dispersion = 1 if is_known else residuals @ residuals / (n - k)
            return np.sqrt(dispersion * (inverse[:2] ** 2).sum(axis=1))
        scores /= (1 - leverages[:, None]) ** {"hc2": 0.5, "hc3": 1}.get(kind, 0)
        variances, lags = (scores**2).sum(axis=0), int(kind.partition(":")[2] or 0)
        for lag in range(1, lags + 1):
            variances += 2 * (1 - lag / (lags + 1)) * (scores[lag:] * scores[:-lag]).sum(axis=0)
        return np.sqrt(variances * (n / (n - k) if kind == "hc1" or lags else 1))

    def _clustered(self, rows, scores, k):
        keys = {x: codes(x)[rows] for x in self.case["cluster"].split(",")}
        counts = {name: len(set(key)) for name, key in keys.items()}
        k -= sum(counts[name] - 1 for name in self.absorbed if name in keys)
        parts = [(1, key) for key in keys.values()]
        parts += [(-1, np.array([1000, 1]) @ list(keys.values()))] if len(keys) == 2 else []
        total = sum(
            sign * np.array([(np.bincount(key, x) ** 2).sum() for x in scores.T])
            for sign, key in parts
        )
        g, n = min(counts.values()), len(rows)
        return total * g / (g - 1) * (n - 1) / (n - k)

    def excess_loss(self, target, fit, means):
        """How much of the deviance these predictions lose, and how much the batch fit explains."""
        rows = np.flatnonzero(fit.weights)
        y, w = self.Y[rows, target], fit.weights[rows]
        inverse_link, _, _, deviance = FAMILIES[self.family]
        null = np.average(y, weights=w) if self.has_intercept else inverse_link(0.0)
        ours, best, worst = (w @ deviance(y, m) for m in (means[rows], fit.means[rows], null))
        return ours - best, worst - best

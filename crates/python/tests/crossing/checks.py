"""What a case must give: the reference's answer, or a refusal that names its cause."""

import dataclasses
import re

import numpy as np

from . import cases, interfaces
from .cases import CUT, ROWS
from .interfaces import is_grouped
from .reference import Problem

KALMAN = ("auto", "full", "reduced", "sketch")
EXACT_ONLY = {"se", "cluster", "standardize", "window", "stop_trace", "group", "time"}


def check(case, interface, folder):
    """Runs a case, and returns its result, or None if it is rightly refused."""
    problem, refusal = Problem(case), cases.refusal(case)
    is_one_pass = case.get("route") == "stream" and interface in interfaces.ONE_PASS
    try:
        result = interface(problem, folder)
    except ValueError as error:
        message = str(error)
        if refusal:
            assert _names_a_cause(case, message), f"the refusal names no cause: {message}"
        else:
            reasons = _later_refusals(case, is_one_pass)
            assert any(reason in message for reason in reasons), f"refused late: {message}"
        return None
    assert not refusal, f"accepted, though the library says: {refusal}"
    assert case.get("missing") != "error", "a missing value has passed"
    if case.get("route") == "rolling":
        _check_rolling(problem, result)
    elif is_grouped(case):
        _check_groups(problem, result)
    else:
        _check_fit(problem, result, is_one_pass)
    return result


def _names_a_cause(case, message):
    names = {*case, *("absorb" for x in case.values() if "|" in x), "target"}
    names |= {"y"} if "targets" in case else set()
    names |= {"family"} if "classes" in case else set()
    return any(re.search(rf"\b{name.replace('_', '[_-]')}s?\b", message) for name in names)


def _later_refusals(case, is_one_pass):
    """The words of what cannot be known when the model is built: its rows, and the later calls."""
    route, method = case.get("route"), case.get("method", "auto")
    reasons = {
        "the value is missing": case.get("missing") == "error",
        "merg": route == "merge" and (method not in KALMAN or "window" in case),
        "second pass": is_one_pass and is_sandwich(case),
        "only fit can make": is_one_pass and ("passes" in case or method == "rada-vr"),
        "new rows after its first pass": route == "resume" and method == "rada-vr",
        "precision: on these rows": case.get("precision") == "f32" and "layout" in case,
        "columns": cases.is_wide(case) and bool(case.keys() & EXACT_ONLY),
        "diverge": "eta" in case,
    }
    return [words for words, applies in reasons.items() if applies]


def is_sandwich(case):
    return "cluster" in case or case.get("se", "classical") != "classical"


def _assert_close(what, found, expected, tolerance):
    found, expected = np.asarray(found), np.asarray(expected)
    assert (np.isnan(found) == np.isnan(expected)).all(), f"{what}: null in other places"
    error = np.nan_to_num(np.abs(found - expected) / (0.1 + np.abs(expected))).max()
    assert error < tolerance, f"{what}: off by {error:.1e}"


def _check_groups(problem, result):
    expected = np.full(ROWS, np.nan)
    for group in np.unique(problem.groups):
        is_in = problem.groups == group
        expected[is_in] = problem.fit(0, 0, group=group).means[is_in]
    _assert_close("predictions", result.predictions[:, 0], expected, 1e-8)


def _check_rolling(problem, result):
    errors = result.fields.get("se_a", np.full(ROWS, np.nan))
    for row in (40, 250, CUT + 35, 610, ROWS - 1):
        before, after = (problem.fit(0, 0, end, problem.groups[row]) for end in (row, row + 1))
        found = result.predictions[row, 0], result.fields["a"][row], errors[row]
        expected = before.means[row], after.slopes[0], after.errors[0]
        _assert_close(f"row {row}", found, expected, 1e-8)


def _check_fit(problem, result, is_one_pass):
    case, fields, route = problem.case, result.fields, problem.case.get("route")
    is_glm, is_exact = problem.family != "gaussian", fields["exact"]
    is_stream = is_one_pass or route in ("resume", "merge") or case.get("passes") == "1"
    is_stream |= bool(case.keys() & {"forgetting", "half_life"})
    if (
        case.get("method", "full") == "full"
        and not (is_glm and is_stream)
        and not cases.is_wide(case)
    ):
        assert is_exact, "it is not exact"

    alpha = case.get("alpha", "auto" if "l1_ratio" in case else 0)
    if case.get("prior") == "identity" and is_exact:
        alpha = case.get("gamma", 1)
    if "stop_trace" in case:
        for start, end in [(0, CUT), (CUT, ROWS)] if route == "merge" else [(0, ROWS)]:
            problem.stop(float(alpha), start, end)
    rows = problem.is_learned.sum()
    assert fields["rows"] == rows, f"{fields['rows']} rows, not {rows}"

    tables = list(fields.get("targets", {"": fields}).values())
    assert len(tables) == problem.Y.shape[1], f"{len(tables)} targets"
    alphas = [x["alpha"] if is_exact else 0 for x in tables] if alpha == "auto" else None
    fits = [problem.fit(x, alphas[x] if alphas else float(alpha)) for x in range(len(tables))]
    if "classes" in case:
        total = sum(fit.means for fit in fits)
        fits = [dataclasses.replace(fit, means=fit.means / total) for fit in fits]

    losses = []
    for target, (fit, found) in enumerate(zip(fits, result.predictions.T, strict=True)):
        assert (np.isnan(found) != problem.is_complete).all(), "other rows are skipped"
        errors = _first_two(tables[target]["std_errors"])
        if is_exact:
            tolerance = 1e-5 if is_glm or "l1_ratio" in case else 1e-7
            _assert_close("predictions", found + 0 * fit.means, fit.means, tolerance)
            # A sandwich is lost with the rows that it was summed over.
            is_lost = is_sandwich(case) and route in ("resume", "merge")
            _assert_close("errors", errors, fit.errors + (np.nan if is_lost else 0), tolerance)
        else:
            assert np.isnan(errors).all(), "an approximate fit has errors"
        if not is_exact or alphas:
            best = problem.fit(target, 0) if is_exact else fit
            losses.append(problem.excess_loss(target, best, found))
    # The classes share one prediction, and the middle one has little of its own to explain.
    for lost, explained in [np.sum(losses, axis=0)] if losses and "classes" in case else losses:
        assert lost < _most_excess(case) * explained, f"it loses {lost / explained:.2f} of the fit"


def _most_excess(case):
    """One pass over a few hundred rows gets most of the way, unless its step is not its own.
    A merge by diagonals also loses what collinear columns, such as `b + b:size`, had agreed on."""
    is_collinear_merge = case.get("route") == "merge" and "b:size" in case.get("formula", "")
    return 1 if "eta" in case else 0.5 if is_collinear_merge else 0.3


def _first_two(by_name):
    """The figures of `a` and `c`, which come first in a matrix."""
    if not by_name:
        return np.full(2, np.nan)
    return np.array([by_name[x] for x in ("ac" if "a" in by_name else list(by_name)[:2])], float)


def ignored_options(case, result, run):
    """The options without which `run` gives an approximate fit the very same result. An exact fit
    must not even accept one that the reference does not know."""
    names = [x for x in cases.options_of(case) if (x, case[x]) not in cases.INERT]
    if result.fields.get("exact", True):
        names = [name for name in names if name not in Problem.KNOWN]
    names = [name for name in names if not _is_implied(case, name)]
    for name in names:
        without = {key: value for key, value in case.items() if key != name}
        other = None if cases.refusal(without) else run(without)
        if other and np.array_equal(result.predictions, other.predictions, equal_nan=True):
            yield name


def _is_implied(case, name):
    """Whether the rest of an approximate case leaves this option nothing to change."""
    is_glm, goes_on = cases.family_of(case) != "gaussian", case.get("route") in ("resume", "merge")
    return (
        (name == "family" and "classes" in case)
        or (name == "method" and case[name] == "full")
        # One pass always chooses its prior.
        or (name == "alpha" and case[name] == "auto")
        or (name == "standardize" and case[name] == "false")
        or (name == "standardize" and case.get("alpha") in ("0", "auto"))
        # They have acted on the first part's exact fit.
        or (name in ("se", "cluster", "passes") and is_glm and goes_on)
        # Rust's `learn` is one pass by definition.
        or (name == "passes" and is_glm and case.get("route") == "stream")
        # With as many directions as columns, there is no step outside them.
        or (name == "correction" and "memory" not in case)
        # These rows make too few curvature pairs.
        or (name == "memory" and case["method"] == "sqn")
    )

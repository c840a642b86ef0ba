"""Every pair of features, and seeded larger sets: the batch answer, or a refusal that says why.

Each case goes through the quickest interface, and a share of them through each of the others. With
`KSGD_SEEDS=N` there are N larger sets, and every case goes through every interface.
"""

import functools
import os
import re
from pathlib import Path

import pandas as pd
import pytest
import scipy.sparse
from crossing import cases, interfaces, table
from crossing.checks import check, ignored_options
from problems import houses

import ksgd

pytestmark = [
    pytest.mark.skipif("KSGD_PROGRAM" not in os.environ, reason="`cargo xtask test` sets it"),
    pytest.mark.filterwarnings("ignore::ksgd.DataWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]

SEEDS = os.environ.get("KSGD_SEEDS")
# One case in so many. These share no factor, so that the interfaces get different cases.
STRIDES = {interfaces.frames: 9, interfaces.estimators: 7, interfaces.program: 13}
REWRITE = "KSGD_REWRITE=1 cargo xtask test --python -- -k works_together"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("crossing")


@pytest.fixture(scope="module")
def run(folder):
    """A case's checked result from the quickest interface."""

    @functools.cache
    def checked(settings):
        case = dict(settings)
        return check(case, interfaces.able_to_run(case)[0], folder)

    return lambda case: checked(tuple(case.items()))


def failures(all_cases, run, folder):
    for index, case in enumerate(all_cases):
        for place, interface in enumerate(interfaces.able_to_run(case)):
            try:
                if place == 0 and (result := run(case)):
                    ignored = list(ignored_options(case, result, run))
                    assert not ignored, f"it ignores {ignored}"
                elif place > 0 and (SEEDS or index % STRIDES[interface] == 0):
                    check(case, interface, folder)
            except AssertionError as failure:
                yield f"{interface.__name__} {case}: {str(failure).splitlines()[0]}"


def test_every_pair_gives_the_batch_answer_or_a_clear_refusal(run, folder):
    found = list(failures(cases.pairs(), run, folder))
    assert not found, "\n".join(found)


def test_larger_sets_give_the_batch_answer(run, folder):
    found = list(failures(cases.walks(int(SEEDS or 300)), run, folder))
    assert not found, "\n".join(found)


def test_the_manual_says_what_works_together(run):
    page = Path(__file__).parents[3] / "docs/methods.md"
    text = page.read_text("utf-8")
    start, end = re.search(
        r"## What works together\n.*?((?:^\|[^\n]*\n)+)", text, re.S | re.M
    ).span(1)
    fresh = text[:start] + table.markdown(run) + text[end:]
    if os.environ.get("KSGD_REWRITE"):
        page.write_text(fresh, "utf-8")
    assert page.read_text("utf-8") == fresh, f"docs/methods.md is stale; run {REWRITE}"


def test_marks_of_missing_values_are_refused_for_a_sparse_matrix():
    with pytest.raises(ValueError, match="na needs a frame"):
        ksgd.KSGDRegressor(na="-9").fit(scipy.sparse.csr_array([[1.0], [-9.0]]), [1, 2])


def test_a_formula_refuses_more_targets_than_it_has():
    frame = pd.DataFrame({"x": [1.0, 2, 3], "y": [1.0, 2, 4], "z": [3.0, 1, 2]})
    with pytest.raises(ValueError, match="y has 2 target"):
        ksgd.KSGDRegressor(formula="y ~ x").fit(frame[["x"]], frame[["y", "z"]], [1, 1, 1])


def test_a_stop_rule_that_cannot_be_met_says_so():
    notes = [
        ksgd.fit(houses(), x, stop_trace=1).summary().notes
        for x in ("price ~ town", "price ~ area")
    ]
    assert "stop_trace cannot be met" in notes[0][0] and not notes[1]

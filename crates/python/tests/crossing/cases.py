"""The combinations, made from the library's table of options, and the rows that they fit.

A case is a dict of texts. Its keys are options, or the features of `BESIDE_OPTIONS`.
"""

import functools
import itertools
import random

import numpy as np
import pandas as pd

from ksgd import _core

ROWS, CUT = 720, 400

# Each formula's numeric terms, for the reference. `formula_of` adds the targets and the text.
FORMULAS = {
    "a * b + log(area) + c": ["a", "c", "b", "a:b", "log(area)"],
    "a + b + c + offset(shift)": ["a", "c", "b"],
    "a + b + c + b:size": ["a", "c", "b", "b:size"],
    "a + b + c | firm": ["a", "c", "b"],
}

# Values for the options whose kind does not list them.
SAMPLES = {
    "formula": list(FORMULAS),
    "absorb": ["firm", "firm,year"],
    "cluster": ["firm", "crew,week"],
    "na": ["-9999"],
    "classes": ["low,mid,high"],
    "memory": ["2"],
    "gamma": ["7"],
    "eta": ["0.04"],
    "alpha": ["0", "0.03", "auto"],
    "l1_ratio": ["1", "0.5"],
    "unpenalized": ["a"],
    "forgetting": ["0.995"],
    "half_life": ["200"],
    "half_life_span": ["200d"],
    "window": ["180"],
    "window_span": ["300d"],
    "group": ["shop"],
    "time": ["when"],
    "min_rows": ["60"],
    "stop_trace": ["0.02"],
    "passes": ["1", "12"],
    "random_state": ["5"],
    "n_jobs": ["2"],
    "decay": ["0.3"],
    "decay_delay": ["40"],
    "average_after": ["300"],
    "batch_size": ["8"],
    "correction": ["0.003"],
}

BESIDE_OPTIONS = {
    "weight": ["w"],
    "text": ["town"],
    "targets": ["2"],
    "layout": ["sparse", "wide-sparse", "wide-dense"],
    "route": ["stream", "resume", "merge", "rolling"],
}


def _settings():
    for name, default, kind, _ in _core.options():
        if kind.startswith("one of "):
            values = kind.removeprefix("one of ").replace("LAGS", "3").split(", ")
        elif kind == "true or false":
            values = ["true", "false"]
        else:
            assert name in SAMPLES, f"option {name} needs a value in SAMPLES"
            values = SAMPLES[name]
        # `window` and `half_life` take the spans too.
        name = name.removesuffix("_span")
        yield from ((name, value) for value in values if value != str(default).lower())
    yield from ((name, value) for name, values in BESIDE_OPTIONS.items() for value in values)


SETTINGS = list(_settings())

# Values that ask for what happens anyway, and options that may change no result.
INERT = {
    ("alpha", "0"),
    ("missing", "skip"),
    ("n_jobs", "2"),
    ("passes", "1"),
    ("precision", "f64"),
    ("prior", "scaled"),
    ("random_state", "5"),
    ("rescale", "true"),
    ("se", "classical"),
}


def family_of(case):
    return case.get("family", "binomial" if "classes" in case else "gaussian")


def targets_of(case):
    first = "label" if "classes" in case else family_of(case)
    return [first, family_of(case) + "2"] if "targets" in case else [first]


def features_of(case):
    return ["a", "c", "b"] + ["town"] * ("text" in case)


def options_of(case):
    options = {name: value for name, value in case.items() if name not in BESIDE_OPTIONS}
    if "formula" in case:
        text = "town + " * ("text" in case)
        options["formula"] = f"{' + '.join(targets_of(case))} ~ {text}{case['formula']}"
    return options


def refusal(case):
    """Why the model cannot be built, or None. A rolling fit takes what a fit by group does."""
    if case.get("route") == "rolling":
        if "offset" in case.get("formula", ""):
            return "a rolling fit takes no offset"
        case = {**case, "group": "shop"}
    try:
        _core.Model(list(options_of(case).items()), targets_of(case))
    except ValueError as error:
        return str(error)
    return None


def join(*parts):
    """The settings as one case, or None if they contradict each other."""
    settings = {setting for part in parts for setting in part}
    case = dict(sorted(settings))
    return case if len(case) == len(settings) and _is_posed(case) else None


def pairs():
    """Every pair. A setting that cannot stand alone also comes with the first that it can join."""
    units = [[setting] for setting in SETTINGS]
    for setting in [setting for setting in SETTINGS if refusal(dict([setting]))]:
        hosts = (other for other in SETTINGS if other[0] != setting[0])
        host = next((other for other in hosts if not refusal(dict([setting, other]))), None)
        assert host, f"{setting} goes with nothing"
        units.append([setting, host])
    joined = filter(None, itertools.starmap(join, itertools.combinations(units, 2)))
    return [dict(case) for case in dict.fromkeys(tuple(case.items()) for case in joined)]


def walks(count):
    """Seeded cases of three to seven settings, each grown by settings that it can be built with."""
    rare = INERT | {("missing", "error"), ("layout", "wide-dense")}
    for seed in range(count):
        generator, case = random.Random(seed), {}
        size = generator.randint(3, 7)
        # These go with nearly everything, and would crowd out the others.
        drawn = [x for x in SETTINGS if x not in rare or generator.random() < 0.15]
        for name, value in generator.sample(drawn, len(drawn)):
            grown = len(case) < size and join(case.items(), [(name, value)])
            case = grown if grown and not refusal(grown) else case
        yield case


def is_wide(case):
    """Whether its matrix gets so many columns of zeros that `auto` is no longer exact."""
    return case.get("layout", "").startswith("wide")


def _is_posed(case):
    """Only a matrix has a layout, and only `auto` minds its width."""
    return "layout" not in case or (is_plain(case) and not (is_wide(case) and "method" in case))


def is_plain(case):
    """Whether a matrix with no names can carry the case."""
    names = {"formula", "absorb", "classes", "missing", "na", "unpenalized"}
    return not case.keys() & names and case.get("route") != "rolling"


def _variant(case):
    has_dates = any(case.get(name, "").endswith("d") for name in ("window", "half_life"))
    return has_dates, "na" in case


def table_of(case):
    return _table(*_variant(case))


def columns_of(case):
    """The same as arrays, which are quicker to get at."""
    return _columns(*_variant(case))


@functools.cache
def _columns(*variant):
    return {name: column.to_numpy() for name, column in _table(*variant).items()}


@functools.cache
def _table(has_dates, has_marks):
    """Rows with uneven noise, gaps, weights of 0, tied times, and levels that come late,
    stop early or have one row."""
    generator = np.random.default_rng(7)
    normal, row = lambda: generator.normal(size=ROWS), np.arange(ROWS)
    a, firm, year = normal(), generator.integers(0, 12, ROWS), generator.integers(0, 5, ROWS)
    b, c = 2 + a / 2 + normal(), generator.exponential(size=ROWS) * (normal() > -0.3)
    town = generator.integers(0, 3, ROWS) + (row > CUT + 30)
    firm[CUT + 7] = 12
    shop = np.where(row < CUT + 100, row % 2, generator.integers(0, 3, ROWS))
    shift, area = normal() / 4, generator.uniform(1, 5, ROWS)
    linear = 0.7 * a - 0.4 * b + 0.3 * c + town % 3 / 4 + np.sin(firm) / 4 + shift
    linear += 0.5 + year / 15
    columns = {"a": a, "b": b, "c": c, "area": area, "shift": shift}
    for suffix, eta in [("", linear), ("2", 0.5 - linear + b / 4)]:
        columns["gaussian" + suffix] = 2 * eta + normal() * (0.5 + abs(a) / 2)
        columns["binomial" + suffix] = 1.0 * (2 * eta > generator.logistic(size=ROWS))
        columns["poisson" + suffix] = 1.0 * generator.poisson(np.exp(eta))
        columns["gamma" + suffix] = generator.gamma(4, np.exp(eta) / 4) + 0.01
    table = pd.DataFrame(columns).round(4)
    table["w"] = generator.uniform(0.3, 3, ROWS).round(2) * (row % 41 != 5)
    table.loc[row % 53 == 9, "c"] = np.nan
    table.loc[(row % 67 == 3) & has_marks, "c"] = -9999
    days = np.cumsum(generator.integers(0, 3, ROWS))
    table["when"] = pd.Timestamp("2021-03-01") + pd.to_timedelta(days, "D") if has_dates else days
    label = np.digitize(3 * linear + generator.logistic(size=ROWS), [0, 2.5])
    return table.assign(
        town=np.array(["Colo", "Ames", "Évora", "Boone"])[town],
        size=np.array(["small", "large"])[generator.integers(0, 2, ROWS)],
        firm=[f"f{x}" for x in firm],
        year=[f"y{x}" for x in year],
        crew=[f"c{x}" for x in generator.integers(0, 60, ROWS)],
        week=[f"w{x}" for x in row // 7],
        shop=[f"s{x}" for x in shop],
        label=np.array(["low", "mid", "high"])[label],
    )

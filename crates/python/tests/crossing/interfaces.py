"""The ways to run a case. Each returns a `Result`, or raises `ValueError` with the refusal."""

import functools
import io
import itertools
import json
import os
import pickle
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import scipy.sparse

import ksgd

from .cases import (
    CUT,
    ROWS,
    family_of,
    features_of,
    is_plain,
    is_wide,
    options_of,
    targets_of,
)
from .reference import codes

RENAMED = {"random_state": "seed", "n_jobs": "threads"}


@dataclass
class Result:
    """The predictions of every row, with a column for each target or class, and the summary's JSON.
    A rolling fit has its table's columns in place of that."""

    predictions: np.ndarray
    fields: dict


def is_grouped(case):
    return bool(case.keys() & {"group", "time"})


def _parts(case):
    cuts = [0, CUT, ROWS] if case.get("route") in ("stream", "resume", "merge") else [0, ROWS]
    return [slice(*ends) for ends in itertools.pairwise(cuts)]


def _roles(case):
    roles = {"weight": case.get("weight")}
    if "formula" not in case:
        roles |= {"target": targets_of(case), "use": features_of(case)}
    return {name: value for name, value in roles.items() if value}


def _result(case, model, X):
    is_classifier = isinstance(model, ksgd.KSGDClassifier)
    found = model.predict_proba(X) if is_classifier else model.predict(X)
    found = found[:, 1] if is_classifier and "classes" not in case else found
    return Result(found.reshape(X.shape[0], -1), {} if is_grouped(case) else model.summary().fields)


def _rolled(table):
    columns = {name: table[name].to_numpy(float) for name in table if name not in ("shop", "when")}
    return Result(columns["prediction"][:, None], columns)


def frames(problem, folder):
    """Python's functions of a frame."""
    case, table = problem.case, problem.table
    options, route = options_of(case), case.get("route")
    if route == "rolling":
        formula = f"{' + '.join(targets_of(case))} ~ {' + '.join(features_of(case))}"
        options = {"formula": formula, "weight": case.get("weight"), **options}
        return _rolled(ksgd.rolling(table, statistics=True, **options))
    first, *rest = [table] if route == "stream" else [table[part] for part in _parts(case)]
    if route == "stream":
        first = pyarrow.Table.from_pandas(table).to_reader(CUT)
    model = ksgd.fit(first, **_roles(case), **options)
    if route == "resume":
        model = pickle.loads(pickle.dumps(model)).partial_fit(*rest)
    elif route == "merge":
        model.merge(ksgd.fit(*rest, **_roles(case), **options))
    return _result(case, model, table)


def estimators(problem, folder):
    """scikit-learn's `X`, `y` and `sample_weight`, with a matrix for `X` where that is enough."""
    case, options = problem.case, options_of(problem.case)
    kind = ksgd.KSGDRegressor
    if "classes" in case or (family_of(case) == "binomial" and "targets" not in case):
        kind = ksgd.KSGDClassifier
        options.pop("family", None)
    table, keys = problem.table, _keys(case)
    if is_plain(case) and not keys:
        X = _layout(case, np.nan_to_num(problem.X))
    elif "formula" in case:
        X = table.drop(columns=targets_of(case))
    else:
        X, options = table[features_of(case) + keys], {"missing": "skip", **options}
    is_matrix = not isinstance(X, pd.DataFrame)
    y, w = table[targets_of(case)].squeeze(axis=1), problem.weights
    parts = [np.arange(ROWS)[part] for part in _parts(case)]
    parts = [rows[problem.is_complete[rows]] if is_matrix else rows for rows in parts]

    def learn(method, rows):
        weights = w[rows] if "weight" in case else None
        return method(X[rows] if is_matrix else X.iloc[rows], y.iloc[rows], sample_weight=weights)

    model, route = kind(**options), case.get("route")
    learn(model.partial_fit if route == "stream" else model.fit, parts[0])
    if route == "merge":
        model.merge(learn(kind(**options).fit, parts[1]))
    elif route:
        model = pickle.loads(pickle.dumps(model)) if route == "resume" else model
        learn(model.partial_fit, parts[1])
    result = _result(case, model, X)
    if is_matrix:
        result.predictions[~problem.is_complete] = np.nan
    return result


def _layout(case, X):
    if "layout" not in case:
        return X
    X = scipy.sparse.csr_array(X)
    X.resize(X.shape[0], 4100 if is_wide(case) else X.shape[1])
    return X.toarray() if case["layout"] == "wide-dense" else X


def _listed(case, name):
    return case[name].split(",") if name in case else []


def _keys(case):
    return sorted(
        {x for name in ("absorb", "cluster", "group", "time") for x in _listed(case, name)}
    )


def rust(problem, folder):
    """The library, on a dense or sparse `Batch` where that is enough, and otherwise on `Frame`s."""
    case, parts = problem.case, _parts(problem.case)
    rows = np.flatnonzero(problem.is_complete) if is_plain(case) else np.arange(ROWS)
    request = {
        "options": [(RENAMED.get(name, name), text) for name, text in options_of(case).items()],
        "targets": targets_of(case),
        "route": case.get("route"),
        "parts": [np.searchsorted(rows, [x.start, x.stop]).tolist() for x in parts],
    }
    if is_plain(case):
        names = ("family", "targets", "text", "layout", "weight", "group", "cluster", "time")
        data = _cached(problem, tuple(map(case.get, names)), lambda: _matrix(problem, rows))
    else:
        data = _table(problem)
    server = _server()
    print(f'{json.dumps(request)[:-1]}, "input": {data}}}', file=server.stdin, flush=True)
    answer = json.loads(server.stdout.readline())
    if "error" in answer:
        raise ValueError(answer["error"])
    predictions = np.full((ROWS, problem.Y.shape[1]), np.nan)
    predictions[rows] = np.array(answer["predictions"], float).reshape(len(rows), -1)
    return Result(predictions, json.loads(answer["summary"]))


@functools.cache
def _server():
    """It ends with its input, when this process does."""
    path = Path(os.environ["KSGD_PROGRAM"]).with_stem("fit_json")
    return subprocess.Popen(path, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")


def _matrix(problem, rows):
    case, X = problem.case, _layout(problem.case, problem.X[rows])
    keys = [codes(name)[rows] for name in _listed(case, "group") + _listed(case, "cluster")]
    is_sparse = scipy.sparse.issparse(X)
    matrix = {
        "columns": X.shape[1],
        "values": X.data if is_sparse else X.ravel(),
        "pattern": [X.indptr, X.indices] if is_sparse else None,
        "targets": problem.Y[rows].ravel(),
        "weights": problem.weights[rows] if "weight" in case else None,
        "keys": np.transpose(keys).ravel(),
        "times": problem.times[rows] if "time" in case else None,
    }
    return json.dumps({"matrix": matrix}, default=np.ndarray.tolist)


def _table(problem):
    case = problem.case
    names = features_of(case) + _keys(case) + _listed(case, "weight") + targets_of(case)
    names += [x for x in ("area", "shift", "size", "firm") if x in case.get("formula", "")]
    fields = ",".join(
        _cached(problem, x, lambda x=x: _field(problem, x)) for x in dict.fromkeys(names)
    )
    return f'{{"table": {{"fields": [{fields}], "weight": {json.dumps(case.get("weight"))}}}}}'


def _field(problem, name):
    values = problem.table[name].to_numpy()
    field = {"name": name, "is_date": values.dtype.kind == "M", "numbers": []}
    if values.dtype.kind == "O":
        field |= {"codes": codes(name).tolist(), "levels": sorted(set(values))}
    else:
        numbers = problem.times if name == "when" else values
        field |= {"numbers": numbers.tolist(), "codes": [], "levels": []}
    return json.dumps(field).replace("NaN", "null")


_TEXTS = {}


def _cached(problem, key, write):
    """Writing the rows as JSON takes longer than fitting them."""
    if (key := (id(problem.table), key)) not in _TEXTS:
        _TEXTS[key] = write()
    return _TEXTS[key]


def program(problem, folder):
    """The `ksgd` program, on CSV files or a pipe."""
    case, route = problem.case, problem.case.get("route")
    whole, *parts = _files(problem, folder)
    given = options_of(case) | _roles(case)
    flags = [
        f"--{RENAMED.get(name, name).replace('_', '-')}={x if isinstance(x, str) else ','.join(x)}"
        for name, x in given.items()
    ]
    model, other = folder / "model", folder / "other"
    if route == "rolling":
        return _rolled(pd.read_csv(io.StringIO(_run("rolling", whole, *flags, "--statistics"))))
    if route == "resume":
        _run("fit", parts[0], *flags, "-o", other)
        _run("fit", parts[1], "--resume", other, "-o", model)
    elif route == "merge":
        _run("fit", parts[0], *flags, "-o", model)
        _run("fit", parts[1], *flags, "-o", other)
        _run("merge", model, other, "-o", model)
    elif route == "stream":
        _run("fit", "-", *flags, "-o", model, input=whole.read_text("utf-8"))
    else:
        _run("fit", whole, *flags, "-o", model)
    found = pd.read_csv(io.StringIO(_run("predict", model, whole)), skip_blank_lines=False)
    if "class" in found:
        found = found.iloc[:, 1 if "classes" in case else 2 :]
    fields = {} if is_grouped(case) else json.loads(_run("summary", model, "--json"))
    return Result(found.to_numpy(float), fields)


def _files(problem, folder):
    """All the rows, and their two parts."""
    paths = [folder / f"{id(problem.table)}-{name}.csv" for name in ("all", "first", "second")]
    for path, part in zip(paths, [slice(None), slice(CUT), slice(CUT, None)], strict=True):
        if not path.exists():
            problem.table[part].to_csv(path, index=False)
    return paths


def _run(*arguments, input=""):
    command = [os.environ["KSGD_PROGRAM"], *map(str, arguments)]
    done = subprocess.run(command, input=input, capture_output=True, encoding="utf-8")
    if done.returncode in (1, 2):
        raise ValueError(done.stderr.strip().splitlines()[-1])
    assert done.returncode == 0, done.stderr
    return done.stdout


def able_to_run(case):
    """The interfaces that can express a case, the quickest first."""
    if case.get("route") == "rolling":
        return [frames, program]
    if case.get("layout") == "wide-dense":
        return [] if _keys(case) else [estimators]
    if "layout" in case:
        return [rust] if _keys(case) else [rust, estimators]
    if "classes" in case and family_of(case) != "binomial":
        return [rust, frames, program]
    return [rust, frames, estimators, program]


# These take a stream as it comes. The others keep its rows for further passes.
ONE_PASS = (estimators, rust)

"""Each command and format through the program, on files that nothing was tuned to."""

import gzip
import json
import os
import subprocess
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet
from contest import Cases, Contest, Rival
from problems import NUMBERS, Bench, gaussian, normal_equations, problem
from sparse_rows import from_file

FORMS = ("csv", "text.csv", "parquet", "npy")
RARER_FORMS = ("full.csv", "csv.gz", "csv.zst", "text.parquet", "fortran.npy", "flags.csv")
SHOWN = ("terminal", "plot")
OPTIONS = {"weights": ("--weight", "x0"), "targets": ("--target", "x0,x1,y")}


def targets(bench: Bench) -> Cases:
    return {
        f"program/{x}/levels=1000": partial(watched, bench, x, 500_000, (21, 0.9)) for x in SHOWN
    }


def cases(bench: Bench) -> Cases:
    found: Cases = {}
    for p in (3, 17, 333):
        for form in FORMS + RARER_FORMS if p == 17 else FORMS:
            found[f"program/{form}/p={p}"] = partial(fit, bench, form, p)
    for form, p in (("csv", 4097), ("parquet", 4097), ("csv", 1_000_000)):
        found[f"program/{form}/p={p}"] = partial(wide, bench, form, p)
    found["program/csv/ten-rows/p=3"] = partial(fit, bench, "csv", 3, 10)
    found["program/parquet/ten-million-rows/p=3"] = partial(fit, bench, "parquet", 3, 10_000_000)
    for name in [*OPTIONS, "pipe", "predict", "intervals", "score"]:
        found[f"program/{name}/p=17"] = partial(feature, bench, name, 17)
    found["program/levels/p=1000"] = partial(levels, bench, 1000)
    for shown in SHOWN:
        found[f"program/{shown}/levels=1000/rows=20000"] = partial(watched, bench, shown, 20_000)
    for form in ("csv", "parquet"):
        found[f"program/dates.{form}"] = partial(dates, bench, form)
    found["program/svmlight/hashed-ids/p=1000000"] = partial(from_file, bench, 1_000_000, 1 << 40)
    return found


def write(bench: Bench, form: str, x: Any, y: Any) -> Path:
    """Numbers have six decimals, but all their digits in `full.csv`, and one in `flags.csv`."""
    path, rows = bench.folder / f"sweep.{form}", np.column_stack([x, y])
    rows = rows if form == "full.csv" else rows.round(6)
    rows = (rows > 1).astype(int) if form == "flags.csv" else rows
    if form.endswith("npy"):
        np.save(path, np.asarray(rows, order="F" if form == "fortran.npy" else "C"))
        return path
    columns = {f"x{j}": column for j, column in enumerate(rows.T[:-1])} | {"y": rows[:, -1]}
    if form.startswith("text"):
        towns = pyarrow.array([f"town {level}" for level in range(40)])
        columns["x0"] = towns.take((np.abs(x[:, 0]) * 4).astype(int))
    if form.endswith("parquet"):
        pyarrow.parquet.write_table(pyarrow.table(columns), path)
    elif form == "csv.gz":
        with gzip.open(path, "wb", compresslevel=1) as file:
            pyarrow.csv.write_csv(pyarrow.table(columns), file)
    else:
        with pyarrow.output_stream(path) as file:
            pyarrow.csv.write_csv(pyarrow.table(columns), file)
    return path


def read(path: Path) -> Any:
    if path.suffix == ".npy":
        return np.load(path)
    return (pyarrow.parquet.read_table if path.suffix == ".parquet" else pyarrow.csv.read_csv)(path)


def read_and_fit(path: Path) -> Any:
    """Each level of a text but the first gets an indicator."""

    def numbers(column: Any) -> Any:
        if column.type != pyarrow.string():
            return column.to_numpy()[None]
        codes = column.combine_chunks().dictionary_encode().indices.to_numpy()
        return np.arange(1, codes.max() + 1)[:, None] == codes

    table = read(path)
    rows = table if path.suffix == ".npy" else np.concatenate([*map(numbers, table)]).T
    return normal_equations(rows[:, :-1], rows[:, -1])


def of_file(path: Path, rows: int, ours: Any, rivals: list[Rival]) -> Contest:
    return Contest(rows, path.stat().st_size / rows, ours, rivals, cores=2)


def fit(bench: Bench, form: str, p: int, rows: int | None = None) -> Contest:
    """The floor is the time that pyarrow or NumPy takes only to read the file."""
    numbers = NUMBERS // (4 if "csv" in form else 2)
    x, y = gaussian(rows, p) if rows else (part[: numbers // p] for part in problem(p))
    path = write(bench, form, x, y)
    rivals = [
        Rival("read-only", [lambda: read(path)]),
        Rival("read-and-X'X", [lambda: read_and_fit(path)]),
    ]
    return of_file(path, len(y), lambda: bench.fit_file(path), rivals)


def wide(bench: Bench, form: str, p: int) -> Contest:
    """The floor is the same fit from an array, which has no names and nothing to parse."""
    x, y = gaussian(max(NUMBERS // p // 4, 4), p)
    array = write(bench, "npy", x, y)
    if form == "csv":
        path, header = bench.folder / "sweep.csv", ",".join(f"x{j}" for j in range(p + 1))
        np.savetxt(path, np.load(array), "%.6f", ",", header=header, comments="")
    else:
        path = write(bench, form, x, y)
    ours, floor = (partial(bench.fit_file, file, "--method", "reduced") for file in (path, array))
    return of_file(path, len(y), ours, [Rival("npy", [floor])])


def feature(bench: Bench, name: str, p: int) -> Contest:
    """The floor is a plain fit of the same file."""
    x, y = (part[: NUMBERS // p // 2] for part in problem(p))
    path, model = write(bench, "csv", np.abs(x), y), bench.folder / "fitted.ksgd"
    bench.run("fit", path, "-o", model)
    ours = {
        "pipe": lambda: bench.run("fit", "-", piped=path),
        "predict": lambda: bench.run("predict", model, path),
        "intervals": lambda: bench.run("predict", model, path, "--interval", "0.9"),
        "score": lambda: bench.run("score", model, path),
    }.get(name, lambda: bench.run("fit", path, *OPTIONS[name]))
    return of_file(path, len(y), ours, [Rival("plain-fit", [lambda: bench.run("fit", path)])])


def write_shops(bench: Bench, rows: int, count: int) -> Path:
    """One text column beside two numbers."""
    x, y = gaussian(rows, 2)
    shops = np.char.add("shop ", (np.arange(rows) * 7919 % count).astype(str))
    path = bench.folder / "sweep.csv"
    pyarrow.csv.write_csv(pyarrow.table({"shop": shops, "a": x[:, 0], "b": x[:, 1], "y": y}), path)
    return path


def levels(bench: Bench, count: int) -> Contest:
    """The floor is the fit that leaves the text out."""
    path = write_shops(bench, 50_000, count)
    floor = Rival("without-it", [lambda: bench.fit_file(path, "--ignore", "shop")])
    return of_file(path, 50_000, lambda: bench.fit_file(path), [floor])


def watched(
    bench: Bench, shown: str, rows: int, target: tuple[int, float] | None = None
) -> Contest:
    """A fit whose running error is shown, against the same fit unwatched."""
    path = write_shops(bench, rows, 1000)

    def run(*options: str | Path, errors: int = subprocess.DEVNULL) -> Any:
        command = [bench.program, "fit", path, "--json", *options]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=errors).stdout

    def on_a_terminal() -> Any:
        screen, terminal = os.openpty()
        try:
            return run(errors=terminal)
        finally:
            os.close(screen)
            os.close(terminal)

    def same_fit(*outputs: bytes) -> None:
        ours, theirs = map(json.loads, outputs)
        assert ours["coefficients"] == theirs["coefficients"]
        assert ours["running_mse"] > 0 and not theirs.get("running_mse")

    ours = (
        on_a_terminal if shown == "terminal" else partial(run, "--plot", bench.folder / "fit.svg")
    )
    rival = Rival("unwatched", [run], target)
    return Contest(rows, path.stat().st_size / rows, ours, [rival], same_fit, cores=2)


def dates(bench: Bench, form: str) -> Contest:
    """Each row has a moment of its own, whose hour is a term."""
    x, y = gaussian(500_000, 1)
    moments = np.datetime64("2020-01-01", "s") + np.arange(len(y)) * 197
    path = bench.folder / f"sweep.{form}"
    save = pyarrow.csv.write_csv if form == "csv" else pyarrow.parquet.write_table
    save(pyarrow.table({"t": moments, "x": x[:, 0].round(6), "y": y.round(6)}), path)

    def ours() -> Any:
        fit = bench.fit_file(path, "--json", "--formula", "y ~ x + hour(t)")
        return list(fit["coefficients"].values())

    def theirs() -> Any:
        table = read(path)
        terms = np.array([table["x"], pyarrow.compute.hour(table["t"])]).T
        return normal_equations(terms, table["y"].to_numpy())

    rival, agree = Rival("read-and-X'X", [theirs]), partial(np.testing.assert_allclose, atol=1e-9)
    return Contest(len(y), path.stat().st_size / len(y), ours, [rival], agree, cores=2)

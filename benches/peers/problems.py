"""The data of the comparisons, and each rival at its best fair setting."""

import functools
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
import vowpalwabbit
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import SGDRegressor

Array = np.ndarray[Any, Any]

# How many numbers a problem of the sweep has.
NUMBERS = 10_000_000


@dataclass
class Bench:
    program: Path
    shared: Path | None
    folder: Path

    def data(self, name: str) -> Path:
        assert self.shared
        return self.shared / name

    def run(self, *arguments: str | Path, piped: Path | None = None) -> None:
        """Runs the program, perhaps with a file on a pipe, and discards what it prints."""
        run = functools.partial(subprocess.run, check=True, stdout=subprocess.DEVNULL)
        if piped is None:
            run([self.program, *arguments, "--quiet"])
            return
        with subprocess.Popen(["cat", piped], stdout=subprocess.PIPE) as writer:
            run([self.program, *arguments, "--quiet"], stdin=writer.stdout)

    def fit_file(self, path: Path, *options: str) -> Any:
        """Runs the program from start to saved model, and returns its JSON."""
        model = self.folder / "model.ksgd"
        command = [str(self.program), "fit", str(path), "--quiet", "-o", str(model), *options]
        output = subprocess.run(command, check=True, capture_output=True).stdout
        return json.loads(output) if "--json" in options else None

    def reviews(self, copies: int = 1) -> tuple[Any, Array]:
        x, y = load_svmlight_file(str(self.data("clothing_reviews.svm.gz")))
        x = scipy.sparse.vstack([x] * copies, format="csr")
        x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
        return x, np.tile(y, copies)

    def write_sparse(self, name: str, x: Any, y: Array, separator: str) -> Path:
        """svmlight text, or with the separator ` | ` Vowpal Wabbit's."""
        path, x = self.folder / name, scipy.sparse.csr_array(x)
        with path.open("w") as file:
            for row, target in enumerate(y):
                entries = slice(x.indptr[row], x.indptr[row + 1])
                pairs = zip(x.indices[entries].tolist(), x.data[entries].tolist(), strict=True)
                file.write(f"{target:.9g}{separator}{' '.join(map('%d:%.7g'.__mod__, pairs))}\n")
        return path


def gaussian(rows: int, columns: int, correlation: float = 0.0) -> tuple[Array, Array]:
    """Columns of unit variance, with a signal of about unit variance and noise of sd 0.1."""
    random = np.random.default_rng(columns)
    x = random.standard_normal((rows, columns))
    if correlation:
        x = np.sqrt(1 - correlation) * x + np.sqrt(correlation) * random.standard_normal((rows, 1))
    slopes = random.standard_normal(columns) / np.sqrt(columns)
    return x, 1 + x @ slopes + 0.1 * random.standard_normal(rows)


@functools.lru_cache(maxsize=1)
def problem(columns: int) -> tuple[Array, Array]:
    return gaussian(max(NUMBERS // columns, 32), columns)


def scattered(rows: int, columns: int, non_zeros: int) -> tuple[Any, Array]:
    """Sparse rows whose entries fall in every column alike."""
    random = np.random.default_rng(columns)
    indices = np.sort(random.integers(columns, size=(rows, non_zeros), dtype=np.int32)).ravel()
    offsets = np.arange(rows + 1, dtype=np.int32) * non_zeros
    values = random.standard_normal(len(indices))
    x = scipy.sparse.csr_array((values, indices, offsets), (rows, columns))
    x.sum_duplicates()
    return x, x @ random.standard_normal(columns)


def one_pass_sgd(columns: int) -> Any:
    """No shuffle and no penalty, which only cost time, and a step that does not diverge."""
    return SGDRegressor(
        max_iter=1, tol=None, shuffle=False, penalty=None, eta0=min(0.01, 1 / columns)
    )


def normal_equations(x: Array, y: Array, alpha: float = 0.0) -> Array:
    centred = x - x.mean(axis=0)
    gram = centred.T @ centred
    gram[np.diag_indices_from(gram)] += alpha
    factor = scipy.linalg.cho_factor(gram, overwrite_a=True, check_finite=False)
    slopes: Array = scipy.linalg.cho_solve(factor, centred.T @ y, check_finite=False)
    return slopes


def vowpal_wabbit(path: Path, *options: str) -> int:
    """Runs its own parser and learner over a file, and returns how many rows it learned."""
    workspace = vowpalwabbit.Workspace(arg_list=["-d", str(path), "--quiet", *options])
    rows = round(workspace.get_weighted_examples())
    workspace.finish()
    return rows

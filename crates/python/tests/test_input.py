import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from problems import fit_of, gaussian, line, plane

from ksgd import KSGDRegressor


def packed(X):
    records = np.zeros(len(X), [("flag", "u1"), ("x", "f8", X.shape[1])])
    records["x"] = X
    return records["x"]


def with_int64_indices(X):
    matrix = sp.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype("i8"), matrix.indptr.astype("i8")
    return matrix


def unsorted_and_repeated(X):
    values = np.column_stack([X[:, 1] - 1, X[:, 0], np.ones(len(X))]).ravel()
    return sp.csr_array((values, np.tile([1, 0, 1], len(X)), 3 * np.arange(len(X) + 1)), X.shape)


FORMS = {
    "list": np.ndarray.tolist,
    "fortran": np.asfortranarray,
    "fortran32": lambda X: np.asfortranarray(X, "f4"),
    "strided": lambda X: np.repeat(X, 3, axis=1)[:, ::3],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "packed": packed,
    "masked": np.ma.masked_invalid,
    **{t: lambda X, t=t: X.astype(t) for t in ["f2", "f4", ">f8", "g", "i1", "u8", "O"]},
    "pandas": lambda X: pd.DataFrame(X, columns=["a", "b"]),
    "pandas unnamed": pd.DataFrame,
    "pandas of ints": lambda X: pd.DataFrame(X.astype(int)),
    "pandas apart": lambda X: pd.DataFrame(X).astype({0: "i1", 1: "f4"}),
    "pandas mixed": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "f4"}),
    "pandas arrow": lambda X: pd.DataFrame(X).astype("double[pyarrow]"),
    "polars": lambda X: pl.DataFrame(X, schema=["a", "b"]),
    "polars mixed": lambda X: pl.DataFrame(X, schema=["a", "b"]).cast({"a": pl.Int8}),
    "arrow": lambda X: pa.table({"a": X[:, 0].astype(int), "b": X[:, 1]}),
    "arrow batch": lambda X: pa.record_batch({"a": X[:, 0], "b": X[:, 1]}),
    "csr": sp.csr_matrix,
    "csr int64": with_int64_indices,
    "csr of ints": lambda X: sp.csr_array(X.astype(int)),
    "csr untidy": unsorted_and_repeated,
    "csc": sp.csc_array,
    "coo": sp.coo_array,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_fit(form, monkeypatch):
    monkeypatch.setattr("ksgd._tables._CHUNK_NUMBERS", 20)
    monkeypatch.setattr("ksgd._tables._BLOCK_ROWS", 1)
    X, y = plane(35)
    model = KSGDRegressor().fit(FORMS[form](X), y)
    assert_allclose(fit_of(model), [1, 2, -3], rtol=1e-12)
    assert_allclose(model.predict(FORMS[form](X)), y, atol=1e-12)
    assert_allclose(fit_of(model.partial_fit(FORMS[form](X[:15]), y[:15])), [1, 2, -3], rtol=1e-12)


def test_a_large_table_in_column_order_gives_the_same_bits():
    X, y, _ = gaussian(3001, 37)
    by_rows, by_columns = (KSGDRegressor().fit(form, y) for form in (X, np.asfortranarray(X)))
    assert_array_equal(by_rows.coef_, by_columns.coef_)


def test_float32_rows_are_summed_in_double_precision():
    X, y = plane(1_000_000)
    single, double = (fit_of(KSGDRegressor().fit((X + 5000).astype(t), y)) for t in ("f4", "f8"))
    assert_array_equal(single, double)
    assert_allclose(single, [5001, 2, -3], rtol=1e-9)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("dtype", "order", "limit"),
    [("f8", "C", 1e5), ("f4", "C", 1e5), ("f8", "F", 1e5), ("i2", "C", 1e7)],
)
def test_a_memory_map_is_borrowed_or_converted_a_chunk_at_a_time(tmp_path, dtype, order, limit):
    X, y = plane(200_000)
    np.save(tmp_path / "x.npy", np.asarray(np.tile(X, 20), dtype, order=order))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    model = KSGDRegressor(method="reduced").fit(mapped[:9], y[:9])
    assert peak_bytes(lambda: model.fit(mapped, y)) < limit
    assert model.score(mapped, y) > 0.999


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_keep_their_names_and_refuse_another_order(library):
    X, y = plane(35)
    frame = library.DataFrame({"a": X[:, 0], "b": X[:, 1], "price": y})
    model = KSGDRegressor().fit(frame[["a", "b"]], frame["price"])
    assert list(model.feature_names_in_) == ["a", "b"]
    assert "price" in str(model.summary())
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["b", "a"]])


def test_an_arrow_table_keeps_its_names_and_refuses_another_order():
    X, y = plane(35)
    table = pa.table({"a": X[:, 0], "b": X[:, 1]})
    with pytest.raises(ValueError, match="same order"):
        KSGDRegressor().fit(table, y).predict(table.select(["b", "a"]))


def changed(array, value):
    array = np.array(array, dtype=object if value is None else None)
    array[2] = value
    return array


X, y = line()
BAD = [
    (changed(X, np.nan), y, None, r"row 3, column 1 \(counting from 1\): the value is NaN"),
    (changed(X, 1e200), y, None, "row 3.*too large"),
    (changed(X, None), y, None, "row 3"),
    (np.ma.masked_equal(X, 3), y, None, "row 3"),
    (sp.csr_array(changed(X, np.inf)), y, None, "row 3.*inf"),
    (X, changed(y, np.nan), None, "row 3.*target"),
    (X, pd.Series(changed(y, None), dtype="Float64"), None, "row 3.*target"),
    (X, y, [1, 1, -1, 1, 1], "row 3.*weight is -1"),
    (X, y, [1, 1, np.nan, 1, 1], "row 3.*weight is NaN"),
    (X, y[:4], None, "X has 5 rows, but y has 4"),
    (X, y, [1, 1], "sample_weight"),
    (X[:0], y[:0], None, "0 sample"),
    (X[:, 0], y, None, "Expected 2D array"),
    (X, list("abcde"), None, "y holds"),
    (X + 1j, y, None, "Complex"),
    (X.astype("M8[s]"), y, None, "X holds datetime"),
]


@pytest.mark.parametrize("call", ["fit", "partial_fit", "predict_then_learn"])
@pytest.mark.parametrize(("X", "y", "weights", "message"), BAD)
def test_bad_input_is_named_and_changes_nothing(call, X, y, weights, message):
    model = KSGDRegressor().fit(*line())
    with pytest.raises((ValueError, TypeError), match=message):
        getattr(model, call)(X, y, weights)
    assert model.n_samples_seen_ == 5
    assert_allclose(fit_of(model.partial_fit(*line())), [1, 2])


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"x": [1.0, np.nan]}), 'row 2.*column "x"'),
        (pd.DataFrame({"x": [True, None]}, dtype="boolean"), 'row 2.*column "x"'),
        (pl.DataFrame({"x": [1, None]}), 'row 2.*column "x"'),
        (pa.table({"x": [1, None]}), 'row 2.*column "x"'),
        (pa.record_batch({"town": ["a", "b"], "x": [1, None]}), 'row 2.*column "x"'),
        (pd.DataFrame({"town": ["a", "b"], "x": [1, np.inf]}), 'row 2.*column "x"'),
        (pl.DataFrame({"town": ["a", "b"], "x": [1, None]}), 'row 2.*column "x"'),
        (pd.DataFrame([["a", 2], ["b", 4]], columns=["x", "x"]), 'two columns are named "x"'),
        (pd.DataFrame([[1, 2], [3, 4]], columns=["x", "x"]), 'two columns are named "x"'),
    ],
)
def test_a_bad_column_of_a_frame_is_named(frame, message):
    with pytest.raises((ValueError, TypeError), match=message):
        KSGDRegressor().fit(frame, [1, 2])


@pytest.mark.parametrize("form", ["fortran", "fortran32", "strided", "csr", "pandas unnamed"])
@pytest.mark.parametrize("rows", [30, 30_000])
def test_a_late_bad_row_leaves_the_model_as_it_was(form, rows):
    X, y = plane(rows)
    model = KSGDRegressor().fit(X, y)
    before = pickle.dumps(model)
    X[-1, 1] = np.nan
    with pytest.raises(ValueError, match=f"row {rows}, column 2"):
        model.partial_fit(FORMS[form](X), y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("form", ["list", "fortran", "strided"])
@pytest.mark.parametrize("method", ["reduced", "sketch", "sgd"])
def test_a_value_too_large_for_single_precision_leaves_the_model_as_it_was(form, method):
    X, y = plane(30)
    model = KSGDRegressor(method=method, precision="f32").fit(X, y)
    # The sketch holds only its directions in f32, and those have no units.
    X[-1, 1] = 1e200 if method == "sketch" else 1e25
    with pytest.raises(ValueError, match="row 30, column 2"):
        model.partial_fit(FORMS[form](X), y)
    assert model.n_samples_seen_ == 30


def test_a_bad_row_is_numbered_across_chunks():
    X, y = plane(600_000)
    model = KSGDRegressor(method="sgd").fit(X, y)
    X[555_554, 1] = np.nan
    for call in (lambda: model.fit(X, y), lambda: model.predict(X)):
        with pytest.raises(ValueError, match="row 555555, column 2"):
            call()


def test_a_sparse_index_out_of_range_does_not_wrap_round():
    matrix = with_int64_indices(plane(35)[0])
    matrix.indices[3] = 2**32
    with pytest.raises(ValueError, match="only 2 columns"):
        KSGDRegressor().fit(matrix, plane(35)[1])


def test_ten_million_sparse_columns_are_comfortable():
    X, y = plane(5000)
    wide = sp.hstack([sp.csr_array((5000, 10_000_000 - 2)), sp.csr_array(X)], format="csr")
    model = KSGDRegressor().fit(wide, y)
    assert model.method_ == "reduced"
    assert model.score(wide, y) > 0.99
    narrow = KSGDRegressor(method="reduced").fit(sp.csr_array(X), y)
    assert_allclose(model.predict(wide), narrow.predict(X), atol=1e-9)


def test_weights_count_and_zero_weights_do_not():
    assert KSGDRegressor().fit([[0], [0]], [0, 10], [1, 3]).intercept_ == pytest.approx(7.5)
    model = KSGDRegressor().partial_fit([[9]], [1e6], [0]).partial_fit(*line())
    assert_allclose(fit_of(model.partial_fit([[9]], [1e6], 0)), [1, 2])
    assert model.n_samples_seen_ == 5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [1, 400])
def test_columns_are_predicted_where_they_lie(dtype, columns):
    random = np.random.default_rng(0)
    X, y = random.normal(5, size=(3001, columns)).astype(dtype), random.normal(size=(3001, 2))
    model = KSGDRegressor().fit(X, y)
    expected = X @ model.coef_.T + model.intercept_
    by_columns = np.asfortranarray(X)
    assert_allclose(model.predict(by_columns), expected, atol=1e-12)
    assert_allclose(model.predict(by_columns[7:9]), expected[7:9], atol=1e-12)
    assert_allclose(model.predict(np.asfortranarray(X[:, ::-1])[:, ::-1]), expected, atol=1e-12)
    by_columns[2900, -1] = np.nan
    with pytest.raises(ValueError, match=f"row 2901, column {columns}"):
        model.predict(by_columns)

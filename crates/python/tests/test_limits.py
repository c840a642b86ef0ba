"""Input past a limit, a full disk and a kill: a quick refusal, and nothing left behind."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import ksgd


def test_a_text_column_past_a_million_levels_is_refused():
    ids = pa.array(np.arange(1_000_001)).cast(pa.string())
    table = pa.table({"id": ids, "y": np.ones(len(ids))})
    with pytest.raises(ValueError, match=r"row 1000001.*more than 1000000 levels, the limit"):
        ksgd.fit(table, "y ~ C(id)", method="reduced")


def test_a_thousand_classes_are_the_most():
    frame = pd.DataFrame({"x": np.arange(4004.0), "y": [f"k{i % 1001}" for i in range(4004)]})
    with pytest.raises(ValueError, match="1000 (classes|different labels)"):
        ksgd.fit(frame, "y ~ x")
    with pytest.raises(ValueError, match="1000 (classes|different labels)"):
        ksgd.KSGDClassifier().fit(frame[["x"]], frame["y"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"absorb": [f"f{i}" for i in range(65)]}, "at most 64"),
        ({"cluster": ["a", "b", "c"]}, "one or two columns"),
        ({"se": "hac:100001"}, "at most 100000 lags"),
        ({"formula": "y ~ " + "(" * 51 + "x" + ")" * 51}, "the limit"),
    ],
)
def test_an_option_past_its_limit_is_refused_before_any_row(options, words):
    with pytest.raises(ValueError, match=words):
        ksgd.KSGDRegressor(**options).save(os.devnull)


def test_groups_of_too_many_columns_are_refused():
    frame = pd.DataFrame(np.eye(259)).add_prefix("x")
    with pytest.raises(ValueError, match="at most 256 columns"):
        ksgd.by_group(frame, "x0 ~ .", group="x1")


# Each fits a stream for robust errors, so that its rows must be kept, and saves over `model`.
PYTHON = """
import sys, ksgd, pyarrow
ksgd.fit(pyarrow.ipc.open_stream(sys.stdin.buffer), se="hc1").save("model")
"""
CALLS = {
    "python": lambda: [sys.executable, "-c", PYTHON],
    "program": lambda: [os.environ["KSGD_PROGRAM"], "fit", "-", "--se=hc1", "-o", "model"],
}

on_linux = pytest.mark.skipif(
    sys.platform != "linux" or "KSGD_PROGRAM" not in os.environ,
    reason="needs Linux and the program",
)


def stream_of(interface, batches):
    """So many times 8 MiB of numbers, of which 64 MiB are kept in memory."""
    values = np.random.default_rng(0).integers(1, 10, (2**15, 32))
    if interface == "program":
        text = np.full((len(values), 64), ord(","), np.uint8)
        text[:, ::2], text[:, -1] = ord("0") + values, ord("\n")
        return text.tobytes() * batches
    batch = pa.record_batch({f"x{j}": x.astype(np.int8) for j, x in enumerate(values.T)})
    return batch.schema.serialize().to_pybytes() + batch.serialize().to_pybytes() * batches


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def folder(tmp_path):
    """The user's folder, which is also the temporary one."""
    ksgd.KSGDRegressor().fit([[1], [2]], [3, 5]).save(tmp_path / "model")
    return tmp_path


def start(command, folder, most_bytes=None):
    # A limit on the size of files fails a write as a full disk does, once its signal is ignored.
    limit = "" if most_bytes is None else f"trap '' XFSZ; ulimit -f {most_bytes // 512}; "
    return subprocess.Popen(
        ["sh", "-c", limit + 'exec "$@"', "sh", *command],
        cwd=folder,
        env={**os.environ, "TMPDIR": str(folder)},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )


def kill_once_it_has_written(child, folder):
    """Kills it as soon as a file that it has open in the folder has some bytes."""

    def has_written():
        for link in os.scandir(f"/proc/{child.pid}/fd"):
            with contextlib.suppress(FileNotFoundError):
                path = os.readlink(link)
                is_new = path.startswith(str(folder)) and not path.endswith("/rows")
                if is_new and os.stat(link).st_size:
                    return True
        return False

    deadline = time.monotonic() + 60
    while not has_written():
        assert child.poll() is None and time.monotonic() < deadline, "it wrote no file"
        time.sleep(0.001)
    child.kill()
    child.communicate()
    assert child.returncode == -signal.SIGKILL


@on_linux
@pytest.mark.parametrize("interface", CALLS)
def test_a_kill_leaves_none_of_the_kept_rows(interface, folder):
    before, child = contents(folder), start(CALLS[interface](), folder)
    child.stdin.write(stream_of(interface, 14))
    child.stdin.flush()
    kill_once_it_has_written(child, folder)
    assert contents(folder) == before


@on_linux
@pytest.mark.parametrize("interface", CALLS)
@pytest.mark.parametrize(("batches", "words"), [(10, "cannot keep the rows"), (1, "cannot write")])
def test_a_full_disk_is_an_error_that_leaves_the_folder_as_it_was(
    interface, batches, words, folder
):
    before, child = contents(folder), start(CALLS[interface](), folder, most_bytes=4096)
    _, message = child.communicate(stream_of(interface, batches))
    assert child.returncode == 1 and words in message.decode()
    assert contents(folder) == before


@on_linux
def test_files_are_read_again_if_the_disk_cannot_keep_their_rows(folder):
    (folder / "rows").write_bytes(stream_of("program", 10))
    child = start([os.environ["KSGD_PROGRAM"], "fit", "rows", "--se=hc1"], folder, most_bytes=4096)
    assert (child.communicate()[1], child.returncode) == (b"", 0)


@on_linux
def test_a_kill_leaves_no_part_of_an_output(folder):
    (folder / "rows").write_bytes(stream_of("program", 4))
    (folder / "predictions").write_text("prediction\n1\n")
    call = [os.environ["KSGD_PROGRAM"], "fit", "rows", "--predictions=predictions", "--passes=999"]
    before, child = contents(folder), start([*call, "--method=sgd", "-o", "model"], folder)
    kill_once_it_has_written(child, folder)
    assert contents(folder) == before


@on_linux
def test_a_kill_while_a_window_is_saved_leaves_none_of_its_rows(folder):
    # With its default action back, the limit's signal kills the process in the middle of the file.
    script = """
import ksgd, numpy, resource, signal
model = ksgd.KSGDRegressor(window=999).fit(numpy.random.rand(999, 3), numpy.random.rand(999))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
model.save("model")
"""
    before, child = contents(folder), start([sys.executable, "-c", script], folder)
    child.communicate()
    assert child.returncode == -signal.SIGXFSZ
    assert contents(folder) == before

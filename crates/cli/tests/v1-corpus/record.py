"""Records the files beside it. It is meant for release 0.1.0 alone: record.py PROGRAM"""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

os.chdir(Path(__file__).parent)


def wave(i, j):
    return round(math.sin(i * (j + 1) * 0.7 + j * j + i * i * 0.013 * (j + 2)), 2)


def line(i):
    a, b = wave(i, 0), 2000 + 5 * wave(i, 1)
    city = ["Oslo", "bern", "São Paulo", "a=b", "Zug"][(i * i + i // 3) % (4 if i < 300 else 5)]
    y = 1 + 2 * a - 0.3 * (b - 2000) + len(city) + wave(i, 2) / 4
    cells = [f"r{i}", f"2020-01-{1 + i % 28:02}", a, "" if i % 41 == 7 else f"{b:.2f}", city]
    return [*cells, 1 + i % 3, f"{a * a + wave(i, 3) / 4:.3f}", f"{y:.3f}"]


def late(i):
    tag = "" if i < 300 else ["", "new", "old"][i % 3]
    return [wave(i, 0), tag, f"{wave(i, 0) + len(tag) + wave(i, 2) / 4:.3f}"]


def many(i):
    level = (i * i + i // 7) % 70
    return [wave(i, 0), f"s{level}", f"{wave(i, 0) + level % 5 + wave(i, 2) / 4:.3f}"]


def svm(i):
    ids = sorted({3, 10 + i % 7, 5_000_000_000 + i * i % 11})
    y = sum(wave(i, j % 9) * (j % 4 - 1.5) for j in ids) + wave(i, 12) / 4
    return [f"{y:.3f}", *(f"{j}:{wave(i, j % 9)}" for j in ids)]


def plain(i):
    return [wave(i, 0), wave(i, 1), f"{wave(i, 0) - wave(i, 1) + wave(i, 2) / 4:.3f}"]


TABLES = {
    "shop.csv": ("id,day,a,b,city,w,z,y\n", line, 300),
    "late.csv": ("a,tag,y\n", late, 300),
    "many.csv": ("a,shop,y\n", many, 1100),
    "ids.svm": ("", svm, 300),
    "plain.csv": ("", plain, 300),
}
for name, (header, row, rows) in TABLES.items():
    parts = {"first": range(rows), "later": range(rows, rows + 200), "probe": range(5000, 5012)}
    for part, span in parts.items():
        gap = " " if name.endswith("svm") else ","
        text = "".join(gap.join(map(str, row(i))) + "\n" for i in span)
        Path(f"{part}-{name}").write_text(header + text)


def run(call, check=True):
    done = subprocess.run([sys.argv[1], *call.split()], capture_output=True, text=True)
    assert done.returncode == 0 or not check, (call, done.stderr)
    return done.stdout


def predictions(model, table):
    lines = run(f"predict {model} probe-{table}").splitlines()[1:]
    return [[float(x) if x and x != "NaN" else None for x in row.split(",")] for row in lines]


def record(name, table, options, resume, merges):
    model = f"{name}.ksgd"
    summary = json.loads(run(f"summary {model} --json"))
    run(f"fit {resume} --resume {model} -o next")
    notes = {
        "options": options,
        "table": table,
        "resume": resume,
        "merges": merges,
        "summary": summary,
        "predictions": predictions(model, table),
        "later_rows": json.loads(run("summary next --json"))["rows"],
        "later_predictions": predictions("next", table),
    }
    os.remove("next")
    Path(f"{name}.json").write_text(json.dumps(notes, ensure_ascii=False) + "\n")
    print(name, summary["method"], summary["rows"], notes["later_rows"], summary["left_out"])


for name, table, options in [
    ("text", "shop.csv", ""),
    ("weights", "shop.csv", "--weight w --ignore z,id"),
    ("targets", "shop.csv", "--target y --target z --text w"),
    ("missing-zero", "shop.csv", "--missing zero --alpha 2"),
    ("haar", "shop.csv", "--haar 2 --ignore w,z"),
    ("haar-range", "plain.csv", "--haar 1 --haar-range=-1:1"),
    ("window", "shop.csv", "--window 250"),
    ("reduced", "shop.csv", "--method reduced --ignore z"),
    ("empty-column", "late.csv", ""),
    ("many-levels", "many.csv", ""),
    ("svmlight", "ids.svm", ""),
    ("no-header", "plain.csv", ""),
]:
    run(f"fit first-{table} {options} -o {name}.ksgd")
    record(name, table, options, f"later-{table}", name not in ("haar", "window", "empty-column"))

run("fit first-late.csv later-late.csv -o began-empty.ksgd")
record("began-empty", "late.csv", "", "later-late.csv", False)

# A fault in the second file leaves the checkpoint at row 200 of the first.
Path("bad.csv").write_text("id,day,a,b,city,w,z,y\nr,2020-01-01,oops,1,Oslo,1,1,1\n")
run("fit first-shop.csv bad.csv --checkpoint-every 200 -o unfinished.ksgd", check=False)
os.remove("bad.csv")
assert b'"rows":200' in Path("unfinished.ksgd").read_bytes()
record("unfinished", "shop.csv", "", "first-shop.csv later-shop.csv", False)

call = "fit first-shop.csv --ignore z --method reduced --passes 3 --checkpoint-every 1 -o running"
child = subprocess.Popen([sys.argv[1], *call.split()], stdout=subprocess.DEVNULL)
saved = b""
while b'"pass":1' not in saved:
    assert child.poll() is None
    saved = Path("running").read_bytes() if os.path.exists("running") else b""
child.wait()
os.remove("running")
Path("unfinished-pass.ksgd").write_bytes(saved)
record(
    "unfinished-pass", "shop.csv", "--ignore z --method reduced --passes 3", "first-shop.csv", False
)

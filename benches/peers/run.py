"""ksgd beside other tools. `cargo xtask bench --peers` runs this, and reads a JSON line a case."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

# polars reads this once, when it is imported.
os.environ["POLARS_MAX_THREADS"] = "1"

# How long each case is timed for, at least.
TARGET_SECONDS = 1.0
SWEEP_SECONDS = 0.25


def main() -> None:
    import accuracy
    import files
    import frames
    import glms
    import groups
    import lasso
    import panels
    import sparse_rows
    import sweep
    import targets
    from problems import Bench

    parser = argparse.ArgumentParser()
    parser.add_argument("--program", type=Path, required=True)
    parser.add_argument("--shared", type=Path)
    parser.add_argument("--sweep", action="store_true")
    parser.add_argument("filters", nargs="*")
    arguments = parser.parse_args()

    def wanted(name: str) -> bool:
        return not arguments.filters or any(part in name for part in arguments.filters)

    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments.program, arguments.shared, Path(folder))
        swept = sweep.cases() | frames.cases() | files.cases(bench) if arguments.sweep else {}
        for cases, seconds in (
            (
                targets.cases(bench)
                | files.targets(bench)
                | groups.cases()
                | panels.cases()
                | glms.cases(bench)
                | sparse_rows.cases(bench)
                | lasso.cases(),
                TARGET_SECONDS,
            ),
            (swept, SWEEP_SECONDS),
        ):
            for name in filter(wanted, cases):
                print(json.dumps(cases[name]().measure(name, seconds)), flush=True)
        if wanted("accuracy") and bench.shared:
            print(accuracy.table(bench), file=sys.stderr)


if __name__ == "__main__":
    main()

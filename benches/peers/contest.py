"""Times our side and its rivals in turns, as the Rust benchmarks do."""

import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from threadpoolctl import threadpool_limits

FEWEST_ROUNDS = 3

Run = Callable[[], Any]


@dataclass
class Rival:
    name: str
    # Where there are several ways to do the job, the fastest counts.
    ways: list[Run]
    # A line of the table of targets, and the ratio that meets it.
    target: tuple[int, float] | None = None


@dataclass
class Contest:
    rows: int
    row_bytes: float
    ours: Run
    rivals: list[Rival]
    # Given what our side and a rival returned, raises unless they did the same job.
    check: Callable[[Any, Any], None] = field(default=lambda ours, theirs: None)
    cores: int = 1

    def measure(self, name: str, least_seconds: float) -> dict[str, Any]:
        ours: list[float] = []
        theirs: list[list[list[float]]] = [[[] for _ in rival.ways] for rival in self.rivals]
        with limited_to(self.cores):
            result = self.ours()
            for rival in self.rivals:
                for way in rival.ways:
                    self.check(result, way())
            start = time.perf_counter()
            while len(ours) < FEWEST_ROUNDS or time.perf_counter() - start < least_seconds:
                ours.append(seconds(self.ours, self.cores))
                for rival, times in zip(self.rivals, theirs, strict=True):
                    for way, way_times in zip(rival.ways, times, strict=True):
                        way_times.append(seconds(way, self.cores))

        def ratio(times: list[float]) -> float:
            return statistics.median(a / b for a, b in zip(times, ours, strict=True))

        ns_per_row = statistics.median(ours) * 1e9 / self.rows
        return {
            "case": name,
            "ns_per_row": ns_per_row,
            "fastest_ns_per_row": min(ours) * 1e9 / self.rows,
            "gb_per_s": self.row_bytes / ns_per_row,
            "ratios": [
                {
                    "against": rival.name,
                    "ratio": min(map(ratio, times)),
                    "target_number": rival.target and rival.target[0],
                    "at_least": rival.target and rival.target[1],
                }
                for rival, times in zip(self.rivals, theirs, strict=True)
            ],
        }


Cases = dict[str, Callable[[], Contest]]


def seconds(run: Run, cores: int) -> float:
    if cores > 1:
        # OpenBLAS's threads spin for a tenth of a second, and would take a core from the next side.
        time.sleep(0.12)
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


@contextmanager
def limited_to(cores: int) -> Iterator[None]:
    """Keeps this thread, and the threads and programs that it starts, on so many cores."""
    with threadpool_limits(cores):
        if not hasattr(os, "sched_setaffinity"):
            yield
            return
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, sorted(allowed)[-cores:])
        try:
            yield
        finally:
            os.sched_setaffinity(0, allowed)

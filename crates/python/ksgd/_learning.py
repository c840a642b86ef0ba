"""Giving rows to the native model: in passes, with progress, and all or none."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from sklearn.exceptions import ConvergenceWarning

from . import _core
from ._examples import Examples, Record, Report, TableExamples, warn
from ._tables import Floats

Progress: TypeAlias = bool | Callable[[int, Any], object]


def fit(parameters: Mapping[str, Any], examples: Examples, progress: Progress) -> _core.Model:
    """A new model that has had as many passes as it asked for."""
    model = examples.new_model(parameters, is_whole=True)
    if examples.can_reread:
        model.begin_fit()
    # A stream cannot be read again, and files need not be parsed again.
    if not examples.can_reread or type(examples) is TableExamples:
        model.cache_rows()
    with _reporter(progress, examples) as report:
        passes = 0

        def report_pass(done: int) -> None:
            if report:
                size = examples.size or 0
                report(passes * size + done, size * max(model.passes(), passes + 1) or None)

        examples.learn(model, report_pass, "nothing")
        if isinstance(examples, TableExamples):
            warn(examples.remarks)
        while model.end_pass():
            passes += 1
            if model.replay():
                report_pass(examples.size or 0)
            elif examples.can_reread:
                examples.learn(model, report_pass, "nothing")
            else:
                raise ValueError(
                    "this fit needs the rows again, and a stream can be read only once"
                )
    finish(model, passes + 1)
    return model


def finish(model: _core.Model, passes: int) -> None:
    """Refuses a fit that has had no rows, and warns of what a fit has lost or left unsettled."""
    notes = model.design_notes()
    if not model.rows():
        cause = "; ".join(notes) or "sample_weight must have at least one weight that is not zero"
        raise ValueError(f"there are no rows to learn from: {cause}")
    warn(notes)
    if passes > 1:
        warn(model.convergence_notes(), ConvergenceWarning)


def learn(
    model: _core.Model, examples: Examples, progress: Progress, record: Record
) -> list[Floats]:
    """One pass over rows that will not come again."""
    if not progress:
        return examples.learn(model, None, record)
    with _reporter(progress, examples) as report:
        once: Report | None = report and (lambda done: report(done, examples.size))
        return examples.learn(model, once, record)


def learn_all_or_none(
    model: _core.Model, examples: Examples, progress: Progress, record: Record
) -> list[Floats]:
    """`learn`, which leaves the model as it was if any row is invalid."""
    copy = None if examples.check(model) else model.copy()
    records = learn(copy or model, examples, progress, record)
    if copy and not model.commit(copy):
        # Another thread has changed the model meanwhile, but the rows have proved valid.
        require_rereading(examples)
        records = learn(model, examples, False, record)
    if isinstance(examples, TableExamples):
        warn(examples.remarks + examples.losses)
    return records


def require_rereading(examples: Examples) -> None:
    if not examples.can_reread:
        raise RuntimeError(
            "another thread changed the model while this stream was read, so none of it is learned"
        )


def check_one_pass(model: _core.Model) -> _core.Model:
    """`model`, if it can learn from rows that come only once."""
    if model.passes() > 1:
        raise ValueError(
            f"these options need {model.passes()} passes over the rows, which only fit can make"
        )
    return model


@contextlib.contextmanager
def _reporter(
    progress: Progress, examples: Examples
) -> Iterator[Callable[[int, int | None], object] | None]:
    if progress is not True:
        yield progress or None
        return
    # Importing it takes long in a notebook.
    from tqdm.auto import tqdm

    with tqdm(unit=examples.unit, unit_scale=True) as bar:

        def show(done: int, total: int | None) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show

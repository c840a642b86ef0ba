import doctest
import re
from pathlib import Path

import pytest

import ksgd._estimator


@pytest.mark.parametrize("module", [ksgd._estimator, ksgd._classifier, ksgd._fit])
def test_the_docstrings_examples_hold(module):
    failed, tried = doctest.testmod(module)
    assert tried and not failed


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_manuals_examples_run(page, tmp_path, monkeypatch):
    text = (Path(__file__).parents[3] / page).read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert examples
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples), {})

import doctest
import re
from pathlib import Path

import ksgd._estimator


def test_the_docstrings_examples_hold():
    failed, tried = doctest.testmod(ksgd._estimator)
    assert tried and not failed


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    text = (Path(__file__).parents[3] / "docs/python.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert examples
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples), {})

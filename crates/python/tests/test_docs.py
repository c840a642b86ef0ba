import doctest
import os
import re
import subprocess
from pathlib import Path

import pytest
from problems import program_path

import ksgd._estimator

ROOT = Path(__file__).parents[3]
GUIDES = [path for path in sorted(ROOT.glob("docs/guides/*.md")) if path.stem != "filter"]


def blocks(page):
    found = re.findall(r"```(\w+)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize("module", [ksgd._estimator, ksgd._classifier, ksgd._fit])
def test_the_docstrings_examples_hold(module):
    failed, tried = doctest.testmod(module)
    assert tried and not failed


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_manuals_examples_run(page, tmp_path, monkeypatch):
    examples = [code for language, code in blocks(ROOT / page) if language == "python"]
    assert examples
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples), {})


@pytest.mark.filterwarnings("ignore::ksgd.DataWarning")
@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide_runs_and_prints_what_it_shows(page, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("PATH", str(program_path().parent), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in blocks(page):
        if language == "python":
            exec(code, names)
        elif language == "sh":
            subprocess.run(["sh", "-ec", code], check=True)
        else:
            printed = capfd.readouterr().out
            assert [line for line in code.splitlines() if line not in printed] == [], printed

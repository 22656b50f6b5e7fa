"""What holds for the package as a whole: its imports, and the examples in its docs."""

import doctest
import importlib
import pkgutil
import re
import shlex

import pytest

import devspec
from tests.support import ROOT, run_command, run_python

MODULES = [found.name for found in pkgutil.walk_packages(devspec.__path__, "devspec.")]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def modules_loaded_by(code):
    """Without `site`, whose path hooks load much of the standard library first."""
    script = f"import os, sys; before = set(sys.modules); {code}; print(*set(sys.modules) - before)"
    done = run_python(
        "-S", "-c", f"import sys; sys.path.insert(0, {devspec.__path__[0] + '/..'!r}); {script}"
    )
    assert done.returncode == 0, done.stderr
    return {name.partition(".")[0] for name in done.stdout.decode().split()}


def test_import_loads_nothing_slow():
    loaded = modules_loaded_by("import devspec; devspec.canonical_name('/gpu:0')")
    assert "devspec" in loaded
    assert not loaded & {"dataclasses", "typing", "re", "enum", "collections", "functools"}


def test_batch_imports_no_data_library():
    code = "import sys; from devspec import batch; batch.fields(['gpu']); print(*sys.modules)"
    loaded = set(run_python("-c", code).stdout.decode().split())
    assert "devspec.batch" in loaded
    assert not loaded & {"numpy", "pandas", "polars", "pyarrow"}


@pytest.mark.parametrize("name", ["devspec", *MODULES])
def test_docstring_examples(name):
    module = importlib.import_module(name)
    failed, attempted = doctest.testmod(module, extraglobs={"devspec": devspec})
    assert failed == 0
    assert attempted or name not in ("devspec", "devspec._parse", "devspec.batch"), (
        "the examples were not found"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual_examples(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = page.read_text(encoding="utf-8").replace("\n```", "\n\n```")
    for library in re.findall(r"^>>> import (?!devspec)(\w+)", text, re.M):
        pytest.importorskip(library)
    test = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test).failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual_commands_print_what_the_manual_shows(page):
    for line, shown in re.findall(r"^\$ devspec (.*)\n((?:(?!\$ |```).*\n)*)", page.read_text("utf-8"), re.M):
        assert run_command(*shlex.split(line), cwd=ROOT)[1] == shown

"""What a user's editor and type checker see. `make lint` installs the checkers, and runs this file."""

import ast
import doctest
import importlib.util
import os
import re
import subprocess
import sys

import pytest

from tests.record_stub_help import STUBS, definitions
from tests.support import PACKAGE, ROOT

IMPORTS = """\
from typing import Any, assert_type
import devspec.tf
from devspec import DeviceSpec, batch, graph, runtime
"""
MISTAKES = """\
DeviceSpec().replace(tsk=1)
DeviceSpec().replace(task=[1])
DeviceSpec().task = 1
devspec.tf.DeviceSpec.from_string("/gpu:0").replace(tsk=1)
devspec.tf.DeviceSpec().to_string().job
devspec.tf.DeviceSpec().task = 1
devspec.canonical_name(0)
runtime.merge_names("", "", on_conflict="ignore")
batch.canonical_names(["/gpu:0"], errors="ignore")
batch.canonicalize(["/gpu:0"], errors="ignore")
batch.merge("/job:ps", ["/gpu:0"], errors="ignore")
batch.fields(["/gpu:0"], errors="ignore")
batch.canonical_names(0)
batch.canonical_names(["/gpu:0"]).upper()
batch.canonical_names(["/gpu:0"], errors="null")[0].upper()
graph.rewrite("model", None, graph.canonical, errors="ignore")
graph.rewrite_bytes(b"", graph.canonical, errors="null")
graph.check("model", loader="serving")
graph.place("model", loader="serving")
graph.fix("model", None, loader="serving")
graph.check("model", format="saved_model")
graph.pin("model", None, "/gpu:0", format="pb")
graph.count_devices("model", format="pb")
graph.locations("model", format="pb")
"""
VALID = """\
assert_type(DeviceSpec().replace(job=None, task="1"), DeviceSpec)
assert_type(devspec.tf.DeviceSpec().make_merged_spec(DeviceSpec()).replace(task=1).task, int | None)
devspec.tf.DeviceSpecV1().task = 1
assert_type(batch.canonical_names(["/gpu:0", None, DeviceSpec()]), list[str])
assert_type(batch.canonicalize(iter(["/gpu:0"]), "/job:ps", errors="coerce"), list[str | None])
assert_type(batch.merge(DeviceSpec(), ("/gpu:0",)), list[str])
assert_type(batch.fields({"/gpu:0"}), dict[str, list[Any]])
graph.check("model", loader="python", format="savedmodel-text", ignore=graph.check("model").note_kinds)
"""
COLUMNS = """\
import numpy, numpy.typing, polars
def use(array: numpy.typing.NDArray[numpy.str_], series: polars.Series) -> None:
    assert_type(batch.canonical_names(array), numpy.typing.NDArray[numpy.str_])
    assert_type(batch.merge(["/job:ps"], array), numpy.typing.NDArray[numpy.str_])
    assert_type(batch.fields(array)["task"], numpy.typing.NDArray[Any])
    assert_type(batch.canonicalize(series, errors="null"), polars.Series)
    assert_type(batch.merge(array, series), polars.Series)
    assert_type(batch.fields(series), dict[str, polars.Series])
"""
# An example knows its model, so it need not ask whether a result such as `Placement.devices` is None.
MANUAL_HEADER = """\
# mypy: no-strict-optional
# pyright: reportOptionalSubscript=false, reportOptionalMemberAccess=false, reportOptionalIterable=false
from typing import Any
"""
OTHER_LIBRARY = r"^import (dask|distributed|duckdb|fsspec|numpy|pandas|polars|pyarrow)\b[.\w]*$"
"""The manual's calls of these go unchecked, since their own types refuse some valid ones."""
OPTIONS = {
    "mypy": [
        "--ignore-missing-imports",
        "--allow-redefinition",
        "--disable-error-code=no-redef",
        "--check-untyped-defs",
        ".",
    ],
    "pyright": ["--pythonpath", sys.executable, "."],
}


@pytest.mark.parametrize("stub", STUBS, ids=lambda stub: stub.name)
def test_stub_has_the_help_of_its_extension(stub):
    found = list(definitions(stub))
    assert found
    stale = [node.name for node, text in found if not text or ast.get_docstring(node) != text]
    assert stale == [], "run `python -m tests.record_stub_help`"


def is_installed(*libraries):
    return all(map(importlib.util.find_spec, libraries))


def programs_of_the_manual():
    """Yields the examples of each page as one program, without those that are meant to raise."""
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        examples = doctest.DocTestParser().get_examples(page.read_text("utf-8").replace("\n```", "\n\n```"))
        program = "".join(example.source for example in examples if example.exc_msg is None)
        program = re.sub(OTHER_LIBRARY, r'\1: Any = __import__("\1")', program, flags=re.M)
        yield f"manual_{page.stem.replace('-', '_')}", MANUAL_HEADER + program


@pytest.fixture(scope="module", params=OPTIONS)
def errors(request, tmp_path_factory):
    """Runs a checker once, outside the checkout. Returns the program, line and message of each error."""
    if not is_installed(request.param):
        pytest.skip(f"{request.param} is not installed")
    programs = {"mistakes": IMPORTS + MISTAKES, "valid": IMPORTS + VALID, **dict(programs_of_the_manual())}
    if is_installed("numpy", "polars"):
        programs["columns"] = IMPORTS + COLUMNS
    folder = tmp_path_factory.mktemp(request.param)
    for name, program in programs.items():
        (folder / f"{name}.py").write_text(program, "utf-8")
    # Without the second variable, pyright's wrapper asks the network whether it has a newer version.
    environment = {**os.environ, "PYTHONPATH": str(PACKAGE.parent), "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}
    environment.pop("LD_PRELOAD", None)  # a sanitizer is not meant for the checker
    command = [sys.executable, "-m", request.param, *OPTIONS[request.param]]
    run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8")
    assert run.returncode == 1, run.stdout + run.stderr
    found = re.findall(r"(\w+)\.py:(\d+):(?:\d+ -)? error: (.*)", run.stdout)
    return [(name, programs[name].splitlines()[int(line) - 1], message) for name, line, message in found]


def test_each_planted_mistake_is_caught(errors):
    assert {line for name, line, _ in errors if name == "mistakes"} == set(MISTAKES.splitlines())


def test_valid_programs_and_the_manual_have_no_errors(errors):
    assert "\n".join(" | ".join(error) for error in errors if error[0] != "mistakes") == ""

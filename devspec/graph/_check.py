"""Predicts from names alone where TensorFlow will fail to place a model."""

import functools
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from devspec._errors import DeviceSpecError, shorten
from devspec._parse import FIELD_NAMES
from devspec._runtime_grammar import ParsedName, parse_full_name, parse_full_or_local_name, parse_or_none
from devspec.graph import _commands
from devspec.graph._colocation import disagreements
from devspec.graph._groups import mixed_groups
from devspec.graph._inspect import Location, Survey
from devspec.graph._machine import LOCAL_CPU, Machine, address
from devspec.graph._model import Model, Source
from devspec.graph._rules import fault_of, fixed_fields, meaning_or_none, remap

_EXAMPLES = 3
_FIELDS = list(zip(ParsedName._fields, FIELD_NAMES, strict=True))


class Problem(NamedTuple):
    """A reason why a model will not run. `fix` is a shell command that mends it in place.

    `kind` is "malformed", "no_device", "remote" or "colocation". `count` is the number of places that have
    `device`, or for a colocation the number of groups; its `examples` are two nodes that disagree.

    >>> check(b'node { name: "w" device: "/job:ps" }')[0].fix
    'devspec remap MODEL --map /job:ps=/job:localhost --in-place'
    """

    kind: str
    device: str
    count: int  # type: ignore[assignment]
    examples: list[Location]
    message: str
    fix: str


def check(
    source: Source, devices: Iterable[str] = (LOCAL_CPU,), soft: bool = False, *, format: str | None = None
) -> list[Problem]:
    """The problems that a model has on `devices`, in the order in which to run their fixes.

    Fields that a device leaves out are those of the local CPU. `soft` forgives what soft placement does.
    Kernels are not checked, nor is the colocation that resource edges imply.

    >>> model = b'node { name: "sum" device: "/gpu:1" }'
    >>> [problem.kind for problem in check(model, ["/cpu:0", "/gpu:0"])], check(model, ["/cpu:0"], soft=True)
    (['no_device'], [])
    """
    machine = Machine(devices)
    checker = _Checker(Survey(Model(source, format)), machine, soft, format)
    return checker.name_problems() + checker.colocation_problems()


class _Checker:
    def __init__(self, survey: Survey, machine: Machine, soft: bool, format: str | None) -> None:
        self._survey, self._machine, self._soft = survey, machine, soft
        # An event file cannot be rewritten, so its fixes are for the model that it shows.
        self._path = None if survey.model.kind == "events" else survey.model.source
        self._options = ["--format", format] if format and self._path else []
        if any(fault_of(name) for name, _ in survey.uses):
            self._options += ["--errors", "keep"]
        self._options.append("--in-place")
        self._verdicts = {key: verdict for key in survey.uses if (verdict := self._judge(*key))}
        self._replacements = {name: self._replacement(name) for name, _ in self._verdicts}

    def name_problems(self) -> list[Problem]:
        examples = self._survey.examples(_EXAMPLES) if self._verdicts else {}
        problems = [
            Problem(kind, key[0], self._survey.uses[key], examples[key], message, self._remap(key[0]))
            for key, (kind, message) in self._verdicts.items()
        ]

        # A pattern also matches every name that says more than it does, so those must be mended first.
        def order(problem: Problem) -> tuple[object, ...]:
            spec = meaning_or_none(problem.device)
            return (
                -len(fixed_fields(spec)) if spec else 0,
                not self._is_strict(problem.device),
                problem.device,
            )

        return sorted(problems, key=order)

    def _is_strict(self, name: str) -> bool:
        """Soft placement moves nodes. It does not change where a remote call goes."""
        return not self._soft or (name, False) in self._survey.uses

    def _judge(self, name: str, is_placement: bool) -> tuple[str, str] | None:
        try:
            wanted = parse_full_name(name) if is_placement else parse_full_or_local_name(name)
        except DeviceSpecError as error:
            return "malformed", str(error)
        if self._machine.has(address(wanted) if self._soft and is_placement else wanted):
            return None
        available = f"The target has {self._machine.describe()}."
        if not is_placement:
            return (
                "remote",
                f"A remote call or an attribute names {shorten(name)}, which is not there. {available}",
            )
        hint = " Soft placement would move it." if self._machine.has(address(wanted)) else ""
        return "no_device", f"No device matches {shorten(name)}. {available}{hint}"

    def _remap(self, name: str) -> str:
        return _commands.remap_command(self._path, name, self._replacements[name], *self._options)

    def _replacement(self, name: str) -> str:
        """What moves `name` to the nearest device, and no name that has a device away from it."""
        fault = fault_of(name)
        spec = meaning_or_none(name) or meaning_or_none((fault and fault.suggestion) or "")
        fields = fixed_fields(spec) if spec else {}
        wanted = ParsedName(*map(fields.get, FIELD_NAMES))
        if parse_or_none(name) is not None and not self._is_strict(name):
            wanted = address(wanted)
        new = self._machine.nearest(wanted)
        if new.id is None and new.type == wanted.type and not fault:
            new = address(new)  # a type in a replacement would also reset the index of other names
        elif new.id is not None and new.type is None:
            new = new._replace(type="*")
        if not new.to_string() and (name, False) in self._survey.uses:
            new = self._machine.shared()  # the place cannot be blank
        # An empty replacement would clear all that the pattern matches, where a slash only respells it.
        return new.to_string() or ("" if fault else "/")

    def colocation_problems(self) -> list[Problem]:
        """Those that the model has now, and those that the fixes for its names would bring out."""
        mended = {name: remap({name: new})(name) for name, new in self._replacements.items()}

        @functools.cache
        def judge(names: tuple[str, ...]) -> dict[tuple[int, int], str]:
            pairs: dict[tuple[int, int], set[str]] = defaultdict(set)
            for version in dict.fromkeys([names, tuple(mended.get(name, name) for name in names)]):
                for first, second, fields in disagreements(version, self._machine, self._soft):
                    pairs[first, second].update(fields)
            return {
                pair: ",".join(ours for theirs, ours in _FIELDS if theirs in fields)
                for pair, fields in pairs.items()
            }

        found = defaultdict(list)
        for group in mixed_groups(self._survey.model.walk):
            names = tuple(member[-1] for member in group)
            for (first, second), fields in judge(names).items():
                found[frozenset((names[first], names[second])), fields].append((group[first], group[second]))
        return [
            self._colocation_problem(pairs[0], len(pairs), fields) for (_, fields), pairs in found.items()
        ]

    def _colocation_problem(self, nodes: Iterable[tuple[str, ...]], count: int, fields: str) -> Problem:
        pair = [Location("node", *node) for node in nodes]
        asks = " and ".join(f"{place} asks for {shorten(place.device)}" for place in pair)
        message = f"No one device suits these colocated nodes: {asks}."
        fix = _commands.command("clear", self._path, "--fields", fields, *self._options)
        return Problem("colocation", pair[1].device, count, pair, message, fix)

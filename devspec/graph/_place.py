"""Says on which device TensorFlow's placer will put each node."""

import dataclasses
from collections import Counter
from collections.abc import Iterable

from devspec._names import LOCAL_CPU, virtual_device
from devspec.graph._edit.repair import repair
from devspec.graph._inspect import warn_of_unread_parts
from devspec.graph._model.calls import TOP_LEVEL
from devspec.graph._placer.demands import Clash
from devspec.graph._placer.dry_run import DryRun, first_run
from devspec.graph._placer.structure import structures
from devspec.graph._placer.target import Setting, Target
from devspec.graph._problems import Problem
from devspec.graph._storage.model import Tags, open_model
from devspec.graph._storage.origin import Source
from devspec.graph._verdict import Verdict


@dataclasses.dataclass
class Placement:
    """Where the nodes of the top-level graph go.

    `devices` has the device of each node, and `ops` lists their ops in the same order. If TensorFlow refuses
    the graph, `devices` is None and `problems` says why. `crossings` counts the data edges from each device
    to each other one. `notes` has warnings, and says what was not checked.

    >>> placement = devspec.graph.place(b'node { name: "a" op: "NoOp" device: "/gpu:0" }')
    >>> placement.devices, [problem.kind for problem in placement.problems]
    (None, ['no_device'])
    """

    __module__ = "devspec.graph"

    devices: dict[str, str] | None
    problems: list[Problem]
    crossings: Counter[tuple[str, str]]
    notes: list[str]
    ops: list[str]


def place(
    source: Source,
    devices: Iterable[str] = (LOCAL_CPU,),
    soft: bool = False,
    *,
    format: str | None = None,
    tags: Tags = None,
) -> Placement:
    """A dry run of TensorFlow's placer on the top-level graph. The task of the first device is the client.

    A file with several meta graphs needs `tags`. Of an event file, the last graph that was logged is placed.

    >>> place(b'node { name: "a" op: "NoOp" }', ["/cpu:0", "/gpu:0"]).devices
    {'a': '/job:localhost/replica:0/task:0/device:GPU:0'}
    """
    return place_model(source, Setting(Target(devices), soft), format, tags)


def place_model(source: Source, setting: Setting, format: str | None, tags: Tags) -> Placement:
    outcomes: list[tuple[list[str], Placement | None]] = []
    with open_model(source, format, tags) as model:
        verdict = Verdict(model, setting, format)
        for structure in structures(model, bool(setting.target.unknown_types())):
            run = first_run(structure, setting)
            if not (structure.table.is_trace and outcomes):
                outcomes = [] if model.kind == "events" else outcomes
                outcomes.append((structure.table.tags, _top_level(run)))
            verdict.add(repair(run))
        problems = verdict.problems()
    warn_of_unread_parts(model, stacklevel=4)
    if len(outcomes) > 1:
        tag_sets = " and ".join(repr(",".join(tag_set)) for tag_set, _ in outcomes)
        raise model.error(f"the file has {len(outcomes)} meta graphs. Choose one by its tags: {tag_sets}.")
    ((_, placement),) = outcomes
    if placement is None:
        return Placement(None, list(problems), Counter(), problems.notes, [])
    placement.notes += problems.notes
    if problems:
        placement.notes.append(
            "The top-level graph can be placed, but `check` finds problems in the model. "
            f"The first is: {problems[0].message}"
        )
    return placement


def _top_level(run: DryRun) -> Placement | None:
    structure, target = run.structure, run.rules.target
    if run.failures():  # perhaps only in some function
        run = DryRun(structure, target, run.rules.soft).place([TOP_LEVEL])
    if structure.missing_classes() or any(it.clash != Clash.NO_KERNEL_ON_ITS_TASK for it in run.failures()):
        return None
    virtual = sorted(filter(virtual_device, structure.table.device_names()))
    notes = [f"A node on the virtual device {name} is shown on a real one of its task." for name in virtual]
    names, ops, places = run.assignment.top_level(target.names)
    devices = dict(zip(names, places, strict=True))
    if len(devices) < len(names):
        ops = list(dict(zip(names, ops, strict=True)).values())
    return Placement(devices, [], run.assignment.crossings(target.names), notes, ops)

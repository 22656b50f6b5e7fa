"""Predicts where TensorFlow will fail to place a model."""

from collections.abc import Iterable

from devspec._names import LOCAL_CPU
from devspec.graph._edit.repair import repair
from devspec.graph._inspect import warn_of_unread_parts
from devspec.graph._placer.dry_run import first_run
from devspec.graph._placer.structure import structures
from devspec.graph._placer.target import Setting, Target
from devspec.graph._problems import Problem, Problems
from devspec.graph._storage.model import Tags, open_model
from devspec.graph._storage.origin import Source
from devspec.graph._verdict import Verdict

__all__ = ["Problem", "check", "check_model"]  # stored pickles look for `Problem` here


def check(
    source: Source,
    devices: Iterable[str] = (LOCAL_CPU,),
    soft: bool = False,
    *,
    format: str | None = None,
    tags: Tags = None,
) -> Problems:
    """The list of problems that a model has on `devices`.

    Fields that a device leaves out are those of the local CPU. `soft` forgives what soft placement does.
    The list also has `notes`, which say what was not checked.

    >>> model = b'node { name: "sum" device: "/gpu:1" }'
    >>> [problem.kind for problem in check(model, ["/cpu:0", "/gpu:0"])], check(model, ["/cpu:0"], soft=True)
    (['no_device'], [])
    """
    return check_model(source, Setting(Target(devices), soft), format, tags)


def check_model(source: Source, setting: Setting, format: str | None, tags: Tags) -> Problems:
    with open_model(source, format, tags) as model:
        verdict = Verdict(model, setting, format)
        for structure in structures(model, bool(setting.target.unknown_types())):
            verdict.add(repair(first_run(structure, setting)))
        problems = verdict.problems()
    warn_of_unread_parts(model, stacklevel=4)
    return problems

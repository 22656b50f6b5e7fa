"""Changes some fields of a device name, and keeps the rest."""

from collections.abc import Mapping
from typing import Any

from devspec._names import fields_of
from devspec._runtime import ParsedName, set_fields


def with_fields(name: str, values: Mapping[str, Any]) -> str:
    """Returns `name` with the given fields set to new values.

    A value of None removes its field. Removing the device type also removes the index.
    """
    old = fields_of(name) or ParsedName()
    new = old._replace(**values)
    if new.type is None and new.id is not None:
        new = new._replace(id=None) if old.type else new._replace(type="*")
    return name if new == old else new.to_string()


def follow(name: str, before: str, after: str) -> str:
    """Returns the device name `name`, changed in the way that turned `before` into `after`.

    For example, if `/gpu:0` became `/cpu:0`, then `/job:a/gpu:0` becomes `/job:a/device:CPU:0`. The fields of
    `after` are set, and the fields that only `before` has are removed. If `after` is empty, so is the result.
    """
    if not after or name == before:
        return after
    lost = dict.fromkeys(set_fields(fields_of(before) or ParsedName()))
    return with_fields(name, lost | set_fields(fields_of(after) or ParsedName()))

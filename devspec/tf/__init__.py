"""Subclasses of TensorFlow's specs, which its API accepts. Only this package imports TensorFlow.

>>> import tensorflow as tf
>>> with tf.device(DeviceSpec.from_string("/cpu:0")):
...     current()
'/job:localhost/replica:0/task:0/device:CPU:0'
"""

from __future__ import annotations

import copy
import functools
from typing import TYPE_CHECKING, Any, Self, SupportsIndex

from devspec import _parse
from devspec._parse import check_valid
from devspec._twins import SharedParser, canonical_name, set_tensorflow_class, twin_of, values_of

try:
    import tensorflow as tf  # noqa: F401 (the examples use it)
except ModuleNotFoundError as error:
    if error.name != "tensorflow":
        raise
    raise ModuleNotFoundError(
        "devspec.tf needs TensorFlow 2.12 or later, which is not installed. The rest of devspec needs none.",
        name=error.name,
    ) from None

from tensorflow.python.framework import device as _their_device
from tensorflow.python.framework.device_spec import DeviceSpecV1 as _TheirSpecV1
from tensorflow.python.framework.device_spec import DeviceSpecV2 as _TheirSpec

from devspec.tf.device_util import (
    canonicalize,
    canonicalize_without_job_and_task,
    current,
    get_host_for_device,
    local_devices_from_num_gpus,
    resolve,
)

if TYPE_CHECKING:
    from devspec._parse import _Device, _HasFields, _Number

__all__ = [
    "DeviceSpec",
    "DeviceSpecV1",
    "DeviceSpecV2",
    "MergeDevice",
    "canonical_name",
    "canonicalize",
    "canonicalize_without_job_and_task",
    "check_valid",
    "current",
    "get_host_for_device",
    "is_device_spec",
    "local_devices_from_num_gpus",
    "merge_device",
    "resolve",
]

for _device_type in _TheirSpec._get_valid_device_types():  # with those of the installed plug-ins
    _parse.register_device_type(_device_type)
set_tensorflow_class(_TheirSpec)


class DeviceSpec(_TheirSpec):  # type: ignore[misc]
    """A `tf.DeviceSpec` that devspec's core parses and merges.

    >>> DeviceSpec(job="ps") == tf.DeviceSpec(job="ps")
    True
    """

    _core: _parse.DeviceSpec | None = None
    """An equal `devspec.DeviceSpec`, used for merging. It is None in a subclass, which may be mutable."""

    if TYPE_CHECKING:  # TensorFlow defines these, but without types

        @property
        def job(self) -> str | None: ...
        @property
        def replica(self) -> int | None: ...
        @property
        def task(self) -> int | None: ...
        @property
        def device_type(self) -> str | None: ...
        @property
        def device_index(self) -> int | None: ...

        def to_string(self) -> str:
            """The canonical name."""

        def parse_from_string(self, spec: str | None) -> Self:
            """Parse a device name. The fields of this spec play no part."""

        def replace(
            self,
            *,
            job: object = ...,
            replica: _Number = ...,
            task: _Number = ...,
            device_type: object = ...,
            device_index: _Number = ...,
        ) -> Self:
            """A spec with some fields changed. None unsets a field."""

    def __init__(
        self,
        job: object = None,
        replica: _Number = None,
        task: _Number = None,
        device_type: object = None,
        device_index: _Number = None,
    ) -> None:
        if self._core is not None:  # a cached spec is shared, so a second `__init__` must not change it
            return
        core = _parse.DeviceSpec(job, replica, task, device_type, device_index)
        self._job, self._replica, self._task, self._device_type, self._device_index = values_of(core)
        self._as_string = core.to_string()
        self._hash = hash(self.to_string())
        if type(self) is DeviceSpec:
            self._core = core

    @SharedParser
    @classmethod
    def from_string(cls, spec: str | None) -> Self:
        """Parse a device name.

        >>> DeviceSpec.from_string("/gpu:0").device_type
        'GPU'
        """
        return cls(*cls._string_to_components(spec))

    def make_merged_spec(self, dev: _HasFields) -> Self:
        """A spec with the fields of `dev`, and those of this one where `dev` has none.

        >>> DeviceSpec(job="ps").make_merged_spec(tf.DeviceSpec(task=1)).to_string()
        '/job:ps/task:1'
        """
        inner = (type(dev) is DeviceSpec and dev._core) or dev
        merged = (self._core or _parse.to_spec(self)).make_merged_spec(inner)
        kind = type(self)
        return twin_of(merged, kind) if kind is DeviceSpec else kind(*values_of(merged))

    # The inherited methods parse and print through the next two. TensorFlow's versions cache without limit.

    @staticmethod
    def _string_to_components(spec: str | None = None) -> tuple[Any, ...]:
        return values_of(_parse.DeviceSpec.from_string(spec))

    @staticmethod
    def _components_to_string(job: Any, replica: Any, task: Any, device_type: Any, device_index: Any) -> str:
        return _parse.DeviceSpec(job, replica, task, device_type, device_index).to_string()

    def __eq__(self, other: Any) -> Any:
        """Specs are equal only within one class, but our classes count as TensorFlow's of the same name."""
        if type(other) is type(self) or type(other) is _REPLACED.get(type(self)):
            return self.to_string() == other.to_string()  # type: ignore[attr-defined]
        return False

    __hash__ = _TheirSpec.__hash__

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Pickle a spec without extra attributes as just its five fields, which is fastest."""
        if type(self) in _REPLACED and vars(self).keys() <= {"_core"}:
            return type(self), (self._job, self._replica, self._task, self._device_type, self._device_index)
        return super().__reduce_ex__(protocol)

    def __setstate__(self, state: Any) -> None:
        """Restore a pickled spec and recompute its hash, since string hashes differ between processes."""
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        self.__dict__.update(attributes or {})
        for name, value in slots.items():
            setattr(self, name, value)
        self._hash = hash(self.to_string())


DeviceSpecV2 = DeviceSpec


class DeviceSpecV1(_TheirSpecV1, DeviceSpec):  # type: ignore[misc]
    """A `tf.compat.v1.DeviceSpec`, whose fields can be set.

    >>> spec = DeviceSpecV1.from_string("/gpu:0")
    >>> spec.task = 2
    >>> spec.to_string()
    '/task:2/device:GPU:0'
    """

    if TYPE_CHECKING:
        job: str | None
        replica: int | None
        task: int | None
        device_type: str | None
        device_index: int | None


_REPLACED: dict[type, type] = {DeviceSpec: _TheirSpec, DeviceSpecV1: _TheirSpecV1}


def is_device_spec(obj: object) -> bool:
    """Whether TensorFlow takes `obj` for a spec.

    >>> is_device_spec(DeviceSpec()), is_device_spec(tf.DeviceSpec()), is_device_spec("/cpu:0")
    (True, True, False)
    """
    return isinstance(obj, _TheirSpec)


def _own_spec(device: _Device) -> DeviceSpec:
    """Returns `device` as a spec of this module, copied if it is mutable. A V1 spec gives a V1 spec."""
    if isinstance(device, DeviceSpec):
        return copy.copy(device)
    if isinstance(device, _TheirSpecV1):
        return DeviceSpecV1(*values_of(_parse.to_spec(device)))
    return twin_of(_parse.to_spec(device), DeviceSpec)


class MergeDevice(_their_device.MergeDevice):  # type: ignore[misc]
    """A device function that fills in the fields that an op's own device leaves open.

    >>> with tf.Graph().as_default(), tf.compat.v1.device(MergeDevice("/job:ps")), tf.device("/cpu:0"):
    ...     tf.no_op().device
    '/job:ps/device:CPU:0'
    """

    def __init__(self, spec: _Device) -> None:
        self._spec = spec if type(spec) is DeviceSpec else _own_spec(spec)

    def __call__(self, node_def: Any) -> DeviceSpec:
        return self._spec.make_merged_spec(DeviceSpec.from_string(node_def.device))

    def shortcut_string_merge(self, node_def: Any) -> str:
        """Returns the canonical name of the spec that calling this object on `node_def` would return.

        >>> MergeDevice("/job:ps").shortcut_string_merge(tf.compat.v1.NodeDef(device="/cpu:0"))
        '/job:ps/device:CPU:0'
        """
        if type(self) is MergeDevice and self._spec._core is not None:
            return _parse.merge(self._spec._core, node_def.device)
        return self(node_def).to_string()


_shared_merge_device = functools.lru_cache(1024)(MergeDevice)


def merge_device(spec: _Device | MergeDevice) -> Any:
    """The `MergeDevice` for a name or spec. A `MergeDevice`, ours or TensorFlow's, is returned unchanged.

    >>> merge_device("").is_null_merge
    True
    """
    if type(spec) is str:
        return _shared_merge_device(spec)
    return spec if isinstance(spec, _their_device.MergeDevice) else MergeDevice(spec)

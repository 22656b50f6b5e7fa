"""Device functions that merge."""

from devspec._parse import DeviceSpec, is_device_spec, merge, to_spec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from devspec._parse import _Device

__all__ = ["MergeDevice", "merge_device"]


class MergeDevice:
    """A device function that fills in the fields that an op's own device leaves open.

    >>> from types import SimpleNamespace
    >>> MergeDevice("/job:ps/cpu:0")(SimpleNamespace(device="/cpu:1")).to_string()
    '/job:ps/device:CPU:1'
    """

    __slots__ = ("_spec",)

    def __init__(self, spec: "_Device") -> None:
        # A spec keeps its class, as in TensorFlow, but is copied, because it may be mutable.
        self._spec: DeviceSpec = spec.replace() if is_device_spec(spec) else to_spec(spec)

    def __call__(self, node_def: "Any") -> DeviceSpec:
        return self._spec.make_merged_spec(to_spec(node_def.device))

    def shortcut_string_merge(self, node_def: "Any") -> str:
        """What calling the function gives, as a name."""
        return merge(self._spec, node_def.device)

    @property
    def is_null_merge(self) -> bool:
        """Whether the spec's name is empty. Scopes skip such a function."""
        return not self._spec.to_string()

    def __repr__(self) -> str:
        return f"{super().__repr__()} (spec: {self._spec.to_string()})"


def merge_device(spec: "_Device | MergeDevice") -> MergeDevice:
    """The `MergeDevice` for a name or spec. One that is passed in comes back as it is.

    >>> merge_device("").is_null_merge
    True
    """
    return spec if isinstance(spec, MergeDevice) else MergeDevice(spec)

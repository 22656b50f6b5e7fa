"""What a name in a file means, by either of TensorFlow's two grammars, or why it means nothing."""

from typing import Any

from devspec._errors import DeviceSpecError
from devspec._parse import FIELD_NAMES, DeviceSpec
from devspec._runtime import ParsedName, parse_full_name

LOCAL_CPU = "/job:localhost/replica:0/task:0/device:CPU:0"
TPU_CORE = "TPU_REPLICATED_CORE"
VIRTUAL_TYPES = frozenset({"COMPOSITE", TPU_CORE})
"""Types that are in no device list. TensorFlow replaces such a device with several real ones."""


def meaning(name: str) -> DeviceSpec:
    """The fields of a name by Python's grammar or else by the runtime's. Raises Python's error."""
    try:
        return DeviceSpec.from_string(name)
    except DeviceSpecError as error:
        try:
            return DeviceSpec(*parse_full_name(name))
        except DeviceSpecError:
            raise error from None


def meaning_or_none(name: str) -> DeviceSpec | None:
    try:
        return meaning(name)
    except DeviceSpecError:
        return None


def fault_of(name: str) -> DeviceSpecError | None:
    """Why a name cannot stand in a graph, if it cannot."""
    try:
        meaning(name)
        name.encode()
    except DeviceSpecError as error:
        return error
    except UnicodeEncodeError:
        return DeviceSpecError("It is not UTF-8 text.", name)
    return None


def fixed_fields(spec: DeviceSpec) -> dict[str, Any]:
    """The fields that a spec does not leave open."""
    return {field: value for field in FIELD_NAMES if (value := getattr(spec, field)) not in (None, "*")}


def virtual_device(name: str) -> tuple[str, int | None] | None:
    """The type and index of a virtual device, and None for any other name."""
    spec = meaning_or_none(name)
    return (spec.device_type, spec.device_index) if spec and spec.device_type in VIRTUAL_TYPES else None


def fields_of(name: str) -> ParsedName | None:
    """What a name asks for by either grammar. Python's has values that the runtime would refuse."""
    spec = meaning_or_none(name)
    return None if spec is None else ParsedName(*map(fixed_fields(spec).get, FIELD_NAMES))

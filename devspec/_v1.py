"""The mutable spec of TensorFlow 1."""

from devspec._parse import DeviceSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Self

    from devspec._parse import _HasFields, _Number


def _mutable_field(name: str) -> "Any":
    def read(self: "DeviceSpecV1") -> object:
        return getattr(self._value, name)

    def write(self: "DeviceSpecV1", value: object) -> None:
        self._value = self._value.replace(**{name: value})

    return property(read, write, doc=getattr(DeviceSpec, name).__doc__)


class DeviceSpecV1(DeviceSpec):
    """A spec whose fields can be set, as `tf.compat.v1.DeviceSpec`.

    >>> spec = DeviceSpecV1(job="ps")
    >>> spec.task = 2
    >>> spec.to_string()
    '/job:ps/task:2'
    """

    __module__ = "devspec"
    # Every change swaps in a whole immutable spec, so none is ever half done. Stored pickles name this slot.
    __slots__ = ("_value",)

    job: str | None = _mutable_field("job")
    replica: int | None = _mutable_field("replica")
    task: int | None = _mutable_field("task")
    device_type: str | None = _mutable_field("device_type")
    device_index: int | None = _mutable_field("device_index")

    def __init__(
        self,
        job: object = None,
        replica: "_Number" = None,
        task: "_Number" = None,
        device_type: object = None,
        device_index: "_Number" = None,
    ) -> None:
        self._value = DeviceSpec(job, replica, task, device_type, device_index)

    def to_string(self) -> str:
        """The canonical name.

        >>> DeviceSpecV1(device_type="cpu").to_string()
        '/device:CPU:*'
        """
        return self._value.to_string()

    def parse_from_string(self, spec: str | None) -> "Self":
        """Replace every field with those of a device name, and return this spec.

        >>> DeviceSpecV1(job="ps").parse_from_string("/gpu:0").to_string()
        '/device:GPU:0'
        """
        self._value = DeviceSpec.from_string(spec)
        return self

    def merge_from(self, dev: "_HasFields") -> None:
        """Take over the fields that are set in `dev`.

        >>> spec = DeviceSpecV1(job="ps", task=0)
        >>> spec.merge_from(DeviceSpecV1(task=1))
        >>> spec.to_string()
        '/job:ps/task:1'
        """
        self._value = self._value.make_merged_spec(dev)

from typing import Self

from typing_extensions import disjoint_base

from devspec._parse import DeviceSpec, _HasFields

@disjoint_base
class DeviceSpecV1(DeviceSpec):
    job: str | None
    replica: int | None
    task: int | None
    device_type: str | None
    device_index: int | None
    def to_string(self) -> str: ...
    def parse_from_string(self, spec: str | None) -> Self: ...
    def merge_from(self, dev: _HasFields) -> None: ...

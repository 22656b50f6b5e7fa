from typing import final

from devspec.graph._binary import BinaryReader

def starts_with_record(data: bytes) -> bool: ...

@final
class EventReader(BinaryReader): ...

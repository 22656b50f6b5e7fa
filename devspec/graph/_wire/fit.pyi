from devspec.graph._wire.binary import BinaryReader
from devspec.graph._wire.schema import Message

def fit(reader: BinaryReader, message: Message) -> int: ...

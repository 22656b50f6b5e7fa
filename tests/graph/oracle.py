"""What a rewrite should do, done with protobuf and TensorFlow's schemas. Import it inside a test."""

from google.protobuf import text_format
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel


def parse(kind, data, is_text):
    return text_format.Parse(data.decode("utf-8-sig"), kind()) if is_text else kind.FromString(data)


def submessages(message):
    yield message
    for descriptor, value in message.ListFields():
        if descriptor.message_type and not descriptor.message_type.GetOptions().map_entry:
            for item in value if descriptor.is_repeated else [value]:
                yield from submessages(item)


def rewrite(original, rule, constants=()):
    """A copy with `rule` applied, and every name that it was applied to. `constants` are node names."""
    message, names = type(original)(), []
    message.CopyFrom(original)

    def required(data):
        names.append(data.decode())
        return rule(data.decode()).encode() or data if data else data

    for holder in submessages(message):
        if holder.DESCRIPTOR.name in ("NodeDef", "SavedVariable", "SavedResource") and holder.device:
            names.append(holder.device)
            holder.device = rule(holder.device)
        if holder.DESCRIPTOR.name != "NodeDef":
            continue
        for key, value in holder.attr.items():
            is_iterator = key == "devices" and "MultiDeviceIterator" in holder.op
            if key in ("send_device", "recv_device"):
                value.s = required(value.s)
            elif key == "allowed_devices" or is_iterator:
                value.list.s[:] = map(required, value.list.s)
            elif key == "value" and holder.name in constants:
                value.tensor.string_val[:] = map(required, value.tensor.string_val)
    return message, [name for name in names if name]


KINDS = {"graphdef": GraphDef, "metagraphdef": MetaGraphDef, "savedmodel": SavedModel}

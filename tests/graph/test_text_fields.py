"""Holds the tables of fields and enum values against TensorFlow's own descriptors."""

import textwrap

from devspec.graph._wire import text_fields


def short_name(descriptor):
    return descriptor.full_name.removeprefix(descriptor.file.package + ".")


def entry(name, words):
    return textwrap.fill(" ".join([f"{name}:", *words]), 110, subsequent_indent="    ")


def written(field):
    scalars = {
        field.CPPTYPE_STRING: "string",
        field.CPPTYPE_BOOL: "bool",
        field.CPPTYPE_FLOAT: "float",
        field.CPPTYPE_DOUBLE: "float",
    }
    held = field.message_type or field.enum_type
    text = f"{field.name}={short_name(held) if held else scalars.get(field.cpp_type, 'int')}"
    if field.is_repeated:
        return text + "*"
    if field.containing_oneof:
        return f"{text}|{field.containing_oneof.name}"
    if field.has_presence and not field.message_type:
        return f"{text}|_{field.name}"
    return text


def tables():
    from tensorflow.core.protobuf import saved_model_pb2

    messages, enums, pending = {}, {}, [saved_model_pb2.SavedModel.DESCRIPTOR]
    while pending:
        message = pending.pop()
        if message.full_name in messages:
            continue
        assert not message.is_extendable
        messages[message.full_name] = entry(short_name(message), map(written, message.fields))
        pending += [field.message_type for field in message.fields if field.message_type]
        for enum in [field.enum_type for field in message.fields if field.enum_type]:
            assert enum.values[0].number == 0
            enums[enum.full_name] = entry(short_name(enum), [value.name for value in enum.values])
    return "\n".join(sorted(messages.values())), "\n".join(sorted(enums.values()))


def test_tables_are_those_of_tensorflow(tf):
    messages, enums = tables()
    print(messages, enums, sep="\n\n")
    assert text_fields.MESSAGES.strip() == messages
    assert text_fields.ENUMS.strip() == enums


def test_every_entry_is_read_whole():
    assert len(text_fields.messages()) == text_fields.MESSAGES.count(":")
    assert sum(map(len, text_fields.messages().values())) == text_fields.MESSAGES.count("=")
    assert sum(len(values) + 1 for values in text_fields.enums().values()) == len(text_fields.ENUMS.split())


def test_every_type_fits_its_compiled_form():
    assert max(map(len, text_fields.messages().values())) <= 32
    assert max(map(len, text_fields.enums().values())) < 255

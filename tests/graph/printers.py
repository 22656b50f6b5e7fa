"""Prints a protobuf message in the many ways that the formats allow. The choices come from `rng`."""

from testkit import wire


def _items(message, rng):
    """(descriptor, values) for each field, shuffled. A map's values are its entries."""
    items = []
    for descriptor, value in message.ListFields():
        if descriptor.message_type and descriptor.message_type.GetOptions().map_entry:
            value = [value.GetEntryClass()(key=key, value=value[key]) for key in sorted(value)]
        items.append((descriptor, list(value) if descriptor.is_repeated else [value]))
    rng.shuffle(items)
    return items


def shuffled_binary(message, rng):
    parts = []
    for descriptor, values in _items(message, rng):
        if descriptor.message_type:
            parts += [wire.field(descriptor.number, shuffled_binary(value, rng)) for value in values]
        else:
            alone = type(message)(**{descriptor.name: values if descriptor.is_repeated else values[0]})
            parts.append(alone.SerializeToString())
    return b"".join(parts)


def _space(rng):
    return rng.choice(["", " ", " ", "\n", "\r\n\t", ' # device: "/gpu:9" }\n'])


def _string(data, rng):
    def literal(part):
        quote, style = rng.choice("'\""), rng.choice(["\\%03o", "\\x%02x"])
        plain = (
            set(range(32, 127)) - set(b"\\" + quote.encode()) - ({ord("/")} if rng.random() < 0.2 else set())
        )
        return quote + "".join(chr(byte) if byte in plain else style % byte for byte in part) + quote

    cut = rng.randrange(len(data) + 1)
    if data.isascii() and rng.random() < 0.2:
        return literal(data[:cut]) + _space(rng) + literal(data[cut:])
    return literal(data)


def _value(descriptor, value, rng):
    if descriptor.message_type:
        opener, closer = rng.choice(["{}", "<>"])
        return opener + loose_text(value, rng) + closer
    if isinstance(value, str | bytes):
        return _string(value.encode() if isinstance(value, str) else value, rng)
    return str(value)


def loose_text(message, rng):
    text = _space(rng)
    for descriptor, values in _items(message, rng):
        printed = [_value(descriptor, value, rng) for value in values]
        if descriptor.is_repeated and rng.random() < 0.3:
            printed = ["[" + f"{_space(rng)},{_space(rng)}".join(printed) + "]"]
        for value in printed:
            colon = "" if descriptor.message_type and rng.random() < 0.5 else ":"
            text += (
                descriptor.name + _space(rng) + colon + _space(rng) + value + rng.choice(" ,;") + _space(rng)
            )
    return text

"""The one table of where devices live in TensorFlow's files, and of what is needed to find them.

Both readers follow it. Fields without a role are here only to tell the formats apart.
"""

import functools

from devspec.graph._wire.walk import Role


class Message:
    def __init__(self, role: Role = Role.NO_ROLE, /, **fields: "Field") -> None:
        self.role = role
        self.fields = fields
        self.variants: dict[str | None, Field] | None = None
        """Of a map entry: what it holds under each key, and under None for any other."""
        self.key_path: tuple[int, ...] = ()
        """The numbers of the fields that lead to that key."""

    @functools.cached_property
    def by_number(self) -> "dict[int, Field]":
        return {field.number: field for field in self.fields.values()}

    @functools.cached_property
    def reach(self) -> int:
        """Every role that can be met under this message, which may hold itself."""
        roles, messages = 0, [self]
        for message in messages:
            for field in (message.variants or message.fields).values():
                roles |= int(field.role)
                if field.message and field.message not in messages:
                    messages.append(field.message)
        return roles

    def by_key(self, key_path: tuple[int, ...], variants: "dict[str | None, Message]") -> "Message":
        """Make what this message holds depend on a string inside it."""
        self.key_path = key_path
        self.variants = {key: Nested(0, variant) for key, variant in variants.items()}
        return self


class Field:
    """A string field, unless it is one of the subclasses."""

    is_number = False

    def __init__(self, number: int, role: Role = Role.NO_ROLE) -> None:
        self.number = number
        self.role = role
        self.message: Message | None = None

    @property
    def reach(self) -> int:
        """Every role that can be met in or under this field."""
        return int(self.role) | (self.message.reach if self.message else 0)


Text = Field


class Number(Field):
    is_number = True


class Nested(Field):
    def __init__(self, number: int, message: Message | None = None) -> None:
        message = message or Message()
        super().__init__(number, message.role)
        self.message = message


class Map(Nested):
    def __init__(self, number: int, entry: Message | None = None) -> None:
        super().__init__(number, entry or Message(key=Text(1), value=Nested(2)))


def _attributes(number: int, values: dict[str | None, Message]) -> Map:
    variants = {
        key: Message(Role.ATTRIBUTE, key=Text(1, Role.KEY), value=Nested(2, value))
        for key, value in values.items()
    }
    return Map(number, Message(Role.ATTRIBUTE, key=Text(1), value=Nested(2)).by_key((1,), variants))


def _parts(number: int, *keys: str) -> Map:
    """A map of which only the entries with these keys are of use."""
    entry = Message(Role.PART, key=Text(1), value=Nested(2))
    return Map(number, entry.by_key((1,), dict.fromkeys(keys, Message(Role.PART))) if keys else entry)


def _strings(role: Role) -> Message:
    return Message(s=Text(2, role), list=Nested(1, Message(s=Text(2, role))))


CALLEE = Message(name=Text(1, Role.CALLEE))
ARGUMENT_ATTRIBUTES: dict[str | None, Message] = {
    "_composite_device": _strings(Role.COMPOSITE_DEVICE),
    "_layout": _strings(Role.MESH),
    "_mesh": _strings(Role.MESH),
}
FUNCTION_ATTRIBUTES = (
    *("_XlaMustCompile", "_noinline"),
    *("api_implements", "api_preferred_device", "forward_function_name", "backward_function_name"),
)
ATTRIBUTES: dict[str | None, Message] = {
    **ARGUMENT_ATTRIBUTES,
    "layout": _strings(Role.MESH),
    "input_layouts": _strings(Role.MESH),
    "mesh": _strings(Role.MESH),
    "send_device": _strings(Role.TRANSFER_DEVICE),
    "recv_device": _strings(Role.TRANSFER_DEVICE),
    "allowed_devices": _strings(Role.ALLOWED_DEVICE),
    "devices": _strings(Role.ITERATOR_DEVICE),
    "value": Message(tensor=Nested(8, Message(string_val=Text(8, Role.CONSTANT)))),
    "shared_name": Message(s=Text(2, Role.SHARED_NAME)),
    "var_name": Message(s=Text(2, Role.SHARED_NAME)),
    "container": Message(s=Text(2, Role.RESOURCE_OPTION)),
    "use_node_name_sharing": Message(b=Number(5, Role.RESOURCE_OPTION)),
    "_class": Message(list=Nested(1, Message(s=Text(2, Role.COLOCATION)))),
    None: Message(func=Nested(10, CALLEE), list=Nested(1, Message(func=Nested(9, CALLEE)))),
}
NODE = Message(
    Role.NODE,
    name=Text(1, Role.NAME),
    op=Text(2, Role.OP),
    input=Text(3, Role.INPUT),
    device=Text(4, Role.DEVICE),
    attr=_attributes(5, ATTRIBUTES),
    experimental_type=Nested(7, Message(Role.FULL_TYPE)),
)
SIGNATURE = Message(
    Role.PART,
    name=Text(1, Role.FUNCTION_NAME),
    input_arg=Nested(2, Message(Role.ARGUMENT, name=Text(1, Role.NAME))),
)
ARGUMENT_ENTRY = Message(
    key=Number(1),
    value=Nested(2, Message(Role.ARGUMENT_ATTRIBUTES, attr=_attributes(1, ARGUMENT_ATTRIBUTES))),
)
FUNCTION = Message(
    Role.FUNCTION,
    signature=Nested(1, SIGNATURE),
    node_def=Nested(3, NODE),
    ret=Map(4, Message(Role.RESULT, key=Text(1, Role.NAME), value=Text(2, Role.INPUT))),
    attr=_parts(5, *FUNCTION_ATTRIBUTES),
    control_ret=Map(6, Message(Role.RESULT, value=Text(2, Role.CONTROL_INPUT))),
    arg_attr=Map(7, ARGUMENT_ENTRY),
)
GRAPH = Message(
    Role.GRAPH,
    node=Nested(1, NODE),
    library=Nested(2, Message(function=Nested(1, FUNCTION), gradient=Nested(2, Message(Role.PART)))),
    version=Number(3),
    versions=Nested(4, Message(Role.PART, producer=Number(1), min_consumer=Number(2))),
    debug_info=Nested(5),
)

VARIABLE = Message(Role.VARIABLE, name=Text(6, Role.NAME), device=Text(7, Role.OBJECT_DEVICE))
VARIABLE.fields["experimental_distributed_variable_components"] = Nested(8, VARIABLE)
RESOURCE = Message(Role.RESOURCE, device=Text(1, Role.OBJECT_DEVICE))
OBJECT = Message(Role.PART, variable=Nested(7, VARIABLE), resource=Nested(10, RESOURCE))
OBJECT_GRAPH = Message(nodes=Nested(1, OBJECT), concrete_functions=_parts(2))
META_INFO = Message(
    meta_graph_version=Text(1),
    stripped_op_list=Nested(2, Message(op=Nested(1, Message(Role.PART, name=Text(1, Role.KEY))))),
    tags=Text(4, Role.TAG),
    tensorflow_version=Text(5),
    tensorflow_git_version=Text(6),
    stripped_default_attrs=Number(7),
)
# The meta graph has the role of a graph, because protobuf merges its `graph_def` if that comes in parts.
META_GRAPH = Message(
    Role.GRAPH,
    meta_info_def=Nested(1, META_INFO),
    graph_def=Nested(2, Message(**GRAPH.fields)),
    saver_def=Nested(3, Message(Role.PART)),
    collection_def=_parts(4),
    signature_def=_parts(5),
    asset_file_def=Nested(6, Message(Role.PART)),
    object_graph_def=Nested(7, OBJECT_GRAPH),
)
SAVED_MODEL = Message(saved_model_schema_version=Number(1), meta_graphs=Nested(2, META_GRAPH))

FUNCTION_GRAPHS = Message(
    partition_graphs=Nested(1, GRAPH),
    pre_optimization_graph=Nested(2, GRAPH),
    post_optimization_graph=Nested(3, GRAPH),
)
RUN_METADATA = Message(partition_graphs=Nested(3, GRAPH), function_graphs=Nested(4, FUNCTION_GRAPHS))
TRACE = Message(tensor=Nested(8, Message(string_val=Nested(8, RUN_METADATA))))
# What a summary's tensor holds depends on its `metadata.plugin_data.plugin_name`.
SUMMARY_VALUE = Message().by_key((9, 1, 1), {"graph_run_metadata": TRACE, "graph_run_metadata_graph": TRACE})
EVENT = Message(
    graph_def=Nested(4, GRAPH),
    summary=Nested(5, Message(value=Nested(1, SUMMARY_VALUE))),
    meta_graph_def=Nested(9, META_GRAPH),
)

ROOTS = {"graphdef": GRAPH, "metagraphdef": META_GRAPH, "savedmodel": SAVED_MODEL, "events": EVENT}

# The small messages that placement reads whole, with `Reader.parse`.
VALUES = {"s": Text(2), "i": Number(3), "b": Number(5), "type": Number(6)}
ATTRIBUTE_VALUE = Message(
    list=Nested(1, Message(**VALUES)),
    tensor=Nested(
        8, Message(tensor_content=Text(4), int_val=Number(7), string_val=Text(8), bool_val=Number(11))
    ),
    **VALUES,
)
ATTRIBUTE_ENTRY = Message(key=Text(1), value=Nested(2, ATTRIBUTE_VALUE))
OP_ARGUMENT = Message(
    name=Text(1),
    type=Number(3),
    type_attr=Text(4),
    number_attr=Text(5),
    type_list_attr=Text(6),
    is_ref=Number(16),
)
OP_DEFINITION = Message(
    name=Text(1),
    input_arg=Nested(2, OP_ARGUMENT),
    output_arg=Nested(3, OP_ARGUMENT),
    attr=Nested(4, Message(name=Text(1), default_value=Nested(3, ATTRIBUTE_VALUE))),
)
FULL_TYPE = Message(type_id=Number(1))
FULL_TYPE.fields["args"] = Nested(2, FULL_TYPE)

TENSOR_INFO = Message(
    name=Text(1),
    coo_sparse=Nested(
        4, Message(values_tensor_name=Text(1), indices_tensor_name=Text(2), dense_shape_tensor_name=Text(3))
    ),
)
TENSOR_INFO.fields["composite_tensor"] = Nested(5, Message(components=Nested(2, TENSOR_INFO)))


def _entry(**fields: Field) -> Message:
    return Message(key=Text(1), value=Nested(2, Message(**fields)))


TENSOR_ENTRY = _entry(**TENSOR_INFO.fields)

# The items of collections, with only those fields that name nodes. They are binary, even in a text file.
VARIABLE_DEFINITION = Message(
    variable_name=Text(1), initializer_name=Text(2), snapshot_name=Text(3), initial_value_name=Text(6)
)
QUEUE_RUNNER = Message(
    queue_name=Text(1), enqueue_op_name=Text(2), close_op_name=Text(3), cancel_op_name=Text(4)
)
CONTEXT_VALUES = Message(values=Text(1), external_values=Nested(2, Message(key=Text(1), value=Text(2))))
COND_CONTEXT = Message(pred_name=Text(2), pivot_name=Text(3), values_def=Nested(5, CONTEXT_VALUES))
WHILE_CONTEXT = Message(
    pivot_name=Text(5),
    pivot_for_pred_name=Text(6),
    pivot_for_body_name=Text(7),
    loop_exit_names=Text(8),
    values_def=Nested(9, CONTEXT_VALUES),
    loop_enter_names=Text(10),
    maximum_iterations_name=Text(11),
)
NESTED_CONTEXT = Message(cond_ctxt=Nested(1, COND_CONTEXT), while_ctxt=Nested(2, WHILE_CONTEXT))
COND_CONTEXT.fields["nested_contexts"] = Nested(6, NESTED_CONTEXT)
WHILE_CONTEXT.fields["nested_contexts"] = Nested(12, NESTED_CONTEXT)

PARTS = {
    "signature": OP_DEFINITION,
    "attr": ATTRIBUTE_ENTRY,
    "saver_def": Message(filename_tensor_name=Text(1), restore_op_name=Text(3)),
    "collection_def": _entry(
        node_list=Nested(1, Message(value=Text(1))),
        bytes_list=Nested(2, Message(value=Text(1))),
        any_list=Nested(5, Message(value=Nested(1, Message(value=Text(2))))),
    ),
    "gradient": Message(function_name=Text(1), gradient_func=Text(2)),
    "asset_file_def": Message(tensor_info=Nested(1, Message(name=Text(1))), filename=Text(2)),
    "versions": Message(producer=Number(1), min_consumer=Number(2), bad_consumers=Number(3)),
    "signature_def": _entry(inputs=Nested(1, TENSOR_ENTRY), outputs=Nested(2, TENSOR_ENTRY)),
    "concrete_functions": _entry(bound_inputs=Number(2)),
    "nodes": Message(
        children=Nested(1, Message(node_id=Number(1), local_name=Text(2))),
        asset=Nested(5, Message(asset_file_def_index=Number(1))),
        function=Nested(6, Message(concrete_functions=Text(1))),
        variable=Nested(7, Message(dtype=Number(1))),
        bare_concrete_function=Nested(8, Message(concrete_function_name=Text(1))),
        saveable_objects=Nested(11, _entry(save_function=Number(2), restore_function=Number(3))),
    ),
}
"""What a message with the role PART holds, by the name of its field."""

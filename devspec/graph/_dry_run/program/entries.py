"""Reads what can be run in a `MetaGraphDef`: signatures, restore and init ops, and TF2 functions."""

import functools
import re
from typing import NamedTuple

from devspec.graph._dry_run.program.collections import Collections
from devspec.graph._dry_run.program.messages import ParsedMessage, enum_name, integers, last, read_parts
from devspec.graph._model.table import TOP_LEVEL, NodeTable
from devspec.graph._wire.schema import Message
from devspec.graph._wire.walk import Role

_TENSOR_INFO = Message(
    "TensorInfo",
    "name coo_sparse.values_tensor_name coo_sparse.indices_tensor_name coo_sparse.dense_shape_tensor_name",
)
_TENSOR_INFO.choose("composite_tensor.components", _TENSOR_INFO)
_PARTS = {
    "saver_def": Message("SaverDef", "filename_tensor_name save_tensor_name restore_op_name"),
    "gradient": Message("GradientDef", "function_name gradient_func"),
    "collection_def": Message(
        "MetaGraphDef.CollectionDefEntry", "key value.node_list.value value.bytes_list.value"
    ),
    "signature_def": Message(
        "MetaGraphDef.SignatureDefEntry",
        {
            "key value.inputs.key value.outputs.key": Role.NO_ROLE,
            "value.inputs.value value.outputs.value": _TENSOR_INFO,
        },
    ),
    "concrete_functions": Message("SavedObjectGraph.ConcreteFunctionsEntry", "key value.bound_inputs"),
    "nodes": Message(
        "SavedObject",
        "children.node_id children.local_name variable.dtype user_object.identifier slot_variables "
        "function.concrete_functions bare_concrete_function.concrete_function_name "
        "saveable_objects.value.save_function saveable_objects.value.restore_function",
    ),
}
"""Maps each field that the node table keeps unparsed (`NodeTable.parts`) to the subfields to read from it."""
_INIT, _TRAIN = "__saved_model_init_op", "__saved_model_train_op"
_PORT = re.compile("[0-9]{1,9}")

KERAS_2_OPTIMIZER, STOCK_OPTIMIZER = "optimizer", "tf_deprecated_optimizer"
"""The values of `SavedObject.optimizer` that `tf_keras` and TensorFlow itself register."""

Tensor = tuple[str, int]


class EntryPoint(NamedTuple):
    """A part of a model that a loader or a user runs, such as the restore op or a signature."""

    kind: str
    """The sort of entry point, which is one of these:

    "graph" is the whole graph. "restore" and "init" are the restore op and the init op. "load" is what
    `tf.saved_model.load` runs to rebuild TF2 objects. "signature" and "function" are the signature or the
    saved function called `name`.
    """
    name: str = ""


class FeedsAndFetches(NamedTuple):
    """The tensors that one `Session::Run` is given, and the tensors that it must compute."""

    feeds: list[Tensor]
    fetches: list[Tensor]


class Names(NamedTuple):
    """The names of the feeds and fetches of one run, as the file spells them."""

    feeds: list[str]
    fetches: list[str]

    def tensors(self) -> FeedsAndFetches:
        """Returns the node and the output index of each name that is not empty."""
        return FeedsAndFetches(*([tensor_named(name) for name in side if name] for side in self))


class SavedObject(NamedTuple):
    """An object of a TF2 model, such as a variable or a function. TensorFlow's message has the same name."""

    row: int
    """The object's index in the node table if it is a variable or a resource, and otherwise 0."""
    dtype: str
    children: dict[str, int]
    functions: list[str]
    """The names of the object's concrete functions, if the object is a function."""
    checkpoint_functions: list[int]
    """The indexes in `EntryPoints.objects` of the functions that save and restore this object."""
    optimizer: str | None = None
    """If the object has slot variables, the identifier by which Python's loader chooses its class."""


class EntryPoints:
    """All that can be run in one `MetaGraphDef`: signatures, restore and init ops, and saved functions."""

    def __init__(self, table: NodeTable) -> None:
        self._table = table
        definitions = self._keyed("signature_def")
        self.signature_names = {
            key: Names(_names(definitions[key], "inputs"), _names(definitions[key], "outputs"))
            for key in sorted(definitions)
        }
        """The names in every `SignatureDef`, including the two that only name the init and train ops."""
        self.signatures = {
            key: names.tensors() for key, names in self.signature_names.items() if key not in (_INIT, _TRAIN)
        }
        self.saver = {
            field: values[-1] for part in self._parts("saver_def") for field, values in part.items()
        }
        """The names in the `saver_def`, by their fields."""
        self.collections = Collections(table.reader, self._keyed("collection_def"))
        self.init_ops = (
            _names(definitions[_INIT], "outputs", _INIT)
            if _INIT in definitions
            else self.collections.init_ops()
        )
        """The names that are listed as the init op, or None if the model has no such list."""
        self.has_main_op = _INIT in definitions or "saved_model_main_op" in self.collections.by_key
        """Whether the init op is listed elsewhere than in the collection `legacy_init_op`."""
        self.loading: dict[EntryPoint, FeedsAndFetches] = {}
        """The restore op and the init op, which a session's loader runs before any signature."""
        if restore_op := self.saver.get("restore_op_name"):
            filename = tensor_named(self.saver.get("filename_tensor_name", ""))
            self.loading[EntryPoint("restore")] = FeedsAndFetches([filename], [tensor_named(restore_op)])
        if self.init_ops:
            self.loading[EntryPoint("init")] = FeedsAndFetches([], list(map(tensor_named, self.init_ops)))
        self.has_objects = (TOP_LEVEL, "nodes") in table.parts
        self.has_other_graphs = False
        """Whether the file holds other meta graphs besides this one.

        `verdict` sets this when the loader is `tf.saved_model.load`. For any other loader it stays False.
        """
        self.is_saved_model = False
        """Whether the file is a SavedModel, whose loader runs `loading`. `verdict` sets this."""

    @property
    def is_loaded_as_objects(self) -> bool:
        """Whether `tf.saved_model.load` rebuilds the model's TF2 objects.

        It does not if the file has several meta graphs: it then loads the file as a TF1 model.
        """
        return self.has_objects and not self.has_other_graphs

    @functools.cached_property
    def python_loading(self) -> dict[EntryPoint, FeedsAndFetches]:
        """The restore and init ops that `tf.saved_model.load` runs for a TF1 model.

        If the model has no init op, the loader initializes the tables and local variables, as
        `default_local_init_op` does.
        """
        if EntryPoint("init") in self.loading:
            return self.loading
        if init_ops := list(map(tensor_named, self.collections.default_init_ops())):
            return self.loading | {EntryPoint("init"): FeedsAndFetches([], init_ops)}
        return self.loading

    def gradient_functions(self) -> list[str]:
        """Returns the names of each function and its gradient function in the library's `gradient` list."""
        sides = ("function_name", "gradient_func")
        return [last(entry, side, "") for entry in self._parts("gradient") for side in sides]

    def _parts(self, name: str) -> list[ParsedMessage]:
        return read_parts(self._table, name, _PARTS[name])

    def _keyed(self, name: str) -> dict[str, ParsedMessage]:
        return {last(entry, "key", ""): last(entry, "value", {}) for entry in self._parts(name)}

    @functools.cached_property
    def objects(self) -> list[SavedObject]:
        return list(map(_saved_object, self._table.object_rows, self._parts("nodes")))

    @functools.cached_property
    def captures(self) -> dict[str, list[int]]:
        """Maps each concrete function's name to the objects that it captures, as indexes in `objects`.

        The captured objects are passed as the function's last arguments.
        """
        return {
            name: integers(saved, "bound_inputs") for name, saved in self._keyed("concrete_functions").items()
        }

    def object(self, number: int) -> SavedObject:
        return self.objects[number] if 0 <= number < len(self.objects) else SavedObject(0, "", {}, [], [])

    def child(self, parent: SavedObject, name: str) -> SavedObject:
        return self.object(parent.children.get(name, -1))

    def resources(self) -> list[SavedObject]:
        return [saved for saved in self.objects if saved.row and self._table.role(saved.row) == Role.RESOURCE]

    def creators(self, resource: SavedObject) -> list[str]:
        """Returns a list with the name of the function that creates `resource`, or [] if there is none."""
        return self.child(resource, "_create_resource").functions[:1]

    def filling_functions(self) -> list[str]:
        """Returns the functions that Python's loader runs to initialize and restore the objects."""
        found = [self.child(resource, "_initialize") for resource in self.resources()]
        found += [self.object(number) for saved in self.objects for number in saved.checkpoint_functions]
        return [name for saved in found for name in saved.functions[:1]]

    def callable_functions(self) -> dict[EntryPoint, str]:
        """Returns the name of the concrete function behind each signature.

        If the model has no signatures, the methods of its root object are returned instead.
        """
        root = self.object(0)
        signatures = self.child(root, "signatures")
        kind, parent = ("signature", signatures) if signatures.children else ("function", root)
        return {
            EntryPoint(kind, f"{name}#{at + 1}" if at else name): function
            for name in sorted(parent.children)
            for at, function in enumerate(self.child(parent, name).functions)
        }


def tensor_named(name: str) -> Tensor:
    """Returns the node and the output index in a name such as `split:1`."""
    name = name.removeprefix("^")
    node, colon, port = name.rpartition(":")
    return (node, int(port)) if colon and _PORT.fullmatch(port) else (name, 0)


def _names(signature: ParsedMessage, side: str, key: str | None = None) -> list[str]:
    """Returns the names of the tensors on one `side` of a signature, which is "inputs" or "outputs".

    A sparse or composite tensor is replaced by the plain tensors that it consists of, and a tensor without a
    name gives "". If `key` is given, only the input or output with that key is read.
    """
    by_key = {last(entry, "key", ""): last(entry, "value", {}) for entry in signature.get(side, ())}
    infos = [info for own_key, info in by_key.items() if key in (None, own_key)]
    names = []
    for info in infos:
        if "composite_tensor" in info:
            infos += last(info, "composite_tensor", {}).get("components", ())
        elif "coo_sparse" in info:
            names += [field[-1] for field in last(info, "coo_sparse", {}).values()]
        else:
            names.append(last(info, "name", ""))
    return names


def _saved_object(row: int, fields: ParsedMessage) -> SavedObject:
    children = {
        last(child, "local_name", ""): [0, *integers(child, "node_id")][-1]
        for child in fields.get("children", ())
    }
    functions = [
        *last(fields, "function", {}).get("concrete_functions", ()),
        *last(fields, "bare_concrete_function", {}).get("concrete_function_name", ()),
    ]
    saveables = [last(entry, "value", {}) for entry in fields.get("saveable_objects", ())]
    savers = [
        n
        for saveable in saveables
        for name in ("save_function", "restore_function")
        for n in integers(saveable, name)
    ]
    dtype = enum_name("DataType", last(last(fields, "variable", {}), "dtype", 0))
    identifier = last(last(fields, "user_object", {}), "identifier", "")
    optimizer = identifier if "slot_variables" in fields else None
    return SavedObject(row, dtype, children, functions, savers, optimizer)

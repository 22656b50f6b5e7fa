"""All that the placer needs of a graph, whatever its device names: forms, order, and functions."""

import copy
import functools
from collections.abc import Iterator

from devspec.graph._dry_run.program.entries import EntryPoints
from devspec.graph._dry_run.program.forms import Form, attributes_of
from devspec.graph._dry_run.program.functions import Functions
from devspec.graph._dry_run.program.kernels import OpDef, recorded_op
from devspec.graph._dry_run.program.messages import is_host_type, read_attributes, read_op
from devspec.graph._dry_run.program.order import Order
from devspec.graph._model.calls import CallGraph
from devspec.graph._model.counts import NameCounts
from devspec.graph._model.reading import tables
from devspec.graph._model.resources import Resources
from devspec.graph._model.sites import find_sites
from devspec.graph._model.table import NodeTable
from devspec.graph._storage.model import Model

_REPLACED_EARLY = frozenset({"AccumulateNV2"})
"""These have no kernel, because a Session turns them into other ops before it places the graph."""


def structures(model: Model, has_unknown_types: bool = False) -> Iterator["Structure"]:
    return (Structure(table, has_unknown_types) for table in tables(model, _wanted_attributes))


def _wanted_attributes(table: NodeTable, name: str) -> list[str]:
    return attributes_of(name, _op_named(table, name))


def _op_named(table: NodeTable, name: str) -> OpDef | None:
    """From the kernel table, or else from a meta graph's own list of ops."""
    if op := recorded_op(name):
        return op._replace(kernels=None) if name in _REPLACED_EARLY else op
    return read_op(table.reader, table.op_list[name]) if name in table.op_list else None


class Structure:
    """With `by_names_alone`, every op is taken for an unknown one."""

    def __init__(self, table: NodeTable, has_unknown_types: bool) -> None:
        self.table, self.calls, self.sites = table, CallGraph(table), find_sites(table)
        self.names = NameCounts(table.counts(self.sites))
        # DTensor replaces the ops of a graph that has a mesh before the placer sees them.
        self.by_names_alone = has_unknown_types or bool(self.names.meshes)
        self.forms = [Form("")]
        self.functions = Functions(table, self.calls, self.forms)
        self.forms += map(self._form, range(1, table.form_count))
        self.order = Order(table, self.forms)
        self.entries = EntryPoints(table)
        self.is_host_type = functools.cache(functools.partial(is_host_type, table.reader))
        self.resources = functools.cache(functools.partial(Resources, table, self.calls))
        """Returns those of the file. They are found on first use, since only edits need them."""
        self._made_forms: dict[tuple[str, str, int], int] = {}

    def copy_for_editing(self) -> "Structure":
        """A structure whose table can be edited. Nothing else depends on devices, so the rest is shared."""
        edited = copy.copy(self)
        edited.table = self.table.copy_for_editing()
        return edited

    def _form(self, number: int) -> Form:
        name, entries = self.table.form(number)
        scope = self.calls.scope_of.get(name)
        op = self.functions.function(scope).signature if scope else _op_named(self.table, name)
        given = read_attributes(self.table.reader, entries)
        return Form(name, None if self.by_names_alone else op, given, self.table.most_inputs, bool(scope))

    def made_form(self, name: str, dtype: str, count: int = 1) -> int:
        """The number of the form of a node that TensorFlow adds, which has `count` inputs of one type."""
        key = name, dtype, count
        if key not in self._made_forms:
            self._made_forms[key] = len(self.forms)
            types = {} if dtype.startswith("$") else dict.fromkeys(("T", "Tout", "dtype"), (dtype,))
            op = None if self.by_names_alone else recorded_op(name)
            self.forms.append(Form(name, op, {**types, "N": (str(count),)}, count))
        return self._made_forms[key]

    def missing_colocations(self) -> list[tuple[int, int]]:
        """A trace has the graphs that TensorFlow had pruned and split, which nothing imports."""
        return [] if self.table.is_trace else self.table.missing_colocations()

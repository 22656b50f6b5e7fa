"""How `tf.saved_model.load` loads a model, and how Python then calls its functions."""

from devspec._runtime import overlay, parse_or_none
from devspec.graph._dry_run.loaders.execution import INLINE, Executor
from devspec.graph._dry_run.loaders.session import add_needed_part
from devspec.graph._dry_run.loaders.trial import Route, Trial
from devspec.graph._dry_run.placer.constraints import FailureKind
from devspec.graph._dry_run.placer.flat import Flag, FlatGraph
from devspec.graph._dry_run.placer.names import ANY, python_spelling
from devspec.graph._dry_run.placer.placed_graph import PlacedGraph, PlacedNode
from devspec.graph._dry_run.program.entries import EntryPoint, EntryPoints, FeedsAndFetches, SavedObject
from devspec.graph._dry_run.program.functions import Function
from devspec.graph._dry_run.program.order import Trait
from devspec.graph._dry_run.setting import address
from devspec.graph._model.counts import NameCounts
from devspec.graph._model.table import TOP_LEVEL
from devspec.graph._model.uses import Use
from devspec.graph._wire.walk import Role

_LOAD = EntryPoint("load")


class PythonLoader:
    def __init__(self, trial: Trial, executor: Executor, entries: EntryPoints) -> None:
        self._trial, self._executor, self._entries = trial, executor, entries
        self._structure, self._target, self._table = trial.structure, trial.target, trial.structure.table
        self._soft = trial.setting.given_soft is not False
        self._constraint_table = trial.constraint_table(self._soft)
        self._default = self._constraint_table.position_for(self._target.client, self._structure.forms[0])
        self._resources: dict[int, PlacedNode] = {}
        """By the row of the object: the node that made it."""
        self._import_names()

    def _import_names(self) -> None:
        """The importer reads every name with `tf.DeviceSpec`, whether or not its node ever runs."""
        trial = self._trial
        trial.imported_scopes = set(range(self._entries.has_objects, len(self._table.scope_names)))
        uses = NameCounts(self._table.counts(frozenset(), trial.imported_scopes)).uses
        trial.unreadable_names = [
            name
            for name, use in uses
            if use is Use.NODE and not trial.names.is_ignored(name) and python_spelling(name) is None
        ]

    def run_objects(self, functions: dict[EntryPoint, str]) -> dict[EntryPoint, PlacedGraph | None]:
        """Make and fill the resources of a TF2 model, and then call these functions."""
        for resource in self._entries.resources():
            self._create(resource)
        for name in self._entries.filling_functions():
            self._call(name, _LOAD, self._default)
        return {entry: self._call(name, entry, self._default) for entry, name in functions.items()}

    def _create(self, resource: SavedObject) -> None:
        """Its function is called under the saved device, with the gaps filled from the client's CPU."""
        caller, name = self._default, self._table.device(resource.row)
        if name and not self._trial.names.is_ignored(name):
            spelling = python_spelling(name)
            saved = None if spelling is None else parse_or_none(spelling)
            wanted = overlay(self._target.by_preference[self._target.client_cpu], saved or ANY)
            caller = self._constraint_table.position_for(wanted, self._structure.forms[0]) if saved else -1
        if caller < 0:
            self._trial.refused_objects.append(resource.row)
            caller = self._target.client_cpu
        for function in self._entries.creators(resource):
            graph = self._call(function, _LOAD, caller)
            if graph and graph.results and not graph.has_failed:
                self._resources[resource.row] = self._executor.home(
                    PlacedNode(graph, graph.results[0]), self._route(_LOAD)
                )

    def _route(self, entry: EntryPoint) -> Route:
        return Route(entry, True, self._soft)

    def _variable_position(self, dtype: str) -> int:
        """The loader ignores a variable's saved device, and takes the client's best one for the type."""
        form = self._structure.forms[self._structure.made_form("VarHandleOp", dtype)]
        position = self._constraint_table.position_for(self._target.client, form)
        return self._target.client_cpu if position < 0 else position

    def _call(self, name: str, entry: EntryPoint, caller: int) -> PlacedGraph | None:
        trial, route = self._trial, self._route(entry)
        if name not in self._structure.calls.scope_of:
            trial.broken_entries.append(entry)
            return None
        function = self._structure.functions.function(self._structure.calls.scope_of[name])
        inliner, arguments, results = trial.body(function, by_python=True)
        captures = map(self._entries.object, reversed(self._entries.captures.get(name, [])))
        captured = {
            node: saved for node, saved in zip(reversed(arguments), captures, strict=False) if saved.row
        }
        for node in arguments:
            trial.assign(inliner.flat, node, self._position_of(captured.get(node)))
        if function.is_marked("_XlaMustCompile"):
            return self._call_compiled(function, route)
        ambiguous = self._pin_results(inliner.flat, function, results, caller)
        inliner.expand(INLINE)
        graph = trial.keep(*trial.place(inliner.flat, self._constraint_table, route, preferred=caller))
        graph.arguments, graph.results = arguments, results
        for node, saved in captured.items():
            trial.objects[PlacedNode(graph, node)] = saved.row
            if saved.row in self._resources:
                trial.origins[PlacedNode(graph, node)].append(self._resources[saved.row])
        for node in ambiguous:
            trial.fail(FailureKind.AMBIGUOUS, PlacedNode(graph, node))
        return self._executor.execute(graph, route)

    def _call_compiled(self, function: Function, route: Route) -> PlacedGraph:
        """Python runs it as one op, on the device of its variables. One argument stands for that op."""
        trial = self._trial
        inliner, _, _ = trial.body(function, True, trial.names.of_position(self._default))
        inliner.flat.keep(bytes([False, True]).ljust(len(inliner.flat), b"\0"))
        graph = trial.keep(trial.place(inliner.flat, trial.constraint_table(soft=True), route)[0], [])
        if len(graph.flat) > 1:
            self._executor.compiler.check(function, PlacedNode(graph, 1), route)
        return graph

    def _position_of(self, captured: SavedObject | None) -> int:
        if captured and self._table.role(captured.row) == Role.VARIABLE:
            return self._variable_position(captured.dtype)
        maker = self._resources.get(captured.row) if captured else None
        return maker.position if maker else self._target.client_cpu

    def _pin_results(self, flat: FlatGraph, function: Function, results: list[int], caller: int) -> list[int]:
        """A result goes to the one device that its source names. Returns the sources that are too vague."""
        ambiguous, devices = [], self._target.by_preference
        for result, dtype in zip(results, function.result_types, strict=True):
            source = self._named_source(flat, result, dtype)
            wanted = self._trial.names.request(flat.device(source))
            if not wanted or wanted == ANY:
                continue
            matching = self._target.matching(wanted)
            tasks = [address(devices[position]) for position in matching]
            if len(matching) == 1 or (not matching and self._soft):
                self._trial.assign(flat, result, matching[0] if matching else caller)
            elif not matching:
                flat.change(result, flat.device(source), Flag.MADE)
            elif len(set(tasks)) > 1 and not (self._soft and tasks.count(address(devices[caller])) == 1):
                ambiguous.append(source)
        return ambiguous

    def _named_source(self, flat: FlatGraph, node: int, dtype: str) -> int:
        """The first node behind a result that has a device, or 0 if TensorFlow does not go by it."""
        seen = set()
        while node not in seen and (sources := flat.inputs(node)):
            seen.add(node)
            node = sources[0][0]
            if not node or self._table.colocated_with(flat.row(node)):
                return 0
            if flat.device(node) or not flat.form(node).traits & Trait.IDENTITY:
                is_free = (
                    flat.flags(node) & Flag.CALLS
                    if dtype == "resource"
                    else dtype == "variant" and not flat.flags(node) & Flag.MADE
                )
                return 0 if is_free else node
        return 0

    def run_graph(self, graphs: dict[EntryPoint, FeedsAndFetches]) -> dict[EntryPoint, PlacedGraph | None]:
        """A TF1 model: Python makes its variables anew, and cuts a function out of the graph for each run."""
        trial, whole = self._trial, self._trial.inliner(by_python=True)
        whole.add_scope(TOP_LEVEL)
        for node in whole.flat.having({form for form in self._structure.forms if form.name == "VarHandleOp"}):
            dtype = "".join(whole.flat.form(node).attributes.get("dtype", ()))
            trial.assign(whole.flat, node, self._variable_position(dtype))
        outcomes: dict[EntryPoint, PlacedGraph | None] = dict.fromkeys(graphs)
        for entry, wanted in graphs.items():
            inliner, route = trial.inliner(by_python=True), self._route(entry)
            if not add_needed_part(trial, inliner, whole.flat, wanted, None):
                trial.broken_entries.append(entry)
                continue
            inliner.expand(INLINE)
            graph = trial.keep(
                *trial.place(inliner.flat, self._constraint_table, route, preferred=self._default)
            )
            outcomes[entry] = self._executor.execute(graph, route)
        return outcomes

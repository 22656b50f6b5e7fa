"""What happens once a placed graph runs: each call that is left gets its function placed, or compiled."""

from typing import NamedTuple

from devspec.graph._dry_run.loaders.trial import Route, Trial
from devspec.graph._dry_run.loaders.xla import Compiler
from devspec.graph._dry_run.placer.constraints import FailureKind
from devspec.graph._dry_run.placer.flat import Flag
from devspec.graph._dry_run.placer.names import ANY
from devspec.graph._dry_run.placer.placed_graph import PlacedGraph, PlacedNode
from devspec.graph._dry_run.program.functions import Call, CallHandling, CallKind, Function
from devspec.graph._dry_run.program.nesting import Recursion, finish
from devspec.graph._dry_run.program.order import Carries, Trait
from devspec.graph._dry_run.setting import address
from devspec.graph._model.calls import closure

LOWER, INLINE = frozenset({CallHandling.LOWERED}), frozenset({CallHandling.LOWERED, CallHandling.INLINED})
_HOST_TYPES = ("int32", "string")


class _Instance(NamedTuple):
    """TensorFlow places a function once for each choice of these."""

    scope: int
    handling: CallHandling
    position: int
    argument_positions: tuple[int, ...]
    by_python: bool
    soft: bool


class Executor:
    def __init__(self, trial: Trial) -> None:
        self._trial, self._target, self._structure = trial, trial.target, trial.structure
        self.compiler = Compiler(trial)
        self._instances: dict[_Instance, PlacedGraph | None] = {}
        self.executed: set[PlacedGraph] = set()
        self._started: set[PlacedNode] = set()
        self._homes: dict[tuple[PlacedNode, int], PlacedNode] = {}

    def execute(self, graph: PlacedGraph, route: Route) -> PlacedGraph:
        finish(self._execute(graph, route))
        return graph

    def home(self, node: PlacedNode, route: Route) -> PlacedNode:
        """A node on the device that holds the resource which a result returns."""
        sources = node.inputs()
        return finish(self._home(*sources[0], route)) if sources else node

    def _execute(self, graph: PlacedGraph, route: Route) -> Recursion[None]:
        if graph.has_failed:
            return
        self.executed.add(graph)
        forms = self._structure.forms
        for number in graph.flat.having({form for form in forms if form.name == "XlaCallModule"}):
            self.compiler.check_platform(PlacedNode(graph, number), PlacedNode(graph, number))
        for number in graph.flat.having({form for form in forms if "FromStringHandle" in form.name}):
            self._check_string_handle(PlacedNode(graph, number))
        for number in graph.flat.calls:
            yield self._start(PlacedNode(graph, number), route)
        passers = graph.flat.having(
            {form for form in forms if form.name == "IdentityN" and Carries.HANDLE in form.inputs}
        )
        passers += [call for call in graph.flat.calls if graph.flat.form(call).traits & Trait.INSPECTED]
        yield self._check_passed_resources(graph, passers, route)

    def _check_string_handle(self, user: PlacedNode) -> None:
        """An iterator that is passed by its name stays on its device, and the placer sees only a string."""
        for maker in closure([user], lambda it: [source for source, _ in it.inputs()[:1] if source.number]):
            if "ToStringHandle" in maker.form.name and maker.position != user.position:
                self._trial.fail(FailureKind.AWAY, user, maker)
            if maker is not user and not maker.form.traits & Trait.FORWARDS:
                break

    def _check_passed_resources(
        self, graph: PlacedGraph, sources: list[int], route: Route
    ) -> Recursion[None]:
        """The placer does not follow a resource through these nodes, so its users may have gone elsewhere."""
        seen = set(sources)
        while sources:
            users, sources = graph.flat.users(sources), []
            for source, edges in users.items():
                for number, at, port in edges:
                    user = PlacedNode(graph, number)
                    if (
                        user.form.inputs[at : at + 1] != bytes([Carries.HANDLE])
                        or user.form.traits & Trait.EXEMPT
                    ):
                        continue
                    home = yield self._home(PlacedNode(graph, source), port, route)
                    if home.position in (user.position, -1):
                        continue
                    if not user.form.traits & Trait.FORWARDS:
                        self._trial.fail(FailureKind.AWAY, user, home)
                    elif number not in seen:
                        seen.add(number)
                        sources.append(number)

    def _home(self, node: PlacedNode, port: int, route: Route) -> Recursion[PlacedNode]:
        """The node that made a resource, or the argument by which it came in."""
        passed = []
        while (node, port) not in self._homes:
            self._homes[node, port] = node
            passed.append((node, port))
            sources = node.inputs()
            if node.flags & Flag.CALLS and not node.flags & Flag.EXPANDED:
                yield self._start(node, route)
                body = self._trial.bodies.get(node)
                if body and port < len(body.results) and body.results[port]:
                    inner = yield self._home(PlacedNode(body, body.results[port]), 0, route)
                    if inner.graph is body and inner.number in body.arguments:
                        node, port = sources[body.arguments.index(inner.number)]
                    else:
                        self._homes[node, port] = inner
            elif node.form.name == "IdentityN" and port < len(sources):
                node, port = sources[port]
            elif node.form.traits & Trait.FORWARDS and sources:
                node, port = sources[0]
        self._homes.update(dict.fromkeys(passed, self._homes[node, port]))
        return self._homes[node, port]

    def _start(self, node: PlacedNode, route: Route) -> Recursion[None]:
        if node in self._started or node.position < 0:
            return
        self._started.add(node)
        call = self._structure.functions.call(node.row)
        if call.handling is CallHandling.UNFOLLOWED:
            self._trial.unfollowed.add(node.row)
            return
        homes, resources = {}, self._resource_arguments(call)
        for argument, (source, port) in self._structure.calls.passed(node.row, node.inputs()):
            if argument in resources:
                homes[argument] = yield self._home(source, port, route)
        if call.handling is CallHandling.COMPILED:
            for home in dict.fromkeys(homes.values()):
                self._trial.origins[node].append(home)
                if home.position not in (node.position, -1):
                    self._trial.fail(FailureKind.AWAY, node, home)
            for function in call.functions:
                self.compiler.check(function, node, route)
            return
        # Nothing is inlined into a function that runs on one device.
        handling = {
            CallHandling.INLINED: CallHandling.NOT_INLINED,
            CallHandling.LOWERED: CallHandling.ONE_DEVICE,
        }.get(call.handling, call.handling)
        for function in call.functions:
            chosen = self._twin(function, node, route) if call.kind is CallKind.CALL else function
            followed = [homes.get(row, node) for row in function.arguments]
            if body := (yield self._instantiate(chosen, handling, node, followed, route)):
                node.graph.has_failed |= body.has_failed
                if handling is CallHandling.NOT_INLINED:
                    self._trial.bodies[node] = body

    def _resource_arguments(self, call: Call) -> set[int]:
        typed = (
            zip(function.arguments, function.argument_types, strict=False) for function in call.functions
        )
        return {row for pairs in typed for row, dtype in pairs if dtype == "resource"}

    def _twin(self, function: Function, call: PlacedNode, route: Route) -> Function:
        """Grappler picks among functions that do the same by the call's device, if it knows that in time."""
        outer = call.call()
        is_known = (
            route.by_python or outer is None or call.graph.flat.labels.get(outer.number) in ("then", "else")
        )
        device_type = self._target.by_preference[call.position].type or ""
        return self._structure.functions.twin(function, device_type) if is_known else function

    def _instantiate(
        self,
        function: Function,
        handling: CallHandling,
        call: PlacedNode,
        followed: list[PlacedNode],
        route: Route,
    ) -> Recursion[PlacedGraph | None]:
        """Each argument goes where its node in `followed` is. None if the function is running already."""
        positions = tuple(map(self._position_of_value, followed, function.argument_types))
        key = _Instance(function.scope, handling, call.position, positions, route.by_python, route.soft)
        if key not in self._instances:
            self._instances[key] = None
            if handling is CallHandling.ONE_DEVICE:
                graph = self._place_on_one_device(function, call, route)
            else:
                graph = self._place_apart(function, key, call, route)
            yield self._execute(graph, route)
            self._instances[key] = graph
        if found := self._instances[key]:
            for argument, origin in zip(found.arguments, followed, strict=False):
                self._trial.origins[PlacedNode(found, argument)].append(origin)
        return found

    def _position_of_value(self, beside: PlacedNode, dtype: str) -> int:
        is_on_host = dtype in _HOST_TYPES and beside.position >= 0
        return self._target.cpu_beside(beside.position) if is_on_host else beside.position

    def _place_on_one_device(self, function: Function, call: PlacedNode, route: Route) -> PlacedGraph:
        trial = self._trial
        inliner, _, _ = trial.body(function, route.by_python, trial.names.of_position(call.position))
        inliner.expand(frozenset())
        trial.nameless_scopes.add(function.scope)
        graph, failures = trial.place(inliner.flat, trial.constraint_table(soft=False), route, call)
        for failure in (each for it in failures for each in it.each()):
            trial.origins[failure.first].append(call)
        return trial.keep(graph, failures)

    def _place_apart(self, function: Function, key: _Instance, call: PlacedNode, route: Route) -> PlacedGraph:
        """A session's Grappler has inlined the function's own calls already. Otherwise that comes later."""
        trial = self._trial
        inliner, arguments, results = trial.body(function, route.by_python)
        for node, position in zip(arguments, key.argument_positions, strict=False):
            trial.assign(inliner.flat, node, position)
        for node, dtype in zip(results, function.result_types, strict=True):
            if dtype != "resource":
                trial.assign(inliner.flat, node, self._position_of_value(call, dtype))
        is_inlined_first = key.handling is CallHandling.NOT_INLINED and not route.by_python
        inliner.expand(INLINE if is_inlined_first else LOWER)
        task = ANY if route.by_python else address(self._target.by_preference[call.position])
        graph = trial.keep(
            *trial.place(inliner.flat, trial.constraint_table(route.soft), route, call, call.position, task)
        )
        if not is_inlined_first and not graph.has_failed and graph.flat.calls:
            second = trial.inliner(route.by_python)
            second.add_part(graph.flat, None, set(), graph.assignment)
            if second.expand(INLINE):
                graph = trial.keep(
                    *trial.place(second.flat, trial.constraint_table(soft=True), route, call, -1, task)
                )
        graph.arguments, graph.results = arguments, results
        return graph

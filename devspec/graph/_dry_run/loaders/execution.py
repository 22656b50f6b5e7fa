"""What happens once a placed graph runs: each call that is left gets its function placed, or compiled."""

from typing import NamedTuple

from devspec.graph._dry_run.loaders.trial import Route, Trial
from devspec.graph._dry_run.loaders.xla import Compiler
from devspec.graph._dry_run.placer.constraints import Clash
from devspec.graph._dry_run.placer.flat import Flag
from devspec.graph._dry_run.placer.names import ANY
from devspec.graph._dry_run.placer.placed_graph import DryRun, Node
from devspec.graph._dry_run.program.functions import Call, Fate, Function, Shape
from devspec.graph._dry_run.program.nesting import Nested, finish
from devspec.graph._dry_run.program.order import Carries, Trait
from devspec.graph._dry_run.setting import address
from devspec.graph._model.calls import closure

LOWER, INLINE = frozenset({Fate.LOWERED}), frozenset({Fate.LOWERED, Fate.INLINED})
_HOST_TYPES = ("int32", "string")


class _Instance(NamedTuple):
    """TensorFlow places a function once for each choice of these."""

    scope: int
    fate: Fate
    position: int
    argument_positions: tuple[int, ...]
    by_python: bool
    soft: bool


class Executor:
    def __init__(self, trial: Trial) -> None:
        self._trial, self._target, self._structure = trial, trial.target, trial.structure
        self.compiler = Compiler(trial)
        self._instances: dict[_Instance, DryRun | None] = {}
        self.executed: set[DryRun] = set()
        self._started: set[Node] = set()
        self._homes: dict[tuple[Node, int], Node] = {}

    def execute(self, run: DryRun, route: Route) -> DryRun:
        finish(self._execute(run, route))
        return run

    def home(self, node: Node, route: Route) -> Node:
        """A node on the device that holds the resource which a result returns."""
        sources = node.inputs()
        return finish(self._home(*sources[0], route)) if sources else node

    def _execute(self, run: DryRun, route: Route) -> Nested[None]:
        if run.has_failed:
            return
        self.executed.add(run)
        forms = self._structure.forms
        for number in run.flat.having({form for form in forms if form.name == "XlaCallModule"}):
            self.compiler.check_platform(Node(run, number), Node(run, number))
        for number in run.flat.having({form for form in forms if "FromStringHandle" in form.name}):
            self._check_string_handle(Node(run, number))
        for number in run.flat.calls:
            yield self._start(Node(run, number), route)
        passers = run.flat.having(
            {form for form in forms if form.name == "IdentityN" and Carries.HANDLE in form.inputs}
        )
        passers += [call for call in run.flat.calls if run.flat.form(call).traits & Trait.INSPECTED]
        yield self._check_passed_resources(run, passers, route)

    def _check_string_handle(self, user: Node) -> None:
        """An iterator that is passed by its name stays on its device, and the placer sees only a string."""
        for maker in closure([user], lambda it: [source for source, _ in it.inputs()[:1] if source.number]):
            if "ToStringHandle" in maker.form.name and maker.position != user.position:
                self._trial.fail(Clash.AWAY, user, maker)
            if maker is not user and not maker.form.traits & Trait.FORWARDS:
                break

    def _check_passed_resources(self, run: DryRun, sources: list[int], route: Route) -> Nested[None]:
        """The placer does not follow a resource through these nodes, so its users may have gone elsewhere."""
        seen = set(sources)
        while sources:
            users, sources = run.flat.users(sources), []
            for source, edges in users.items():
                for number, at, port in edges:
                    user = Node(run, number)
                    if (
                        user.form.inputs[at : at + 1] != bytes([Carries.HANDLE])
                        or user.form.traits & Trait.EXEMPT
                    ):
                        continue
                    home = yield self._home(Node(run, source), port, route)
                    if home.position in (user.position, -1):
                        continue
                    if not user.form.traits & Trait.FORWARDS:
                        self._trial.fail(Clash.AWAY, user, home)
                    elif number not in seen:
                        seen.add(number)
                        sources.append(number)

    def _home(self, node: Node, port: int, route: Route) -> Nested[Node]:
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
                    inner = yield self._home(Node(body, body.results[port]), 0, route)
                    if inner.run is body and inner.number in body.arguments:
                        node, port = sources[body.arguments.index(inner.number)]
                    else:
                        self._homes[node, port] = inner
            elif node.form.name == "IdentityN" and port < len(sources):
                node, port = sources[port]
            elif node.form.traits & Trait.FORWARDS and sources:
                node, port = sources[0]
        self._homes.update(dict.fromkeys(passed, self._homes[node, port]))
        return self._homes[node, port]

    def _start(self, node: Node, route: Route) -> Nested[None]:
        if node in self._started or node.position < 0:
            return
        self._started.add(node)
        call = self._structure.functions.call(node.row)
        if call.fate is Fate.UNFOLLOWED:
            self._trial.unfollowed.add(node.row)
            return
        homes, resources = {}, self._resource_arguments(call)
        for argument, (source, port) in self._structure.calls.passed(node.row, node.inputs()):
            if argument in resources:
                homes[argument] = yield self._home(source, port, route)
        if call.fate is Fate.COMPILED:
            for home in dict.fromkeys(homes.values()):
                self._trial.origins[node].append(home)
                if home.position not in (node.position, -1):
                    self._trial.fail(Clash.AWAY, node, home)
            for function in call.functions:
                self.compiler.check(function, node, route)
            return
        # Nothing is inlined into a function that runs on one device.
        fate = {Fate.INLINED: Fate.NOT_INLINED, Fate.LOWERED: Fate.ONE_DEVICE}.get(call.fate, call.fate)
        for function in call.functions:
            chosen = self._twin(function, node, route) if call.shape is Shape.CALL else function
            followed = [homes.get(row, node) for row in function.arguments]
            if body := (yield self._instantiate(chosen, fate, node, followed, route)):
                node.run.has_failed |= body.has_failed
                if fate is Fate.NOT_INLINED:
                    self._trial.bodies[node] = body

    def _resource_arguments(self, call: Call) -> set[int]:
        typed = (
            zip(function.arguments, function.argument_types, strict=False) for function in call.functions
        )
        return {row for pairs in typed for row, dtype in pairs if dtype == "resource"}

    def _twin(self, function: Function, call: Node, route: Route) -> Function:
        """Grappler picks among functions that do the same by the call's device, if it knows that in time."""
        outer = call.call()
        is_known = (
            route.by_python or outer is None or call.run.flat.labels.get(outer.number) in ("then", "else")
        )
        device_type = self._target.by_preference[call.position].type or ""
        return self._structure.functions.twin(function, device_type) if is_known else function

    def _instantiate(
        self, function: Function, fate: Fate, call: Node, followed: list[Node], route: Route
    ) -> Nested[DryRun | None]:
        """Each argument goes where its node in `followed` is. None if the function is running already."""
        positions = tuple(map(self._position_of_value, followed, function.argument_types))
        key = _Instance(function.scope, fate, call.position, positions, route.by_python, route.soft)
        if key not in self._instances:
            self._instances[key] = None
            if fate is Fate.ONE_DEVICE:
                run = self._place_on_one_device(function, call, route)
            else:
                run = self._place_apart(function, key, call, route)
            yield self._execute(run, route)
            self._instances[key] = run
        if found := self._instances[key]:
            for argument, origin in zip(found.arguments, followed, strict=False):
                self._trial.origins[Node(found, argument)].append(origin)
        return found

    def _position_of_value(self, beside: Node, dtype: str) -> int:
        is_on_host = dtype in _HOST_TYPES and beside.position >= 0
        return self._target.cpu_beside(beside.position) if is_on_host else beside.position

    def _place_on_one_device(self, function: Function, call: Node, route: Route) -> DryRun:
        trial = self._trial
        inliner, _, _ = trial.body(function, route.by_python, trial.names.of_position(call.position))
        inliner.expand(frozenset())
        trial.nameless_scopes.add(function.scope)
        run, failures = trial.place(inliner.flat, trial.rules(soft=False), route, call)
        for failure in (each for it in failures for each in it.each()):
            trial.origins[failure.first].append(call)
        return trial.keep(run, failures)

    def _place_apart(self, function: Function, key: _Instance, call: Node, route: Route) -> DryRun:
        """A session's Grappler has inlined the function's own calls already. Otherwise that comes later."""
        trial = self._trial
        inliner, arguments, results = trial.body(function, route.by_python)
        for node, position in zip(arguments, key.argument_positions, strict=False):
            trial.assign(inliner.flat, node, position)
        for node, dtype in zip(results, function.result_types, strict=True):
            if dtype != "resource":
                trial.assign(inliner.flat, node, self._position_of_value(call, dtype))
        is_inlined_first = key.fate is Fate.NOT_INLINED and not route.by_python
        inliner.expand(INLINE if is_inlined_first else LOWER)
        task = ANY if route.by_python else address(self._target.by_preference[call.position])
        run = trial.keep(
            *trial.place(inliner.flat, trial.rules(route.soft), route, call, call.position, task)
        )
        if not is_inlined_first and not run.has_failed and run.flat.calls:
            second = trial.inliner(route.by_python)
            second.add_part(run.flat, None, set(), run.assignment)
            if second.expand(INLINE):
                run = trial.keep(*trial.place(second.flat, trial.rules(soft=True), route, call, -1, task))
        run.arguments, run.results = arguments, results
        return run

"""Works out which parts of a graph a loader imports, instantiates or runs.

A defect is reported only if TensorFlow would meet it. For example, a call with too many inputs usually does
no harm in a function that never runs.
"""

import functools
from collections.abc import Iterable

from devspec.graph._dry_run.loaders.trial import Trial
from devspec.graph._dry_run.placer.flat import Flag
from devspec.graph._dry_run.program.forms import CALLS
from devspec.graph._model.calls import closure
from devspec.graph._model.table import TOP_LEVEL


class Reach:
    """The parts of a graph that TensorFlow imports, instantiates and runs during one simulated load.

    A part, or scope, is a function or the top-level graph. Importing or instantiating a scope checks the ops,
    attributes and edges of all its nodes. Other faults show only in the nodes that run.
    """

    def __init__(self, trial: Trial) -> None:
        self._trial, self._table, entries = trial, trial.structure.table, trial.structure.entries
        self.has_session = trial.setting.loader == "session"
        self.by_python = trial.imported_scopes
        """The functions, and possibly the top-level graph, that Python's loader imports."""
        self.imported = {TOP_LEVEL, *self.by_python} if self.has_session else self.by_python
        self.has_runs = bool(entries.signatures or entries.has_objects) or not self.has_session
        """Whether only the nodes needed for loading and for the signatures run.

        It is False when a session loads a graph with neither signatures nor an object graph. Every top-level
        node is then assumed to run.
        """
        is_left_to_python = not self.has_session or not entries.signatures
        self.has_objects = entries.is_loaded_as_objects and is_left_to_python
        """Whether Python's loader rebuilds the model from its TF2 object graph."""

    @functools.cached_property
    def reached(self) -> set[int]:
        """The functions, and possibly the top-level graph, that TensorFlow places, compiles or runs."""
        return self._trial.reached_scopes()

    @functools.cached_property
    def instantiated(self) -> set[int]:
        """The functions, and possibly the top-level graph, whose nodes TensorFlow validates.

        They are the ones that are imported or run, and every function that those call. A call that never runs
        counts too, because TensorFlow instantiates its function to infer the shapes of its outputs.
        """
        calls, form = self._trial.structure.calls, self._trial.structure.order.form

        def called_in(scope: int) -> list[int]:
            plain = [row for row in calls.calls_in[scope] if form(row).name in CALLS or form(row).is_function]
            return [callee.scope for row in plain for callee in calls.callees[row]]

        return set(closure(self.imported | self.reached, called_in))

    def run(self, rows: Iterable[int]) -> set[int]:
        """Returns those of `rows` (node-table indexes) whose nodes run during loading or in a signature."""
        trial, wanted = self._trial, set(rows)
        if not wanted:
            return set()
        unplaced = self.reached - trial.scopes()
        found = {row for row in wanted if self._table.scope(row) in unplaced}
        forms = set(map(trial.structure.order.form, wanted))
        for graph in trial.graphs:
            if graph.entry.kind == "graph" and self.has_runs:
                continue
            if nodes := graph.flat.having(forms):
                is_live = graph.flat.live([node for node in graph.results if node] or None)
                kept = [node for node in nodes if is_live[node] and not graph.flat.flags(node) & Flag.MADE]
                found.update(map(graph.flat.row, kept))
        return found & wanted

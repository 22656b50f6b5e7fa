"""The `place` command."""

import argparse
import functools
from collections import Counter

from devspec import graph, runtime
from devspec.cli import _models, _problems, _target, _terminal
from devspec.graph._place import Listing, Listings, place_model


def place(arguments: argparse.Namespace) -> None:
    if arguments.nodes and not arguments.json and arguments.loader == "python" and not arguments.signature:
        raise ValueError("Python's loader places no top-level graph, so --nodes needs a --signature")
    options = {"setting": _target.setting(arguments), "format": arguments.format, "tags": arguments.tags}
    work = functools.partial(place_model, **options)
    _models.run(_Placing(arguments), work)


class _Placing(_models.Command):
    def __init__(self, arguments: argparse.Namespace) -> None:
        super().__init__(arguments)
        self._models: Counter[bool] = Counter()

    def take(self, model: str, result: Listings) -> None:
        placement, name = result.placement, _terminal.printable(model)
        is_refused = placement.devices is None or None in placement.signatures.values()
        self._models[is_refused] += 1
        self.raise_status(int(is_refused))
        top = Listing(placement.devices or {}, placement.ops, placement.crossings)
        if self.arguments.json:
            _print_json(model, placement)
        elif self.arguments.nodes and not is_refused:
            chosen = result.signatures if self.arguments.signature else {"": top}
            for signature, listing in chosen.items():
                if self.is_many or len(chosen) > 1:
                    print(f"{_title(name, signature)}:")
                _print_nodes(listing or top)
            for note in placement.notes:  # standard output is for another program
                _terminal.warn(f"note: {note}")
        else:
            for problem in placement.problems:
                _problems.print_problem(problem)
            if placement.devices is not None and self.arguments.loader == "session":
                _print_summary(name, top)
            for signature, listing in result.signatures.items() if placement.devices is not None else ():
                if listing:
                    _print_summary(_title(name, signature), listing)
                else:
                    print(f"{_title(name, signature)}: TensorFlow cannot run this signature.")
            _problems.print_notes(placement.notes)
            if placement.devices is None:
                print(f"{name}: TensorFlow cannot place this graph.")

    def finish(self) -> list[str]:
        return [f"{self._models[False]:,} placed", f"{self._models[True]:,} refused"]


def _title(model: str, signature: str) -> str:
    return f"{model}, signature {_terminal.printable(signature)}" if signature else model


def _print_nodes(listing: Listing) -> None:
    rows = zip(listing.devices, listing.ops, listing.devices.values(), strict=True)
    _terminal.print_lines("\t".join(map(_terminal.printable, row)) for row in rows)


def _print_summary(title: str, listing: Listing) -> None:
    counts, crossings = Counter(listing.devices.values()), listing.crossings
    nodes, edges = _terminal.counted(counts.total(), "node"), _terminal.counted(crossings.total(), "edge")
    print(_terminal.paint(f"{title}: {nodes} on {_terminal.counted(len(counts), 'device')}", "bold"))
    width = len(f"{max([0, *counts.values(), *crossings.values()]):,}")
    for device in sorted(counts, key=runtime.sort_key):
        print(f"  {counts[device]:>{width},}  {device}")
    print(_terminal.paint(f"{edges} between devices", "bold"))
    for (source, user), count in crossings.most_common():
        print(f"  {count:>{width},}  {source} -> {user}")


def _print_json(model: str, placement: graph.Placement) -> None:
    crossings = [
        {"from": source, "to": user, "count": n} for (source, user), n in placement.crossings.most_common()
    ]
    _terminal.print_json(
        {
            "model": model,
            "devices": placement.devices,
            "signatures": placement.signatures,
            "problems": _problems.as_json(placement.problems),
            "crossings": crossings,
            "notes": placement.notes,
        }
    )

"""Judges each device name of a graph on its own against the target."""

from collections import defaultdict
from typing import NamedTuple

from devspec._errors import DeviceSpecError, shorten
from devspec._names import TPU_CORE
from devspec._runtime import ParsedName
from devspec.graph._diagnose.diagnostic import EXAMPLES, Diagnostic
from devspec.graph._model import meshes
from devspec.graph._model.places import places_in
from devspec.graph._model.uses import Use
from devspec.graph._placer.structure import Structure
from devspec.graph._placer.target import Target, address


class Fault(NamedTuple):
    kind: str
    message: str


class NameJudge:
    def __init__(self, structure: Structure, target: Target, soft: bool) -> None:
        self.structure, self.target, self.soft = structure, target, soft
        self._available = f"The target has {target.describe()}."
        self.mesh_faults: dict[str, str] = {}
        for mesh in structure.names.meshes:
            incomplete = [name for name in mesh if not meshes.can_hold(name)]
            self.mesh_faults |= dict.fromkeys(incomplete, "lacks a job, task, type or index")
            if fault := meshes.fault_of(mesh):
                self.mesh_faults[mesh[0]] = fault

    def diagnostics(self) -> list[Diagnostic]:
        """Nodes and objects that have one name for one reason are one."""
        structure, uses_of = self.structure, defaultdict(set)
        for name, use in structure.names.uses:
            if fault := self.fault(name, use):
                uses_of[name, fault].add(use)
        places = defaultdict(list)
        if uses_of:
            for place, use in places_in(structure.table, structure.sites, EXAMPLES, dict(uses_of.keys())):
                places[place.device].append((place, use))
        found = []
        for (name, fault), uses in sorted(uses_of.items()):
            count = sum(structure.names.uses[name, use] for use in uses)
            examples = [place for place, use in places[name] if use in uses][:EXAMPLES]
            found.append(
                Diagnostic(
                    fault.kind, name, count, examples, fault.message, (name, fault), uses=frozenset(uses)
                )
            )
        return found

    def fault(self, name: str, use: Use) -> Fault | None:
        if use is Use.UNREAD:
            return None
        try:
            wanted = use.parse(name)
        except DeviceSpecError as error:
            return Fault("malformed", str(error))
        if use is Use.MESH and (fault := self.mesh_faults.get(name)):
            return Fault("malformed", f"A DTensor mesh that has {shorten(name)} {fault}, so it cannot run.")
        if wanted.type == TPU_CORE and not self.target.has(ParsedName(type="TPU")):
            need = "is a core of a TPU, so the model needs a TPU."
            return Fault("no_device", f"{shorten(name)} {need} {self._available}")
        if self.target.has(address(wanted) if self.is_movable(wanted, use) else wanted):
            return None
        if use.is_placement:
            hint = " Soft placement would move it." if self.target.has(address(wanted)) else ""
            return Fault("no_device", f"No device matches {shorten(name)}. {self._available}{hint}")
        user, need = "A remote call or an attribute", ""
        if use is Use.MESH:
            user, need = "A DTensor mesh", " A mesh needs a device of its own for each of its names."
        return Fault("remote", f"{user} names {shorten(name)}, which is not there.{need} {self._available}")

    def is_movable(self, wanted: ParsedName, use: Use) -> bool:
        """Whether only the job, replica and task must be there. Soft placement moves no remote call."""
        return self.structure.is_virtual(wanted) or (self.soft and use.is_placement)

"""Who may read a file: its owner, group, mode, access list and extended attributes.

A new file gets those of an original, which it either replaces or is a copy of.
"""

import contextlib
import errno
import os
import stat
import struct
import sys
from typing import NamedTuple

from devspec.graph._notices import Notice

_LIST, _DEFAULT_LIST = "system.posix_acl_access", "system.posix_acl_default"
_NOT_COPIED = ("security.ima", "security.evm", "security.capability", "trusted.overlay.", "trusted.SGI_")
"""These vouch for the old bytes, give them privileges, or are the file system's own records."""

# The tags of an access list's entries, as in Linux's posix_acl.h.
_NAMED_USER, _GROUP, _NAMED_GROUP = 0x02, 0x04, 0x08
_READ, _SEARCH, _ALL = 4, 1, 7


class _AccessEntry(NamedTuple):
    tag: int
    rights: int
    id: int


class Access:
    """That of the file or folder at `path`. With `is_replaced`, the new file is to take its place."""

    def __init__(self, path: str, is_replaced: bool = False) -> None:
        status = os.stat(path)
        self._path, self._is_replaced = path, is_replaced
        self._owner, self._group, self.mode = status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)
        self._is_folder = stat.S_ISDIR(status.st_mode)
        self._reading = _READ | _SEARCH if self._is_folder else _READ
        self._attributes = _attributes_of(path)

        # Under an access list, the mode's group bits are a mask over these entries.
        mask, self._others = self.mode >> 3 & _ALL, self.mode & _ALL
        listed = struct.iter_unpack("<HHI", (self._attributes.get(_LIST) or b"")[4:])
        self._entries = [
            _AccessEntry(tag, rights & mask, id)
            for tag, rights, id in listed
            if tag in (_NAMED_USER, _GROUP, _NAMED_GROUP)
        ] or [_AccessEntry(_GROUP, mask, self._group)]
        self._group_rights = next(entry.rights for entry in self._entries if entry.tag == _GROUP)

    def give(self, path: str, descriptor: int | None = None) -> list[Notice]:
        """Give this access to a new file that is still private, or raise `ValueError`. Returns warnings.

        A descriptor is used if there is one, since others may be able to put a link in the path's place.
        """
        if sys.platform == "win32":
            os.chmod(path, self.mode)
            return []
        new = path if descriptor is None else descriptor
        # The owner comes first, because to change it clears bits of the mode.
        try:
            os.chown(new, self._owner, self._group)
        except OSError:
            with contextlib.suppress(OSError):
                os.chown(new, -1, self._group)
        status = os.stat(new)
        mode = self._mode_under(status.st_uid, status.st_gid)
        lost = self._set_attributes(new)
        if _LIST in lost:
            if not self._is_alike_for_all(self._reading):
                raise self._refusal("its access list cannot be set on the result")
            mode = mode & ~stat.S_IRWXG | mode & self._group_rights << 3
        # Some file systems have one mode for all files. Whether that will do is judged by the outcome.
        with contextlib.suppress(PermissionError):
            os.chmod(new, mode)
        readers = self._reading << 3 | self._reading
        actual = os.stat(new).st_mode
        if actual & ~mode & readers or mode & ~actual & self._reading << 3:
            raise self._refusal(f"the destination's file system does not take its mode, {mode:o}")
        return [Notice(f"the extended attribute {name} could not be kept") for name in lost]

    def rehearse(self, folder: str) -> None:
        """Refuse as `give` would for a new file in `folder`, as far as that is known without making one."""
        if sys.platform == "win32" or not os.access(folder, os.W_OK):
            return
        if os.geteuid() == 0:
            self._mode_under(self._owner, self._group)
            return
        status = os.stat(folder)
        takes_folders_group = sys.platform != "linux" or status.st_mode & stat.S_ISGID
        group = status.st_gid if takes_folders_group else os.getegid()
        if self._group in (os.getegid(), *os.getgroups()):
            group = self._group
        self._mode_under(os.geteuid(), group)

    def admits_more_than(self, other: "Access") -> bool:
        """Whether someone besides the owners may be able to enter this folder, and not `other`."""
        admitted = self.mode & (stat.S_IXGRP | stat.S_IXOTH)
        if not admitted or (other._others & _SEARCH and other._is_alike_for_all(_SEARCH)):
            return False
        if (self._group, self._attributes.get(_LIST)) != (other._group, other._attributes.get(_LIST)):
            return True
        return bool(admitted & ~other.mode)

    def _mode_under(self, owner: int, group: int) -> int:
        """The mode for a new file that has this owner and group. Raises if no mode will do."""
        if guard := self._guard_behind_link():
            raise self._refusal(
                f"it is a link into {guard}, which fewer users may enter than the link's folder"
            )
        mode = self.mode
        if owner != self._owner:
            mode &= ~stat.S_ISUID
            if self._is_replaced and not os.access(self._path, os.R_OK):
                raise self._refusal("you may not read it, and would become its owner")
            if self._is_replaced and not self._lets_former_owner_read():
                raise self._refusal(f"you may not give the result to its owner, {self._owner}")
        if group != self._group:
            # The group of an original that stays loses nothing, as long as it can read the copy.
            if not self._is_group_immaterial(_ALL if self._is_replaced else self._reading):
                raise self._refusal(f"you may not give the result to its group, {self._group}")
            # What only the old group might do must not pass to the new one.
            mode &= ~(stat.S_ISGID | (self._group_rights & ~self._others) << 3)
        return mode

    def _guard_behind_link(self) -> str | None:
        """If the path is a link, a folder on the way to its target that keeps out users who reach the link.

        A file that takes the link's place, or that of a copy of it, would not have that protection.
        """
        if not (os.path.islink(self._path) and self.mode & (stat.S_IRGRP | stat.S_IROTH)):
            return None
        from pathlib import Path  # slow to import, and few files are links

        home = Path(self._path).parent.resolve()
        for folder in Path(self._path).resolve().parents:
            if not home.is_relative_to(folder) and Access(str(home)).admits_more_than(Access(str(folder))):
                return str(folder)
        return None

    def _lets_former_owner_read(self) -> bool:
        """Which groups another user is in cannot be known, so any group that may read will do."""
        if self._owner == 0:
            return True
        for entry in self._entries:
            if (entry.tag, entry.id) == (_NAMED_USER, self._owner):
                return bool(entry.rights & _READ)
        groups = [entry.rights for entry in self._entries if entry.tag != _NAMED_USER]
        return any(rights & _READ for rights in (self._others, *groups))

    def _is_group_immaterial(self, rights: int) -> bool:
        """Whether everyone has the same of these `rights`, whichever group the file is given."""
        granted = self._group_rights & rights
        # The rights of a user's groups add up, so a named group that is denied could gain by the new one.
        named = [entry.rights for entry in self._entries if entry.tag == _NAMED_GROUP]
        return granted == self._others & rights and not any(granted & ~theirs for theirs in named)

    def _is_alike_for_all(self, rights: int) -> bool:
        """Whether everyone but the owner has the same of these `rights`."""
        return all(entry.rights & rights == self._others & rights for entry in self._entries)

    def _set_attributes(self, new: str | int) -> list[str]:
        """Returns the names of those that could not be set."""
        present = _attributes_of(new)
        for name in (_LIST, _DEFAULT_LIST):
            if name in present:  # inherited from the folder's default list
                os.removexattr(new, name)
                del present[name]
        lost = []
        # The access list comes last, because it may take away the right to set the others.
        for name in sorted(self._attributes, key=lambda name: name == _LIST):
            value = self._attributes[name]
            if value is None:
                lost.append(name)
            elif value != present.get(name):
                try:
                    os.setxattr(new, name, value)
                except OSError:
                    lost.append(name)
        return lost

    def _refusal(self, cause: str) -> ValueError:
        return ValueError(
            f"{self._path}: a rewrite would change who can use this, so it is refused: {cause}."
        )


def _attributes_of(file: str | int) -> dict[str, bytes | None]:
    """The extended attributes that belong on a copy. One that may not be read has the value None."""
    if not hasattr(os, "listxattr"):
        return {}
    try:
        names = os.listxattr(file)
    except OSError as error:
        if error.errno in (errno.ENOTSUP, errno.ENOSYS, errno.EINVAL):
            return {}
        raise
    attributes: dict[str, bytes | None] = {}
    for name in names:
        if name.startswith(_NOT_COPIED):
            continue
        try:
            attributes[name] = os.getxattr(file, name)
        except OSError:
            if name == _LIST:  # without it, nothing is known of who may read
                raise
            attributes[name] = None
    return attributes

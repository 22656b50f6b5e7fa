"""Says what each file of a store is: a model, part of one, or something to skip for a reason.

The search goes by names, and opens no file. So what it takes for a model may still turn out to be another
program's file when it is read.
"""

import os
from collections import Counter, deque
from collections.abc import Container, Iterator
from typing import TYPE_CHECKING, NamedTuple, cast

from devspec.graph._errors import GraphError, NotAGraphError
from devspec.graph._storage import file_names, folders, streams, urls
from devspec.graph._storage.model import archive_around, is_archive_file, model_of, reason_to_skip
from devspec.graph._storage.origin import StoredModel
from devspec.graph._storage.trees import DISK, Item, Tree, tree_at
from devspec.graph._stores import exclusion
from devspec.graph._stores.entries import Entry, Kind, each_once, with_ancestors

if TYPE_CHECKING:
    from devspec.graph._storage.listing import Listing

_TO_SEARCHED = "this is a link to a folder that the search meets by another path."
_TO_UNSEARCHED = "this is a link into what is excluded, or into the files of a SavedModel."
_SPECIAL = "this is a pipe, a socket or a device."


class Root(NamedTuple):
    """A path that the user gave."""

    path: str
    is_searched: bool = True
    """Whether a folder is searched. Otherwise it has to be a SavedModel."""
    may_be_other: bool = False
    """Whether it is no error if there is no model at the path."""


class Search:
    """Searches the roots. `entries` has the outcome, root by root and in the order of the paths.

    With `lists_files`, each SavedModel's own files are listed, which only some runs need. `output` is a
    mirror's folder, which the search must not enter through a link. `tree` is the roots' tree, if they have
    been listed already.
    """

    def __init__(
        self,
        roots: list[Root],
        exclude: tuple[str, ...] = (),
        *,
        rewrites: bool = False,
        reads_logs: bool = False,
        lists_files: bool = False,
        output: str | None = None,
        tree: Tree | None = None,
    ) -> None:
        self.roots, self._reads_logs = roots, reads_logs
        self._rewrites, self._lists_files = rewrites, lists_files
        self._exclude, self._output = exclude, _real_output(output)
        self.folders: list[str] = []
        """The folders that were searched, parents first, except those reached through a link."""
        self.links: list[Entry] = []
        """The links by which the search has left the store."""
        self.entries: list[Entry] = []
        self.trees: list[Tree] = []
        """The tree of each root that could be listed."""
        self._listing_errors: list[Exception] = []
        self._real_tops: set[str] = set()
        for number, root in enumerate(roots):
            found = self._entries_at(root, tree)
            self.entries += [entry._replace(top=root.path, roots=(number,)) for entry in found]
        # A command that only reads answers for each path that it was given, as `cat` does.
        if rewrites or any(root.is_searched for root in roots):
            self.entries = each_once(self.entries, self._real_tops)

    def require_listed(self) -> None:
        """Raises the error of a URL that is missing, or that could not be listed."""
        for error in self._listing_errors:
            raise error

    def _entries_at(self, root: Root, tree: Tree | None) -> list[Entry]:
        try:
            self._tree = tree or tree_at(root.path)
            is_searched = root.is_searched and self._tree.isdir(root.path)
            unfinished = is_searched and _unfinished_above(root.path)
        except (OSError, ValueError) as error:
            self._listing_errors.append(error)
            if isinstance(error, FileNotFoundError) and urls.possible_archives(root.path):
                return [Entry(Kind.MODEL, root.path, root.path, model=StoredModel(root.path), is_named=True)]
            return [Entry(Kind.UNREADABLE, root.path, root.path, error=error)]
        self.trees.append(self._tree)
        self._listing = None if self._tree is DISK else cast("Listing", self._tree)
        if unfinished:
            real = self._tree.realpath(root.path)
            return [Entry(Kind.UNREADABLE, root.path, real, error=_unfinished(unfinished))]
        if is_searched:
            return sorted(self._search(root.path), key=lambda entry: entry.path)
        return [self._named(root)._replace(is_named=True)]

    def _named(self, root: Root) -> Entry:
        path, name, tree = root.path, os.path.basename(root.path), self._tree
        may_be_other = root.may_be_other and not streams.is_stream(path)
        listed = self._listing.whole() if self._listing else ()
        if tree.isdir(path):
            present = [name for name in file_names.MODEL_MARKERS if tree.lexists(urls.join(path, name))]
            model = StoredModel(path, may_be_other=may_be_other, listed=listed)
            return Entry(Kind.MODEL, path, tree.realpath(path), model=model, graph=next(iter(present), ""))
        real = tree.realpath(path) if listed else os.path.join(tree.realpath(os.path.dirname(path)), name)
        if may_be_other and self._rewrites and file_names.is_event_file(name):
            return Entry(Kind.OTHER, path, real, reason=file_names.LOG)
        model = StoredModel(path, (path,), may_be_other, listed=listed)
        return Entry(Kind.MODEL, path, real, os.path.islink(path), model=model)

    def _search(self, top: str) -> Iterator[Entry]:
        real_top = self._tree.realpath(top)
        self._real_tops.add(real_top)
        if self._listing:
            for url in self._listing.odd_objects():
                yield self._odd_object(url, top, real_top)
        # Links are queued behind all real folders, so that a folder is first met by its real path.
        pending, seen = deque([Entry(Kind.OTHER, top, real_top)]), {self._output}
        while pending:
            folder = pending.pop()
            if folder.is_link:
                real = os.path.realpath(folder.path)
                if not seen.isdisjoint(with_ancestors(real)):
                    yield folder._replace(reason=_TO_SEARCHED if real in seen else _TO_UNSEARCHED)
                    continue
                self.links.append(folder)
                folder = Entry(Kind.OTHER, folder.path, real, link=folder.path)
            elif folder.real in seen:
                continue
            seen.add(folder.real)
            yield from self._entries_of(folder, top, pending)

    def _odd_object(self, url: str, top: str, real_top: str) -> Entry:
        """Returns the entry for an object whose key has two slashes in a row. It is taken as a lone file."""
        entry = Entry(Kind.OTHER, url, urls.join(real_top, urls.relative(url, top)))
        if reason := exclusion.reason_in_archive(self._exclude, url, top, top, is_folder=False):
            return entry._replace(kind=Kind.EXCLUDED, reason=reason)
        return self._file(entry, file_names.reason_to_skip(os.path.basename(url), self._reads_logs))

    def _file(self, entry: Entry, reason_to_skip: str) -> Entry:
        if reason_to_skip:
            return entry._replace(reason=reason_to_skip)
        listed = self._listing.listed(entry.path, [entry.path]) if self._listing else ()
        model = StoredModel(entry.path, (entry.path,), may_be_other=True, link=entry.link, listed=listed)
        return entry._replace(kind=Kind.MODEL, model=model)

    def _entries_of(self, folder: Entry, top: str, pending: deque[Entry]) -> Iterator[Entry]:
        """Yields what is directly in a folder, and adds the folders in it to `pending`."""
        try:
            items = self._tree.items(folder.path)
            names = Counter(item.name for item in items)
            if file_names.UNFINISHED in names:
                raise _unfinished(folder.path)
        except (OSError, GraphError) as error:
            yield folder._replace(kind=Kind.UNREADABLE, error=error)
            return
        if not folder.link:
            self.folders.append(folder.path)
        if (graph := _graph_in(folder.path, names, self._tree)) is not None:
            yield self._saved_model(folder, graph)
        for item in items:
            name = item.name
            if graph is not None and name in file_names.MODEL_PARTS:
                continue
            real = urls.join(folder.real, name)
            if names[name] > 1 and item.is_file():  # a key that is also a prefix is not that folder
                real += "\0"
            entry = Entry(Kind.OTHER, item.path, real, item.is_symlink(), folder.link)
            is_folder = os.path.isdir(item.path) if entry.is_link else item.is_dir()
            if file_names.is_staged(name):
                yield entry._replace(kind=Kind.STAGED, reason="this is a hidden file of another run.")
            elif reason := exclusion.reason(self._exclude, item.path, top, is_folder):
                yield entry._replace(kind=Kind.EXCLUDED, reason=reason)
            elif is_folder and not entry.is_link:
                pending.append(entry)
            elif is_folder:
                pending.appendleft(entry)
            else:
                yield self._file(entry, self._reason_to_skip(item))

    def _saved_model(self, folder: Entry, graph: str) -> Entry:
        own = folders.Contents([], [], None)
        if self._lists_files or self._listing:
            own = folders.contents(folder.path, folder.real, self._output, file_names.MODEL_PARTS, self._tree)
        listed = self._listing.listed(folder.path, own.files, own.folders) if self._listing else ()
        model = StoredModel(
            folder.path, tuple(sorted(own.files)), may_be_other=True, link=folder.link, listed=listed
        )
        entry = folder._replace(kind=Kind.MODEL, error=own.fault, model=model)
        return entry._replace(graph=graph, folders=tuple(own.folders))

    def _reason_to_skip(self, item: Item) -> str:
        reason = file_names.reason_to_skip(item.name, self._reads_logs)
        if not item.is_symlink():
            return reason if item.is_file() else _SPECIAL
        if not os.path.exists(item.path):
            return reason  # with the name of a graph, this is a model that is missing
        if not item.is_file():
            return _SPECIAL
        target = os.path.basename(os.path.realpath(item.path))
        return reason and (reason if file_names.reason_to_skip(target, self._reads_logs) else "")


def _graph_in(folder: str, names: Container[str], tree: Tree) -> str | None:
    """Returns the name of a SavedModel's graph, "" if the model has lost it, or None if this is no model."""
    for name in file_names.MODEL_MARKERS:
        if name in names:
            return name
    has_variables = "variables" in names and tree.isfile(urls.join(folder, file_names.INDEX))
    return "" if has_variables else None


def _real_output(output: str | None) -> str | None:
    """Returns the real path of a local output, which is the only kind that a link can lead into."""
    return os.path.realpath(output) if output and not urls.is_url(output) else None


def _unfinished_above(top: str) -> str | None:
    """Returns the unfinished mirror that a folder lies in, if there is one."""
    if not urls.is_url(top):
        above = with_ancestors(os.path.dirname(os.path.realpath(top)))
        return next((it for it in above if os.path.lexists(os.path.join(it, file_names.UNFINISHED))), None)
    from devspec.graph._storage import remote

    while not (top := urls.parent(top)).endswith("://"):
        if remote.can_be_read(urls.join(top, file_names.UNFINISHED)):
            return top
    return None


def _unfinished(folder: str) -> GraphError:
    return GraphError(
        f"{folder}: this mirror is unfinished, so it lacks models. If no run is still writing it, repeat the "
        "run that began it, which goes on where it stopped."
    )


def models_of(model: StoredModel, reads_logs: bool) -> Iterator[StoredModel]:
    """Yields the model, or if it is an archive, each member that may be one."""
    if not is_archive_file(model):
        yield model
        return
    from devspec.graph._storage import archives  # slow to import

    is_empty = True
    for member in archives.models_in(model.path, reads_logs, stored=model):
        is_empty = False
        yield model_of(member)._replace(link=model.link)
    if is_empty:
        raise archives.no_model(model.path)


def real_models(entry: Entry, format: str | None = None) -> Iterator[str]:
    """Opens an entry, and yields the path of each model that it is or holds. A damaged model is one."""
    if entry.model is None:
        return
    try:
        for model in models_of(entry.model._replace(may_be_other=True), reads_logs=False):
            if entry.graph is not None or not reason_to_skip(model, format):
                yield model.path
    except NotAGraphError:
        pass
    except (GraphError, OSError):
        yield entry.path


def other_models_in(folder: str, output: str, tree: Tree) -> list[str]:
    """Returns the models that a SavedModel's folder holds besides that one, for a copy to `output`."""
    if file_names.MODEL_PARTS.union(file_names.MODEL_DESCRIPTIONS).issuperset(
        it.name for it in tree.items(folder)
    ):
        return []
    # This refuses a link to a folder above, which the search would go through to its end.
    if fault := folders.contents(folder, tree.realpath(folder), _real_output(output), tree=tree).fault:
        raise fault
    entries = Search([Root(folder)], tree=tree).entries
    for entry in entries:
        if entry.kind is Kind.UNREADABLE and entry.error:
            raise entry.error
    return [path for entry in entries if entry.path != folder for path in real_models(entry)]


def is_read_only(path: str) -> bool:
    if urls.is_url(path):
        return bool(urls.possible_archives(path)) or file_names.is_event_file(path)
    return not os.path.isdir(path) and (file_names.is_archive(path) or file_names.is_event_file(path))


def file_holding(model: str) -> str | None:
    """Returns the file that a model is read from: a folder's graph, a member's archive, or the path itself.

    It is None for a folder that has no graph, and for a URL.
    """
    if urls.is_url(model):
        return None
    if os.path.isdir(model):
        inside = (os.path.join(model, name) for name in file_names.MODEL_MARKERS)
        return next(filter(os.path.lexists, inside), None)
    return archive_around(model) or model

"""Tells a URL from a local path, and takes either apart. Nothing here imports fsspec or asks a server.

A URL has forward slashes on every platform. Its key is taken as it is: `..`, `*` and `%20` mean nothing.
"""

import os
import re
from typing import Any

from devspec.graph._storage import file_names

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]+://"
_SECRET_QUERY = r"(?i)\?[^/]*?(sig|token|secret|password|credential|key)[\w-]*=.*"
"""A query that holds a secret. Except on the web, any other question mark is part of a key."""
_PLAINLY_A_HOST = r"([\w-]+(\.[\w-]+)+|localhost|\[.*\])(:\d+)?"
_WITHOUT_PASSWORDS = ("hdfs", "viewfs", "webhdfs")


class Url(str):
    """A URL that needs more than its text to be opened. The text has no secret, so it is safe to print."""

    user = ""
    """The `user:password@` that came after the scheme."""
    query = ""
    filesystem: Any = None
    """The fsspec file system that the user made for it, with the user's options."""


def is_url(path: object) -> bool:
    return isinstance(path, str) and "://" in path and re.match(_SCHEME, path) is not None


def is_on_the_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def is_in_memory(path: object) -> bool:
    """Whether this is a URL that no other process can see."""
    return isinstance(path, str) and path.startswith("memory://")


def as_path(given: Any) -> Any:
    """Returns a path, a URL or an `OpenFile` of fsspec as a printable path. Other things pass through."""
    if is_open_file(given):
        return given if given.compression else of_fsspec(given)
    if isinstance(given, Url) or not isinstance(given, str | os.PathLike):
        return given
    path = os.fsdecode(given)
    if isinstance(path, Url) or "://" not in path:
        return path
    if is_url(path):
        path = _without_secrets(path)
    for inner in re.finditer(_SCHEME, path):
        if inner.start() and isinstance(_without_secrets(path[inner.start() :]), Url):
            problem = "a URL must be the whole path, and cannot be chained to another."
            raise ValueError(f"{path[: inner.end()]}...: {problem}")
    return path


def _without_secrets(url: str) -> str:
    """Returns a `Url` if there are secrets to keep apart, and otherwise a plain URL or a local path."""
    scheme, _, rest = url.partition("://")
    if (scheme := scheme.lower()) in ("file", "local"):  # so that the file keeps its access
        return rest[1:] if os.name == "nt" and re.match("/[A-Za-z]:", rest) else rest
    is_web = is_on_the_web(f"{scheme}://")
    user = _user(scheme, rest)
    rest = rest.removeprefix(user)
    query = found[0] if (found := re.search(r"\?.*" if is_web else _SECRET_QUERY, rest)) else ""
    if "?" in user:  # the last `@` may be inside a query, and then the rest is a secret too
        query = rest
    result = Url(f"{scheme}://{rest.removesuffix(query)}")
    result.user, result.query = user, query
    return result if user or query else str(result)


def _user(scheme: str, rest: str) -> str:
    """Returns the `user:password@` at the start of what follows the scheme, or "".

    People paste passwords that have a slash or an `@`. So unless what comes before the first slash ends in
    a host, as in `example.org:8080/model@2`, everything up to the last `@` is taken for the password.
    """
    is_web = is_on_the_web(f"{scheme}://")
    authority = re.split("[/?]" if is_web else "/", rest, maxsplit=1)[0]
    user, at, host = authority.rpartition("@")
    if ":" in authority and scheme not in _WITHOUT_PASSWORDS and not re.fullmatch(_PLAINLY_A_HOST, host):
        user, at, _ = rest.rpartition("@")
    # Azure's `container@account` is no secret, but on the web a user's name alone is often a token.
    return user + at if is_web or ":" in user else ""


def is_open_file(given: object) -> bool:
    """Whether this is what `fsspec.open` returns, which is not open until a `with` block enters it."""
    return hasattr(given, "fobjects") and hasattr(given, "fs")


def of_fsspec(file: Any) -> str:
    """Returns the path of one of fsspec's files. A URL remembers the file system that the file came from."""
    path: str = as_path(file.path if is_url(file.path) else file.fs.unstrip_protocol(file.path))
    if not is_url(path):
        return path
    url = path if isinstance(path, Url) else Url(path)
    url.filesystem = file.fs
    return url


def with_secrets(url: str) -> str:
    return url.replace("://", f"://{url.user}", 1) + url.query if isinstance(url, Url) else url


def like(url: str, text: str) -> str:
    """Returns the URL `text`, with the secrets and the file system of `url`."""
    if not isinstance(url, Url):
        return text
    other = Url(text)
    vars(other).update(vars(url))
    return other


def join(folder: str, name: str) -> str:
    """Returns the path of `name` in a folder. The name may have several steps, with forward slashes."""
    if not is_url(folder):
        return os.path.join(folder, *name.split("/"))
    scheme, _, rest = folder.partition("://")
    return like(folder, f"{scheme}://{rest.rstrip('/')}/{name}" if rest else folder + name)


def parent(url: str) -> str:
    scheme, _, rest = url.partition("://")
    return like(url, f"{scheme}://{rest.rstrip('/').rpartition('/')[0]}")


def relative(path: str, folder: str) -> str:
    """Returns the name that `join` would add to `folder` to give `path`."""
    name = "" if path == folder else path.removeprefix(join(folder, ""))
    return name if is_url(folder) else name.replace(os.sep, "/")


def normalized(path: str) -> str:
    return path.rstrip("/") if is_url(path) else os.path.normpath(path)


def possible_archives(url: str) -> list[str]:
    """Returns the URL and the folders above it that have the name of an archive, outermost first."""
    steps = url.split("/")
    starts = ("/".join(steps[:count]) for count in range(3, len(steps) + 1))
    return [like(url, start) for start in starts if file_names.is_archive(start)]


def output_options(paths: list[str]) -> list[str]:
    """Returns the options with which a suggested command writes its result. A URL is never rewritten."""
    if not any(map(is_url, paths)):
        return ["--in-place"]
    return ["-o", "fixed" + (os.path.splitext(paths[0])[1] if file_names.may_be_graph(paths[0]) else "")]


def in_place_refusal(url: str) -> ValueError:
    return ValueError(
        f"{url}: a URL cannot be rewritten in place, because an upload gets the access of a new object, "
        "which may change who can read the model. Write the result to another path."
    )

"""Finds the distribution that installed a file, such as scikit-learn for sklearn/__init__.py, from its metadata."""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote

from trainwatch.model.packages import canonical_name
from trainwatch.sensors.files import read_text_file

_METADATA_FOLDER = re.compile(r"([^-]+)(?:-.*)?\.(?:dist|egg)-info")
_SOURCE_FOLDER = re.compile(r'"file://([^"]+)"')
_IS_EDITABLE = re.compile(r'"editable": *true')
_VERSION_FIELD = re.compile(r"(?m)^Version: *([\w.!+-]{1,80})$")


class Distribution(NamedTuple):
    name: str
    version: str


class Site:
    """A folder that Python imports from. importlib.metadata would cost the watcher several megabytes."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        entries = []
        with contextlib.suppress(OSError):
            entries = sorted(os.listdir(folder))
        self._modules = set(map(_module_of, entries))
        matches = filter(None, map(_METADATA_FOLDER.fullmatch, entries))
        self._by_name = {canonical_name(match[1]): match[0] for match in matches}

    def file_of(self, module: str) -> str | None:
        """Returns the file here that Python would import. A namespace has none, and neither has compiled code."""
        if _module_of(module) not in self._modules:
            return None
        path = module.replace(".", "/")
        files = f"{path}/__init__.py", f"{path}.py"
        return next((file for file in files if os.path.exists(f"{self._folder}/{file}")), None)

    def owner_of(self, file: str) -> Distribution | None:
        """Returns the distribution of a file, whose path is relative to this folder."""
        module = _module_of(file)
        named = self._by_name.get(canonical_name(module))
        candidates = [named] if named else self._providers.get(module, [])
        if len(candidates) > 1:  # They share a namespace, as protobuf and google-auth do.
            candidates = [metadata for metadata in candidates if file in self._files_of(metadata)]
        return self._described(candidates[0]) if candidates else None

    def editable_owner_of(self, module: str, folder: str | None) -> Distribution | None:
        """Returns what `pip install -e` made of this module. Its folder, if it is known, must be the source."""
        for metadata, source in self._editable_sources.items():
            declared = read_text_file(f"{self._folder}/{metadata}/top_level.txt").split()
            has_module = module in declared or self._by_name.get(canonical_name(module)) == metadata
            if has_module and (folder is None or f"{folder}/".startswith(source)):
                return self._described(metadata)
        return None

    @cached_property
    def _editable_sources(self) -> dict[str, str]:
        origins = {name: read_text_file(f"{self._folder}/{name}/direct_url.json") for name in self._by_name.values()}
        urls = {name: _SOURCE_FOLDER.search(text) for name, text in origins.items() if _IS_EDITABLE.search(text)}
        return {name: os.path.join(unquote(url[1]), "") for name, url in urls.items() if url}

    @cached_property
    def _providers(self) -> dict[str, list[str]]:
        """Returns the distributions by the top-level modules that they install."""
        by_module = defaultdict(list)
        for metadata in self._by_name.values():
            declared = read_text_file(f"{self._folder}/{metadata}/top_level.txt").split()
            for module in set(map(_module_of, declared or self._files_of(metadata))):
                by_module[module].append(metadata)
        return by_module

    def _files_of(self, metadata: str) -> Iterator[str]:
        with contextlib.suppress(OSError), open(f"{self._folder}/{metadata}/RECORD", errors="replace") as record:
            yield from (line.partition(",")[0] for line in record)

    def _described(self, metadata: str) -> Distribution | None:
        name, _, rest = metadata.rpartition(".")[0].partition("-")
        if version := rest.partition("-")[0]:
            return Distribution(canonical_name(name), version)
        # `setup.py develop` leaves a folder with no version in its name.
        field = _VERSION_FIELD.search(read_text_file(f"{self._folder}/{metadata}/PKG-INFO"))
        return Distribution(canonical_name(name), field[1]) if field else None


class Sites(dict[str, Site]):
    """Lists each of the job's folders once. `root` leads to its file system."""

    def __init__(self, root: str, cwd: str) -> None:
        self._root, self._cwd = root, cwd

    def __missing__(self, folder: str) -> Site:
        self[folder] = Site(self._root + folder)
        return self[folder]

    def owner_of_module(self, module: str, search_path: Sequence[str]) -> Distribution | None:
        """Returns None for a module that is missing, and for the user's own, even if a package has its name."""
        folders = [os.path.abspath(os.path.join(self._cwd, folder)) for folder in search_path]
        folder, file = next(((at, file) for at in folders if (file := self[at].file_of(module))), (None, None))
        if folder and file and (owner := self[folder].owner_of(file)):
            return owner
        owners = (self[site].editable_owner_of(module, folder) for site in folders if site.endswith("-packages"))
        return next(filter(None, owners), None)


def _module_of(file: str) -> str:
    return file.partition("/")[0].partition(".")[0]

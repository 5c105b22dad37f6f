"""The files that an analysis reads, from editor buffers or the disk, and results cached by the files they read."""

import os
import stat
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple, cast

from clinker_engine.base.environment import EnvironmentVariables
from clinker_engine.base.source import SourceFile
from clinker_engine.base.yaml.document import YamlDocument

MAX_FILE_BYTES = 16 * 1024 * 1024
MAX_CACHED_UNLOADED_PATHS = 256
"""Bounds the results cached under paths that were never loaded, such as each prefix of a path being typed."""
_UNOBSERVED_VERSION = (-1,)

type FileVersion = tuple[int, ...] | None
"""Changes whenever a file's content may have changed. None means that the path does not exist."""
type FileVersions = dict[Path, FileVersion]


class WorkspaceOptions(NamedTuple):
    base_dir: Path | None = None
    rules_path: Path | None = None
    allow_absolute_paths: bool = False
    checks_portability: bool = True


class UnreadableFileError(Exception):
    """The message is a sentence that names the file and the cause."""


def to_absolute_path(path: str | os.PathLike[str]) -> Path:
    """Normalize `path` to the workspace's form: absolute, without `..`, and with symlinks unresolved."""
    return Path(os.path.abspath(path))


class Workspace:
    """Paths come from `to_absolute_path`. Files on disk are checked on each use, so no file watcher is needed."""

    def __init__(
        self, options: WorkspaceOptions | None = None, environment: EnvironmentVariables | None = None
    ) -> None:
        self.options = options or WorkspaceOptions()
        self.environment = environment or EnvironmentVariables(os.environ)
        self.checks_cxl_incrementally = False
        """Whether an edit rechecks only part of a long CXL program. A run needs each program's spans in one region."""
        self._file_by_path: dict[Path, SourceFile] = {}
        self._loaded_versions: dict[Path, FileVersion] = {}
        self._buffer_versions: dict[Path, FileVersion] = {}
        self._documents: dict[tuple[Path, bool], YamlDocument] = {}
        self._cache_by_path: dict[Path, dict[Hashable, object]] = {}
        self._buffer_version_counter = count()
        self._dependencies: FileVersions = {}
        self._observed_versions: FileVersions | None = None  # One analysis checks each file once.

    def set_buffer(self, path: Path, text: str) -> SourceFile:
        """Use an editor's text in place of the file on disk."""
        file = self._file_by_path.setdefault(path, SourceFile(path, text))
        file.replace(text)
        self._buffer_versions[path] = (next(self._buffer_version_counter),)
        return file

    def edit_buffer(self, path: Path, start: int, end: int, text: str) -> None:
        self._file_by_path[path].edit(start, end, text)
        self._buffer_versions[path] = (next(self._buffer_version_counter),)

    def drop_buffer(self, path: Path) -> None:
        self._buffer_versions.pop(path, None)
        self._loaded_versions.pop(path, None)

    def get_buffer_text_by_path(self) -> dict[Path, str]:
        return {path: self._file_by_path[path].text for path in self._buffer_versions}

    def get_loaded_paths(self) -> list[Path]:
        """The paths of the pipelines, modules, schemas and settings whose text was read."""
        return list(self._file_by_path)

    def clear_cache(self, path: Path) -> None:
        """Drop the results that are cached under `path`."""
        self._cache_by_path.pop(path, None)

    def get_version(self, path: Path) -> FileVersion:
        """Return the version of a file or directory, and record it as a dependency of the running computation."""
        if (observed_versions := self._observed_versions) is None:
            return self._buffer_versions.get(path) or get_disk_version(path)
        if (version := observed_versions.get(path, _UNOBSERVED_VERSION)) is _UNOBSERVED_VERSION:
            version = observed_versions[path] = self._buffer_versions.get(path) or get_disk_version(path)
        self._dependencies[path] = version
        return version

    def adjust_file_listing(self, paths: list[Path], belongs_in_listing: Callable[[Path], bool]) -> list[Path]:
        """Lets a subclass change the `paths` found on disk. `belongs_in_listing` tests any path that it adds."""
        return paths

    def exists(self, path: Path) -> bool:
        return self.get_version(path) is not None

    def get_file(self, path: Path) -> SourceFile:
        version = self.get_version(path)
        if path not in self._buffer_versions and (version is None or self._loaded_versions.get(path) != version):
            text = _read_text(path)
            self._file_by_path.setdefault(path, SourceFile(path, text)).replace(text)
            self._loaded_versions[path] = version
        file = self._file_by_path[path]
        if len(file.text) > MAX_FILE_BYTES:
            raise _create_size_error(path)
        return file

    def get_document(self, path: Path, *, substitute_variables: bool = True) -> YamlDocument:
        """The file as YAML, with `${NAME}` replaced unless `substitute_variables` is false."""
        file = self.get_file(path)
        if (document := self._documents.get((path, substitute_variables))) is None:
            document = self._documents[path, substitute_variables] = YamlDocument(
                file, self.environment if substitute_variables else None
            )
        document.refresh()
        return document

    def get_or_create[T](self, path: Path, key: Hashable, create: Callable[[], T]) -> T:
        """Return the value cached under `path` and `key`, calling `create` on first use."""
        cache = self._get_cache(path)
        if key not in cache:
            cache[key] = create()
        return cast(T, cache[key])

    def memoize[T](self, path: Path, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the result cached under `path` and `key`, recomputing it if any file that it read has changed."""
        cache = self._get_cache(path)
        cache_entry = cast("tuple[T, FileVersions] | None", cache.get(key))
        if cache_entry is None or not self.is_unchanged(cache_entry[1]):
            with self.track_dependencies() as dependencies:
                cache_entry = cache[key] = compute(), dependencies
        return cache_entry[0]

    def _get_cache(self, path: Path) -> dict[Hashable, object]:
        if (
            path not in self._cache_by_path
            and len(self._cache_by_path) > len(self._file_by_path) + MAX_CACHED_UNLOADED_PATHS
        ):
            self._cache_by_path = {
                cached_path: cache
                for cached_path, cache in self._cache_by_path.items()
                if cached_path in self._file_by_path
            }
        return self._cache_by_path.setdefault(path, {})

    @contextmanager
    def track_dependencies(self) -> Iterator[FileVersions]:
        """Collect the files that a computation reads."""
        outer_dependencies, outer_observed_versions = self._dependencies, self._observed_versions
        self._dependencies = {}
        self._observed_versions = {} if outer_observed_versions is None else outer_observed_versions
        try:
            yield self._dependencies
        finally:
            if outer_observed_versions is not None:
                outer_dependencies |= self._dependencies
            self._dependencies, self._observed_versions = outer_dependencies, outer_observed_versions

    def is_unchanged(self, dependencies: FileVersions) -> bool:
        return all(self.get_version(path) == version for path, version in dependencies.items())


def get_disk_version(path: Path) -> FileVersion:
    try:
        status = os.stat(path)
    except OSError, ValueError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def _read_text(path: Path) -> str:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableFileError(f"`{path.name}` is not a file.")
        if status.st_size > MAX_FILE_BYTES:
            raise _create_size_error(path)
        return path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise UnreadableFileError(
            f"Line {line_number} of `{path.name}` is not UTF-8. Save the file as UTF-8."
        ) from None
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UnreadableFileError(f"Cannot read `{path.name}`: {cause}.") from None


def _create_size_error(path: Path) -> UnreadableFileError:
    return UnreadableFileError(f"`{path.name}` exceeds the limit of {MAX_FILE_BYTES // 1024**2} MB.")

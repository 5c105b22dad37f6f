"""Atomic output files: either all of a run's files appear complete, or none does.

Each is written under a hidden name on its destination's file system, and renamed at the end. A run holds a lock file
beside its staged files, so a later run can distinguish orphaned files from those of an active run. If a run is
killed between two renames, the next run that writes to one of its directories completes the commit.
"""

import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import cache
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import RLock
from typing import Self

from clinker_engine.base.span import Span
from clinker_engine.base.text_format import format_count
from clinker_engine.pipeline.endpoints.sink_differences import MISSING_OUTPUT_DIRECTORY
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.errors import InputOutputError, RunCancelledError, RunError
from clinker_engine.runtime.io.commit_journal import Rename, complete_interrupted_commit, write_journal
from clinker_engine.runtime.io.file_names import describe_path_conflict, describe_reserved_name, get_path_comparison_key
from clinker_engine.runtime.io.locks import hold_lock
from clinker_engine.runtime.io.staged_file import DescriptorOutput, StagedFile
from clinker_engine.runtime.io.streams import copy_to_stream, get_inherited_descriptor, is_stream
from clinker_engine.runtime.log import RunLog

STAGING_PREFIX = ".clinker-staging-"
_COMMIT_LOCK_NAME = f"{STAGING_PREFIX}commit.lock"
_JOURNAL_SUFFIX = "journal"


class StagedOutputs:
    """Stage files, then `commit`. Leaving the `with` block, or `discard`, removes all uncommitted files.

    With a `root`, no output may be outside it.
    """

    def __init__(self, root: Path | None = None, log: RunLog | None = None) -> None:
        self._log = log or RunLog()
        self._root_directory = root and Path(os.path.realpath(root))
        self._run_staging_prefix = f"{STAGING_PREFIX}{os.urandom(8).hex()}."
        self._staged_file_counter = count()
        self._output_by_path_key: dict[str, StagedFile] = {}
        self._stream_outputs: list[StagedFile] = []
        self._unstaged_output: DescriptorOutput | None = None
        self._stale_paths: list[Path] = []
        self._output_suffix_and_encoder_by_sidecar: dict[StagedFile, tuple[StagedFile, str, Callable[[], bytes]]] = {}
        self.input_paths: list[Path] = []
        self._input_path_keys: set[str] = set()
        self._locked_directories: set[Path] = set()
        self._cleanup_stack = ExitStack()
        self._thread_lock = RLock()  # Sinks stage files from their own threads, which may outlive a failed run.
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.discard()

    def protect_inputs(self, paths: Iterable[Path]) -> None:
        """Register files that the run reads, so that it never replaces one."""
        resolve_directory = cache(os.path.realpath)
        for path in map(os.fspath, paths):
            directory, name = os.path.split(path)
            is_basename_resolved = name != os.pardir and not os.path.islink(path)
            real_path = (
                os.path.join(resolve_directory(directory), name) if is_basename_resolved else os.path.realpath(path)
            )
            path_key = get_path_comparison_key(real_path)
            self._input_path_keys.add(path_key)
            self.input_paths.append(Path(path))
            if output := self._output_by_path_key.get(path_key):
                raise _create_input_conflict_error(output.path, output.span)

    def stage(
        self,
        path: Path,
        span: Span | None = None,
        *,
        if_exists: str = "overwrite",
        suffix_digit_count: int = 0,
        is_append_only: bool = False,
    ) -> StagedFile:
        """Create an empty staged file. `if_exists` is `overwrite`, `error`, `unique_suffix`, or `append` for lines.

        With `is_append_only`, the caller never rewrites the content, so a descriptor can get it at once.
        """
        if message := describe_reserved_name(path):
            raise InputOutputError(f"Cannot write `{path}`. {message}", span)
        unresolved_path, path = path, self._resolve_within_root(path, span)
        with self._thread_lock:
            if self._is_closed:
                raise RunCancelledError
            if is_stream(unresolved_path):
                return self._stage_stream(unresolved_path, span, is_append_only)
            if get_path_comparison_key(path) in self._input_path_keys and if_exists != "unique_suffix":
                raise _create_input_conflict_error(path, span)
            if other_output := self._output_by_path_key.get(get_path_comparison_key(path)):
                raise RunError(describe_path_conflict(other_output.path, path), span)
            # The commit creates missing directories, so that a failed run leaves none.
            staging_directory = next((parent for parent in path.parents if os.path.exists(parent)), path.parent)
            if span and staging_directory != path.parent:
                report_difference(MISSING_OUTPUT_DIRECTORY, span)
            output = StagedFile(
                path,
                staging_directory / f"{self._run_staging_prefix}{next(self._staged_file_counter)}",
                span,
                if_exists,
                suffix_digit_count,
            )
            with output.translate_os_errors():
                output.check_destination()
                self._lock_staging_directory(staging_directory)
                output.staged_path.touch(exist_ok=False)
                if path.is_file():
                    output.staged_path.chmod(path.stat().st_mode & 0o777 | 0o200)
            self._output_by_path_key[get_path_comparison_key(path)] = output
        return output

    def stage_sidecar(self, output: StagedFile, suffix: str, encode_content: Callable[[], bytes]) -> None:
        """Stage a file named `output.path` plus `suffix`. `encode_content` is called once that path is final.

        A stream has no sidecar.
        """
        if output is not self._unstaged_output and output not in self._stream_outputs:
            sidecar = self.stage(output.path.with_name(output.path.name + suffix), output.span)
            self._output_suffix_and_encoder_by_sidecar[sidecar] = output, suffix, encode_content

    def _write_sidecar(self, sidecar: StagedFile) -> None:
        output, suffix, encode_content = self._output_suffix_and_encoder_by_sidecar[sidecar]
        if output.if_exists == "unique_suffix":
            sidecar.path = output.path.with_name(output.path.name + suffix)
            path_key = get_path_comparison_key(sidecar.path)
            if (
                path_key in self._input_path_keys
                or self._output_by_path_key.setdefault(path_key, sidecar) is not sidecar
            ):
                raise RunError(f"The sidecar `{sidecar.path}` would replace another file of this run.", sidecar.span)
        sidecar.write(encode_content())
        sidecar.sync()

    def _stage_stream(self, path: Path, span: Span | None, is_append_only: bool) -> StagedFile:
        """Only one output is written directly, so that the rows of two never mix. The others wait for the commit."""
        if is_append_only and get_inherited_descriptor(path) is not None and self._unstaged_output is None:
            self._unstaged_output = DescriptorOutput(path, path, span, "overwrite", 0)
            return self._unstaged_output
        directory = self._cleanup_stack.enter_context(TemporaryDirectory(prefix=STAGING_PREFIX))
        self._stream_outputs.append(output := StagedFile(path, Path(directory, "content"), span, "overwrite", 0))
        output.staged_path.touch()
        return output

    def remove_on_commit(self, path: Path) -> None:
        """Delete the stale output `path` as part of the commit, unless this run reads or writes it."""
        with self._thread_lock:
            path = self._resolve_within_root(path.parent, None) / path.name
            self._lock_staging_directory(path.parent)
            self._stale_paths.append(path)

    def commit(self, on_commit: Callable[[], None] | None = None) -> None:
        """Rename every staged file to its path. If one rename fails, the earlier ones are rolled back.

        `on_commit` is called just before the first rename, after which the run cannot be cancelled.
        """
        outputs = list(self._output_by_path_key.values())
        for output in outputs:
            output.sync()
        for stream_output in self._stream_outputs:
            with stream_output.translate_os_errors():
                copy_to_stream(stream_output.staged_path, stream_output.path)
        with ExitStack() as lock_stack, ExitStack() as rollback_stack:
            # All runs lock directories in the same order, which prevents deadlock.
            for _, output in sorted(
                {get_path_comparison_key(output.path.parent): output for output in outputs}.items()
            ):
                with output.translate_os_errors():
                    output.path.parent.mkdir(parents=True, exist_ok=True)
                    lock_stack.enter_context(hold_lock(output.path.parent / _COMMIT_LOCK_NAME))
            for output in outputs:
                with output.translate_os_errors():
                    self._prepare_commit(output, rollback_stack)
            removals = self._prepare_removals()
            if len(renames := [*(Rename(output.staged_path, output.path) for output in outputs), *removals]) > 1:
                self._write_journals(renames, outputs, rollback_stack)
            if on_commit:
                on_commit()
            # Only renames happen here, to minimize the window in which a kill leaves a mix of old and new files.
            for output in outputs:
                with output.translate_os_errors():
                    output.staged_path.replace(output.path)
            rollback_stack.pop_all()
            for path, removal_path in removals:
                try:
                    path.replace(removal_path)
                except OSError as error:
                    self._log.write("warn", f"Cannot remove the stale output `{path}`: {error.strerror}.")
        self.discard()

    def _prepare_removals(self) -> list[Rename]:
        """A file is removed by renaming it to a staged name, which the journal can repeat."""
        retained_path_keys = self._input_path_keys | self._output_by_path_key.keys()
        removed_paths = (
            path for path in dict.fromkeys(self._stale_paths) if get_path_comparison_key(path) not in retained_path_keys
        )
        return [
            Rename(path, path.with_name(f"{self._run_staging_prefix}{next(self._staged_file_counter)}"))
            for path in removed_paths
        ]

    def _write_journals(self, renames: list[Rename], outputs: list[StagedFile], rollback_stack: ExitStack) -> None:
        for directory, output in {output.staged_path.parent: output for output in outputs}.items():
            journal_path = directory / f"{self._run_staging_prefix}{_JOURNAL_SUFFIX}"
            rollback_stack.callback(journal_path.unlink, missing_ok=True)
            with output.translate_os_errors():
                write_journal(journal_path, renames)

    def discard(self) -> None:
        with self._thread_lock:
            self._is_closed = True
            self._cleanup_stack.close()

    def _resolve_within_root(self, path: Path, span: Span | None) -> Path:
        try:
            real_path = Path(os.path.realpath(path))
        except ValueError:
            raise RunError(f"{str(path)!r} is not a valid path.", span) from None
        if self._root_directory and not real_path.is_relative_to(self._root_directory):
            message = f"`{path}` is outside the workspace. Run with `--allow-absolute-paths` to allow that."
            raise RunError(message, span)
        return real_path

    def _lock_staging_directory(self, directory: Path) -> None:
        if directory in self._locked_directories:
            return
        # If this directory did not exist yet, a killed run staged its files in an ancestor.
        for ancestor in (
            directory,
            *(parent for parent in directory.parents if parent.is_relative_to(self._root_directory or directory)),
        ):
            self._recover_killed_runs(ancestor)
        self._cleanup_stack.enter_context(hold_lock(directory / f"{self._run_staging_prefix}lock"))
        self._cleanup_stack.callback(_remove_staged_files, directory, self._run_staging_prefix)
        self._locked_directories.add(directory)

    def _recover_killed_runs(self, directory: Path) -> None:
        """Complete their commits, and remove their staged files. An active run holds its lock."""
        for lock_path in directory.glob(f"{STAGING_PREFIX}*.lock"):
            prefix = lock_path.name.removesuffix("lock")
            with suppress(OSError), hold_lock(lock_path, blocking=False):
                if renames := complete_interrupted_commit(
                    directory / f"{prefix}{_JOURNAL_SUFFIX}", self._root_directory
                ):
                    message = "An earlier run was killed while it replaced its outputs. Its commit is now complete"
                    self._log.write("warn", f"{message}: {format_count(len(renames), 'file')} had remained.")
                _remove_staged_files(directory, prefix)

    def _prepare_commit(self, output: StagedFile, rollback_stack: ExitStack) -> None:
        """Choose the output's final path, and register a rollback of the existing file in `rollback_stack`."""
        if output in self._output_suffix_and_encoder_by_sidecar:
            self._write_sidecar(output)
        output.check_destination()
        if output.if_exists == "unique_suffix" and output.path.exists():
            numbered_paths = map(output.get_numbered_path, count(1))
            output.path = next(
                path
                for path in numbered_paths
                if not os.path.lexists(path) and get_path_comparison_key(path) not in self._output_by_path_key
            )
            self._output_by_path_key[get_path_comparison_key(output.path)] = output
        if output.if_exists == "append" and output.path.exists():
            output.prepend_existing_lines()
        backup_path = output.staged_path.with_name(f"{output.staged_path.name}.old") if output.path.exists() else None
        if backup_path:
            _copy_owner_and_mode(output.path, output.staged_path)
            try:
                os.link(output.path, backup_path)
            except OSError:  # The file system has no hard links.
                shutil.copy2(output.path, backup_path)
        rollback_stack.callback(_roll_back_output, output, backup_path)


def _create_input_conflict_error(path: Path, span: Span | None) -> RunError:
    return RunError(f"`{path}` is an input of this run, so it cannot also be an output.", span)


def _roll_back_output(output: StagedFile, backup_path: Path | None) -> None:
    if output.staged_path.exists():
        return
    with suppress(OSError):
        if backup_path:
            backup_path.replace(output.path)
        else:
            output.path.unlink()


def _copy_owner_and_mode(source: Path, target: Path) -> None:
    """Only a privileged user can change the owner, and only a member can set the group."""
    source_stat = source.stat()
    if sys.platform != "win32":
        for user_id, group_id in ((-1, source_stat.st_gid), (source_stat.st_uid, -1)):
            with suppress(OSError):
                os.chown(target, user_id, group_id)
        with suppress(OSError):
            target.chmod(stat.S_IMODE(source_stat.st_mode) & 0o777)


def _remove_staged_files(directory: Path, prefix: str) -> None:
    for path in directory.glob(f"{STAGING_PREFIX}*"):
        if path.name.startswith(prefix) and path.suffix != ".lock":
            with suppress(OSError):
                path.unlink()

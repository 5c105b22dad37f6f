import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from clinker_engine.runtime.errors import InputOutputError, RunError
from clinker_engine.runtime.io.commit_journal import Rename, write_journal
from clinker_engine.runtime.io.outputs import STAGING_PREFIX, StagedOutputs
from clinker_engine.runtime.log import RunLog
from tests.support.formats import write_pipeline

STAGE_AND_WAIT_SCRIPT = """
import sys
from pathlib import Path
from clinker_engine.runtime.io.outputs import StagedOutputs
with StagedOutputs(Path()) as outputs:
    outputs.stage(Path(sys.argv[1])).write(b"child")
    print(flush=True)
    sys.stdin.readline()
    outputs.commit()
"""


def read_files(directory):
    return {path.relative_to(directory).as_posix(): path.read_text() for path in directory.rglob("*") if path.is_file()}


def stage_and_commit_files(directory, text, *names, **options):
    with StagedOutputs(directory) as outputs:
        for name in names:
            outputs.stage(directory / name, **options).write(text.encode())
        outputs.commit()


def start_staging_process(directory, output_name):
    child = subprocess.Popen(
        [sys.executable, "-c", STAGE_AND_WAIT_SCRIPT, output_name],
        cwd=directory,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    child.stdout.readline()
    return child


def test_outputs_are_invisible_until_commit(tmp_path):
    stage_and_commit_files(tmp_path, "old", "a")
    with StagedOutputs(tmp_path) as outputs:
        outputs.stage(tmp_path / "a").write(b"new")
        outputs.stage(tmp_path / "deep/b").write(b"new")
        assert (tmp_path / "a").read_text() == "old"
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


def test_the_next_run_cleans_up_after_dead_runs_only(tmp_path):
    stage_and_commit_files(tmp_path, "old", "dead")
    with (
        start_staging_process(tmp_path, "live") as live_process,
        start_staging_process(tmp_path, "dead") as dead_process,
    ):
        dead_process.kill()
        dead_process.wait()
        stage_and_commit_files(tmp_path, "next", "deep/next")
        live_process.communicate(b"\n")
    assert read_files(tmp_path) == {"dead": "old", "live": "child", "deep/next": "next"}


def test_concurrent_runs_never_mix_their_outputs(tmp_path):
    names = ["a", "b", "x/c", "y/d"]
    with ThreadPoolExecutor(4) as executor:
        for _ in range(10):
            list(
                executor.map(
                    lambda run_index: stage_and_commit_files(
                        tmp_path, str(run_index), *names[:: 1 if run_index % 2 else -1]
                    ),
                    range(4),
                )
            )
            file_contents = read_files(tmp_path)
            assert file_contents == dict.fromkeys(names, file_contents["a"])


def test_concurrent_runs_get_distinct_suffixes(tmp_path):
    with ThreadPoolExecutor(4) as executor:
        list(
            executor.map(
                lambda run_index: stage_and_commit_files(tmp_path, str(run_index), "a", if_exists="unique_suffix"),
                range(8),
            )
        )
    assert sorted(read_files(tmp_path).values()) == list("01234567")


def test_a_locked_output_is_named_and_the_others_are_restored(tmp_path, monkeypatch):
    stage_and_commit_files(tmp_path, "old", "a", "locked")
    original_replace = Path.replace

    def replace_unless_locked(path, target):
        if target.name == "locked":
            raise PermissionError(13, "Permission denied")
        return original_replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    with pytest.raises(InputOutputError, match="locked`: Permission denied"):
        stage_and_commit_files(tmp_path, "new", "a", "fresh", "locked")
    assert read_files(tmp_path) == {"a": "old", "locked": "old"}


def test_appending_ends_the_last_line_first(tmp_path):
    for text in ("a", "b\n", "c\n"):
        stage_and_commit_files(tmp_path, text, "log", if_exists="append")
    assert read_files(tmp_path) == {"log": "a\nb\nc\n"}


@pytest.mark.parametrize(
    ("names", "expected_text"), [(["a", "./a"], "Two outputs"), (["../a"], "outside"), (["."], "regular")]
)
def test_a_duplicate_outside_or_non_regular_path_is_rejected(tmp_path, names, expected_text):
    with pytest.raises(RunError, match=expected_text):
        stage_and_commit_files(tmp_path, "new", *names)
    assert read_files(tmp_path) == {}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_a_replaced_file_keeps_its_permissions(tmp_path):
    (tmp_path / "a").touch(0o600)
    stage_and_commit_files(tmp_path, "new", "a")
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600


def test_running_out_of_space_leaves_the_old_output(tmp_path):
    resource = pytest.importorskip("resource")
    pipeline_path = write_pipeline(tmp_path, "id\n" + "1\n" * 100_000, "type: csv", "id int")
    stage_and_commit_files(tmp_path, "old", "out/result")
    process = subprocess.run(
        [sys.executable, "-B", "-m", "clinker_engine", "run", pipeline_path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)),
        capture_output=True,
        text=True,
    )
    assert (process.returncode, read_files(tmp_path / "out")) == (4, {"result": "old"})
    assert "Cannot write" in process.stderr


KILL_DURING_COMMIT_SCRIPT = """
import os, sys
from pathlib import Path
from clinker_engine.runtime.io.outputs import StagedOutputs
replace, remaining = Path.replace, [int(sys.argv[1])]
def replace_or_exit(path, target):
    if not remaining[0]:
        os._exit(9)
    remaining[0] -= 1
    return replace(path, target)
Path.replace = replace_or_exit
with StagedOutputs(Path()) as outputs:
    for name in ("a", "x/b", "x/c"):
        outputs.stage(Path(name)).write(b"new")
    outputs.remove_on_commit(Path("x/stale"))
    outputs.commit()
"""


@pytest.mark.parametrize("renames_before_kill", [0, 1, 3])
@pytest.mark.parametrize("next_run_output_path", ["next", "x/next"])
def test_the_next_run_completes_a_killed_commit_if_it_had_started(tmp_path, renames_before_kill, next_run_output_path):
    stage_and_commit_files(tmp_path, "old", "a", "x/b", "x/c", "x/stale")
    assert (
        subprocess.run(
            [sys.executable, "-c", KILL_DURING_COMMIT_SCRIPT, str(renames_before_kill)], cwd=tmp_path
        ).returncode
        == 9
    )
    messages = []
    with StagedOutputs(tmp_path, RunLog("warn", lambda _, message, __: messages.append(message))) as outputs:
        outputs.stage(tmp_path / next_run_output_path)
    visible_files = {name: text for name, text in read_files(tmp_path).items() if STAGING_PREFIX not in name}
    expected = (
        dict.fromkeys(["a", "x/b", "x/c"], "new")
        if renames_before_kill
        else dict.fromkeys(["a", "x/b", "x/c", "x/stale"], "old")
    )
    assert (visible_files, len(messages)) == (expected, min(renames_before_kill, 1))


def test_a_journal_cannot_rename_files_outside_the_root(tmp_path):
    root = tmp_path / "root"
    stage_and_commit_files(tmp_path, "old", "outside", f"root/{STAGING_PREFIX}0.1", f"root/{STAGING_PREFIX}0.lock")
    renames = [Rename(root / "absent", root / "a"), Rename(root / f"{STAGING_PREFIX}0.1", root / "../renamed")]
    write_journal(root / f"{STAGING_PREFIX}0.journal", renames)
    stage_and_commit_files(root, "new", "a")
    assert read_files(tmp_path) == {"outside": "old", "root/a": "new"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_a_read_only_file_keeps_its_mode_and_owner(tmp_path):
    path = tmp_path / "a"
    path.touch(0o440)
    if os.geteuid() == 0:
        os.chown(path, 1234, 5678)
    old_stat = path.stat()
    stage_and_commit_files(tmp_path, "new", "a")
    new_stat = path.stat()
    assert (path.read_text(), new_stat.st_mode, new_stat.st_uid, new_stat.st_gid) == (
        "new",
        old_stat.st_mode,
        old_stat.st_uid,
        old_stat.st_gid,
    )


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stdout")
def test_a_sink_at_stdout_appends_to_a_log_and_writes_to_a_pipe(tmp_path):
    pipeline_path = write_pipeline(
        tmp_path, "id\n1\n", "type: csv", "id int", sink_config="type: csv, path: /dev/stdout"
    )
    command = [sys.executable, "-m", "clinker_engine", "run", "--quiet", "--allow-absolute-paths", pipeline_path]
    log_path = tmp_path / "log"
    log_path.write_text("earlier\n")
    with log_path.open("a") as log_file:
        subprocess.run(command, stdout=log_file, check=True)
    assert log_path.read_text() == "earlier\nid\n1\n"
    assert subprocess.run(command, capture_output=True, check=True).stdout == b"id\n1\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stdout")
def test_only_the_first_append_only_output_reaches_a_descriptor_before_the_commit(capfd):
    with StagedOutputs() as outputs:
        outputs.stage(Path("/dev/stdout")).write(b"rewritten ")
        outputs.stage(Path("/dev/stdout"), is_append_only=True).write(b"first ")
        outputs.stage(Path("/dev/stdout"), is_append_only=True).write(b"second")
        assert capfd.readouterr().out == "first "
        outputs.commit()
    assert capfd.readouterr().out == "rewritten second"

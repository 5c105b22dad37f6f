"""Scripts, their helpers, and the limits of the sandbox."""

import subprocess
import sys

import pytest

from clinker_engine.runtime.jobs.lua import sandbox
from tests.support.jobs import build_job, run_job_text

SAMPLE_EVENT = {
    "w": 3,
    "h": 4,
    "tags": ["a", "b"],
    "user": {"name": "Åsa"},
    "none": None,
    "count": 7,
    "type": "x",
    "p.q": 5,
}


def build_script_job(*option_yaml_lines):
    return "actions:\n  - script:\n" + "".join(f"      {line}\n" for line in option_yaml_lines)


@pytest.mark.parametrize(
    ("lua_code", "expected"),
    [
        ("w * h / 2", 6),
        ("round(12.6) .. 'ms ' .. round(312345, -5) .. ' ' .. round(1e30)", "13ms 300000 1e+30"),
        ("array(w * 4000000000 * 4000000000, math.maxinteger + w, math.mininteger - w)", [4.8e19, 2.0**63, -(2.0**63)]),
        ("'id ' .. 765629939811020802 + w * 1", "id 765629939811020805"),
        ("tags[1] .. #tags .. user.name", "a2Åsa"),
        ("p.q + _E['p.q']", 10),
        ("count + count() + count()", 10),
        ("type .. type(w)", "xnumber"),
        ("array(is_null(none), none == NULL, absent == nil, NULL)", [True, True, True, None]),
        ("array(round(2.5), round(-2.5), round(1.256, 2), len(user.name), len(user))", [3, -3, 1.26, 3, 1]),
        ("map('a', array(), 'b', {})", {"a": [], "b": {}}),
        ("cond(none, 1, 2) + condn(false, 10, w == 3, 20, 30)", 22),
        ("array(sum('s', 1), sum('s', 2, false), sum('s', 5))", [1, 3, 5]),
        (
            "array(cidr('10.1.2.3', '10.0.0.0/8'), md5('a'):sub(1, 6), #uuid(), rand(1), pick_random(4))",
            [True, "0cc175", 36, 1, 4],
        ),
        ("string.format('%05.1f', math.pi) .. os.date('!%Y', 0)", "003.11970"),
        ("sec_s() > 1e9 and sec_ms() > 1e12", True),
    ],
)
def test_an_expression_gives_the_expected_value(tmp_path, lua_code, expected):
    result = run_job_text(
        tmp_path, build_script_job("let:", "  result: |", f"    {lua_code}"), "-q", events=[SAMPLE_EVENT]
    )
    assert (repr(result.events), result.stderr) == (repr([SAMPLE_EVENT | {"result": expected}]), "")


def test_let_entries_read_earlier_ones_and_do_not_overwrite_fields(tmp_path):
    text = build_script_job("let: [area: w * h, big: area > 10, w: 0, gone: absent]")
    assert run_job_text(tmp_path, text, events=[{"w": 3, "h": 4}]).events == [{"w": 3, "h": 4, "area": 12, "big": True}]


def test_merge_overwrites_or_reports_an_existing_field(tmp_path):
    assert run_job_text(
        tmp_path, build_script_job("let: {w: w + 1}", "merge: overwrite"), events=[{"w": 1}]
    ).events == [{"w": 2}]
    [event] = run_job_text(tmp_path, build_script_job("let: {a: 1, w: 2}", "merge: error"), events=[{"w": 1}]).events
    assert event == {"w": 1, "_error": "`w` exists already."}


def test_statements_change_only_what_they_touch(tmp_path):
    event = {"z": 1.0, "o": {"y": 10**25, "x": [], "a": 1}, "gone": 1}
    [output_event] = run_job_text(
        tmp_path, build_script_job("run: o.a = 2; gone = nil; _E['new key'] = true"), events=[event]
    ).events
    assert repr(output_event) == repr({"z": 1.0, "o": {"y": 10**25, "x": [], "a": 2}, "new key": True})


def test_loaded_files_keep_state_and_see_the_event(tmp_path):
    (tmp_path / "init.lua").write_text("seen = 0\nfunction total() seen = seen + n; return seen end")
    result = run_job_text(tmp_path, build_script_job("let: {t: total()}"), events=[{"n": 1}, {"n": 2}])
    assert [event["t"] for event in result.events] == [1, 3]


@pytest.mark.parametrize(
    ("lua_code", "warning"),
    [
        ("a = 1; b = absent + 1", "nil value (field 'absent')"),
        ("a = 0 / 0", "JSON cannot represent"),
        ("a = {}; a.a = a", "contains itself"),
        ("a = ('é'):sub(1, 1)", "not UTF-8"),
        ("a = cidr('x', 'y')", "Lua failed"),
        ("setmetatable({}, {__gc = tostring})", "`__gc` is not available"),
    ],
)
def test_a_failing_script_gives_a_dead_letter(tmp_path, lua_code, warning):
    result = run_job_text(tmp_path, build_script_job("run: |", f"  {lua_code}"), events=[{"n": 1}])
    assert (result.exit_code, result.stdout) == (2, "") and warning in result.stderr


def test_the_sandbox_exposes_no_unsafe_globals(tmp_path):
    forbidden_names = ["io", "os", "package", "require", "dofile", "loadfile", "load", "debug", "python", "coroutine"]
    forbidden_names += ["getmetatable", "_G", "collectgarbage"]
    probe_expressions = [f"_ENV['{name}']" for name in forbidden_names] + [
        f"__library['{name}']" for name in forbidden_names if name != "os"
    ]
    probe_expressions += ["__library.os.execute", "__library.os.getenv", "('').dump"]
    lua_code = " or ".join(probe_expressions) + " or type(select(2, pcall(function() cidr('x', 'y') end)))"
    job_yaml = build_script_job("let:", "  found: |", f"    {lua_code}")
    assert run_job_text(tmp_path, job_yaml, events=[{"n": 1}]).events[0]["found"] == "string"


@pytest.mark.parametrize(
    ("lua_code", "expected_message"),
    [
        ("while true do end", "s on one event"),
        ("while true do pcall(function() while true do end end) end", "s on one event"),
        ("local s = ('x'):rep(1 << 30)", "256 MB"),
    ],
)
def test_limits_stop_the_run(tmp_path, monkeypatch, lua_code, expected_message):
    monkeypatch.setattr(sandbox, "EVENT_TIMEOUT_SECONDS", 0.2)
    result = run_job_text(tmp_path, build_script_job("run: |", f"  {lua_code}"), events=[{"n": 1}])
    assert result.exit_code == 3 and "<stdin>:1: Lua" in result.stderr and expected_message in result.stderr


def test_a_pattern_match_that_never_ends_stops_the_run(tmp_path):
    """In a process of its own, since nothing else can end the match."""
    filter_action = """filter: {condition: "('a'):rep(9999):find('.-.-.-.-.-b')"}"""
    (tmp_path / "job.yaml").write_text(build_job(filter_action, prefix="input: {echo: {event: x}}"))
    python_code = (
        f"import {sandbox.__name__} as lua; lua.EVENT_TIMEOUT_SECONDS = 0.1; "
        "from clinker_engine.cli.main import main; main()"
    )
    result = subprocess.run(
        [sys.executable, "-c", python_code, "run", "job.yaml"], cwd=tmp_path, capture_output=True, timeout=60
    )
    assert result.returncode == 3 and b"on one event" in result.stderr

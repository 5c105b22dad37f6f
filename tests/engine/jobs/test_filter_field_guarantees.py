"""Whether a filter guarantees the output's field. The check is compared with a run."""

import pytest

from tests.support.jobs import build_job, get_codes_and_marked_texts, run_job_text

OUTPUT_YAML = "output: {file: {path: out.txt, input-field: x}}\n"
MISSING_FIELD_WARNING = ("output-field-may-be-missing", "x")
CONDITIONS_TRUE_WITHOUT_FIELD = [
    *("is_null(x)", "nil == x", "x == nil", "x ~= y", "y ~= x", "'a' ~= x", "x ~= -1", "x ~= NULL", "x ~= true"),
    *("not x", "(x) == nil", "_E.x == nil", "y == 1 or x > 1", "len(x) == 0", "type(x) ~= 'string'"),
    *("tonumber(x) == nil", "(x or 0) < 5", "tonumber(x or 0) >= 0", "y and is_null(x)", "(x == 1) == false"),
]
CONDITIONS_FALSE_WITHOUT_FIELD = [
    *("x", "x ~= nil", "nil ~= x", "x == y", "x > 1", "-x < 1", "x + 1 ~= y", "#x ~= 3", "x .. 'a' ~= y"),
    *("not is_null(x)", "is_null(x) == false", "x and x ~= y", "x ~= nil and (y == 1 or y == 2)", "x == 1 or x == 2"),
    *("len(x) > 0", "type(x) == 'string'", "x:find('a') == nil", "string.find(x, 'a') == nil", "x.a ~= 1 and x"),
    *("(x or 0) > 5", "cond(x == 'a', true, false)", "not (x == nil)", "x == NULL", "tostring(x) ~= 'nil'"),
    *("not x ^ 2 == false", "tostring(x):find('%d')", "tonumber(x, 10) == nil"),
]


def has_missing_field_warning(filter_yaml):
    job_yaml = build_job("json:", f"filter: {{{filter_yaml}}}", suffix=OUTPUT_YAML)
    return MISSING_FIELD_WARNING in get_codes_and_marked_texts(job_yaml)


@pytest.mark.parametrize("condition", CONDITIONS_TRUE_WITHOUT_FIELD + CONDITIONS_FALSE_WITHOUT_FIELD)
def test_the_warning_appears_only_if_an_event_without_the_field_passes(tmp_path, condition):
    filter_yaml, is_true_without_field = f'condition: "{condition}"', condition in CONDITIONS_TRUE_WITHOUT_FIELD
    job_yaml = build_job(f"filter: {{{filter_yaml}}}", prefix="input: {echo: {json: true, event: '{\"y\": 1}'}}")
    assert bool(run_job_text(tmp_path, job_yaml).events) == is_true_without_field
    assert has_missing_field_warning(filter_yaml) == is_true_without_field


@pytest.mark.parametrize("filter_yaml", ["condition: x ~= nil", "how: {patterns: {x: a}}", "how: {schema: [x]}"])
def test_discard_until_guarantees_no_field(filter_yaml):
    assert not has_missing_field_warning(filter_yaml)
    assert has_missing_field_warning(f"{filter_yaml}, discard-until: true")


def test_discard_until_removes_no_field_from_later_events():
    actions = ("json:", "filter: {how: {schema: [x]}, discard-until: true}", "filter: {condition: y > 1}")
    assert get_codes_and_marked_texts(build_job(*actions)) == []


def test_a_long_condition_is_evaluated_without_recursion():
    condition = " or ".join(f"x == {number}" for number in range(1500))
    assert not has_missing_field_warning(f"condition: {condition}")
    assert has_missing_field_warning(f"condition: {condition} or y")

"""Diagnostics about test files."""

from clinker_engine.base.diagnostics import Rule

INVALID_TEST_TARGET = Rule(
    "invalid-test-target",
    "A test's target cannot be run",
    "`target` must name a pipeline, a composition or an action job that has no errors under the test's `channel` and "
    "`env`. Only a pipeline takes a `channel`, and only a composition takes `config`.",
)
INCOMPLETE_TEST = Rule(
    "incomplete-test",
    "A test lacks an expectation or an input",
    "A test needs `expect`, `dead_letters` or `error`. Every source that those depend on needs an entry under "
    "`given`, or a later node does, because a test never reads production data or the network.",
)
UNKNOWN_TEST_NAME = Rule(
    "unknown-test-name",
    "A test names something that its target lacks",
    "The keys of `given` and `expect` are nodes, `route.branch` or a composition's ports, and the keys of a row are "
    "that node's columns. At a sink they are the columns after `mapping`. `vars` and `config` take declared names.",
)

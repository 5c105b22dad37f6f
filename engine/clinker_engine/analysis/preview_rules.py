"""Diagnostics from a sample of the data, in the editor's preview and in `clinker check --data`."""

from clinker_engine.base.diagnostics import Rule, Severity

SAMPLE_ROWS_FAIL = Rule(
    "sample-rows-fail",
    "Sample rows fail here",
    (
        "The editor and `clinker check --data` run the first rows of each source through the pipeline, and some of "
        "them failed here. A run would stop at the first failure, or write those rows as dead letters under "
        "`strategy: continue`. The diagnostic names the first failed row."
    ),
    Severity.WARNING,
)
PREVIEW_STOPS = Rule(
    "preview-stops",
    "The preview stops here",
    (
        "The data cannot be read or processed as declared, so a run would stop here too. Later nodes are previewed "
        "with the rows before the error."
    ),
    Severity.WARNING,
)
REST_SOURCE_NOT_SAMPLED = Rule(
    "rest-not-sampled",
    "A REST source has no sample rows",
    (
        "Opening, checking or previewing a file never makes a request, so the nodes after this source are not checked "
        "against data. In the editor, the lens above the source fetches a sample once you confirm the host."
    ),
    Severity.INFORMATION,
)
TEST_FAILED = Rule(
    "test-failed",
    "A test fails",
    (
        "The editor runs a test file whenever it or its target is edited, and marks each expected value that differs "
        "from the result. If the new result is right, `clinker test --update` rewrites the expectation."
    ),
)

"""Evaluates a channel group's selector if it has method calls or arithmetic, which the front end cannot evaluate."""

from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.tree import FilterStatement
from clinker_engine.pipeline.overlays.selection import Labels
lazy from clinker_engine.runtime.cxl.standalone import run_standalone_program
lazy from clinker_engine.runtime.errors import EvaluationError
lazy from clinker_engine.runtime.log import RunLog


def evaluate_selector(program: CxlProgram, labels: Labels) -> bool:
    # The runtime imports are lazy, so that a run without such a selector does not load Polars here.
    assert program.expression, "a selector is one expression"
    filter_program = program._replace(statements=(FilterStatement(program.expression.span, program.expression),))
    try:
        return bool(run_standalone_program(filter_program, labels, RunLog()))
    except EvaluationError as error:
        raise ValueError(str(error)) from None

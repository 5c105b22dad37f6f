"""Reuses a checked CXL program when none of the columns that it mentions has changed.

Without this, each keystroke in a new `emit` would recheck every downstream node.
"""

from clinker_engine.cxl.environment import TypeEnvironment
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.syntax.parser import find_mentioned_names


def reuse_program(program: CxlProgram, environment: TypeEnvironment) -> CxlProgram | None:
    """Return `program` bound to `environment`, or None if checking it again could give another result."""
    previous_environment = program.environment
    if (
        program.diagnostics
        or program.modules
        or (previous_environment.schema.is_incomplete and not environment.schema.is_incomplete)
    ):
        return None
    if (
        environment._replace(schema=previous_environment.schema, find_module=previous_environment.find_module)
        != previous_environment
    ):
        return None
    mentioned_names = find_mentioned_names(program.fragment.text)
    old_columns = previous_environment.schema.columns
    new_columns = environment.schema.columns
    if list(map(old_columns.get, mentioned_names)) != list(map(new_columns.get, mentioned_names)):
        return None
    return program._replace(environment=environment)

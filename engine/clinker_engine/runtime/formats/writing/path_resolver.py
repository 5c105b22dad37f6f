"""Resolves a sink's path template in one run."""

from pathlib import Path, PurePath

from clinker_engine.base.graph_traversal import find_reachable
from clinker_engine.base.paths import find_path_error
from clinker_engine.pipeline.endpoints.endpoint import get_endpoint
from clinker_engine.pipeline.endpoints.path_templates import (
    PER_INPUT_FILE_TOKENS,
    PathToken,
    get_tokens,
    parse_path_template,
    render_path_template,
)
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.execution.operator import RunContext
from clinker_engine.runtime.execution.schedule import find_ancestors, get_non_lookup_input_names
from clinker_engine.runtime.formats.writing.sidecars import SHORT_HASH_LENGTH, compute_pipeline_hash
from clinker_engine.runtime.origins import RowOrigin
from clinker_engine.shapes import SpannedString

_NO_SOURCE_FILE_PLACEHOLDER = "merged"


class SinkPathResolver:
    def __init__(self, path_text: SpannedString, stage: PlanStage, run_context: RunContext) -> None:
        self._path_text = path_text
        self._template = parse_path_template(path_text)
        self._directory = get_endpoint(stage.checked_node).base_directory
        self._run_context = run_context
        self.is_per_input_file = any(token.name in PER_INPUT_FILE_TOKENS for token in get_tokens(self._template))
        stage_by_name = {plan_stage.name: plan_stage for plan_stage in run_context.plan.stages}
        row_source_stage_names = find_reachable(
            [stage.name], lambda name: get_non_lookup_input_names(stage_by_name[name])
        )
        self.input_file_origin_ids = [
            origin_id
            for origin_id, origin in enumerate(run_context.origins.entries)
            if origin.path and origin.source_name in row_source_stage_names
        ]
        """The `ORIGIN_COLUMN` of each input file whose rows can reach the sink."""
        self._ancestor_names = find_ancestors(run_context.plan, [stage.name])

    def resolve_path(self, origin: RowOrigin) -> Path:
        """Return the output path for rows from `origin`."""
        plan = self._run_context.plan
        rendered_path = render_path_template(self._template, lambda token: self._get_token_value(token, origin))
        if message := find_path_error(plan.workspace, plan.workspace_root, self._directory, rendered_path):
            raise RunError(f"Cannot write `{rendered_path}`. {message}", self._path_text.span)
        return self._directory / rendered_path

    def _get_token_value(self, token: PathToken, origin: RowOrigin) -> str:
        run_context = self._run_context
        match token.name:
            case "source_file":
                return origin.path.stem if origin.path else _NO_SOURCE_FILE_PLACEHOLDER
            case "source_path":
                path = PurePath(origin.display_path)
                return path.relative_to(path.anchor).as_posix() if origin.path else _NO_SOURCE_FILE_PLACEHOLDER
            case "source_name":
                source_names = [token.argument] if token.argument else self._ancestor_names
                stems = [
                    input_origin.path.stem
                    for input_origin in run_context.origins.entries
                    if input_origin.path and input_origin.source_name in source_names
                ]
                return stems[0] if len(stems) == 1 else ""
            case "pipeline_hash":
                digest = compute_pipeline_hash(run_context.plan)
                return digest if token.argument == "full" else digest[: int(token.argument or SHORT_HASH_LENGTH)]
        return {
            "channel": run_context.plan.channel_name,
            "batch_id": run_context.batch_id,
            "execution_id": run_context.execution_id,
            "timestamp": f"{run_context.start_time:%Y-%m-%dT%H-%M-%SZ}",
            "n": "",
        }[token.name]

"""Masks the secret values in rows, failures and errors before they are displayed or dead-lettered."""

import polars as pl

from clinker_engine.base.environment import SECRET_MASK
from clinker_engine.pipeline.edge import MAIN_PORT, Port
from clinker_engine.pipeline.endpoints.projection import CORRELATION_KEY_PREFIX
from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.pipeline.secrets import MaskByColumn, SecretFlow
from clinker_engine.runtime.batch import HIDDEN_PREFIX, Batch
from clinker_engine.runtime.error_handling.failures import Failure, FailureCategory
from clinker_engine.runtime.errors import RunError

MASKED_FAILURE_MESSAGE = f"This failed on a value that is computed from an environment variable: {SECRET_MASK}."


def mask_column(column: pl.Series, mask_text: str) -> pl.Series:
    """A string column that has `mask_text` wherever `column` is not null."""
    return column.is_null().replace_strict({True: None, False: mask_text}, return_dtype=pl.String)


def mask_batch(batch: Batch, masks: MaskByColumn) -> Batch:
    hidden_key_masks = {
        HIDDEN_PREFIX + name: mask_text for name, mask_text in masks.items() if name.startswith(CORRELATION_KEY_PREFIX)
    }
    return batch.with_columns(
        {
            name: mask_column(batch.get_column(name), mask_text)
            for name, mask_text in {**masks, **hidden_key_masks}.items()
            if batch.has_column(name)
        }
    )


def mask_secrets_in_failed_rows(secret_flow: SecretFlow, stage: PlanStage, rows: Batch) -> Batch:
    """Failed rows are usually those that `stage` received, but a source's or a sink's have its output columns."""
    return mask_batch(rows, _get_failed_row_masks(secret_flow, stage)) if secret_flow else rows


def mask_failure(secret_flow: SecretFlow, stage: PlanStage, failure: Failure) -> Failure:
    """Mask the message and the triggering value. The rows keep their values, since error handling may group by them."""
    masks, node = _get_failed_row_masks(secret_flow, stage), stage.checked_node.node
    is_evaluation_failure = failure.category is FailureCategory.TYPE_COERCION and not isinstance(
        node, SourceNode | SinkNode
    )
    is_secret_field = not is_evaluation_failure and failure.triggering_field in masks
    redacted_field_name = failure.triggering_field and secret_flow.environment.redact(failure.triggering_field)
    if failure.category is FailureCategory.VALIDATION:
        failure = _mask_triggering_values(failure) if is_secret_field else failure
    elif is_secret_field or (failure.span and secret_flow.is_in_secret_code(failure.span)):
        return _mask_triggering_values(failure)._replace(
            message=MASKED_FAILURE_MESSAGE, triggering_field=redacted_field_name
        )
    # A message can also quote the node's settings, such as a column's name or its `format`.
    settings_yaml = node.config.yaml.get("schema") if isinstance(node, SourceNode) else node.yaml
    if is_evaluation_failure or not (secret_names := secret_flow.find_secret_names(settings_yaml)):
        return failure._replace(triggering_field=redacted_field_name)
    if isinstance(failure.message, str):
        return failure._replace(
            message=secret_flow.environment.redact(failure.message, secret_names), triggering_field=redacted_field_name
        )
    messages = [message and secret_flow.environment.redact(message, secret_names) for message in failure.message]
    return failure._replace(message=pl.Series(messages, dtype=pl.String), triggering_field=redacted_field_name)


def _mask_triggering_values(failure: Failure) -> Failure:
    if failure.triggering_values is None:
        return failure
    return failure._replace(triggering_values=mask_column(failure.triggering_values, SECRET_MASK))


def mask_error(secret_flow: SecretFlow, stage: PlanStage, error: RunError) -> None:
    """Replace the message of `error` if it may quote a secret value of a row."""
    column_name = next(
        (
            column_name
            for column_name in _get_failed_row_masks(secret_flow, stage)
            if f"`{column_name}`" in error.message
        ),
        None,
    )
    if column_name and error.location:
        error.message = (
            f"The value of `{column_name}` is invalid here. It is computed from an environment variable: {SECRET_MASK}."
        )
    elif (error.span and secret_flow.is_in_secret_code(error.span)) or (
        error.code == "E319" and _has_secret_code(secret_flow, stage)
    ):
        error.message = MASKED_FAILURE_MESSAGE


def _has_secret_code(secret_flow: SecretFlow, stage: PlanStage) -> bool:
    programs = stage.checked_node.programs.values()
    return any(program.expression and secret_flow.get_span_mask(program.expression.span) for program in programs)


def _get_failed_row_masks(secret_flow: SecretFlow, stage: PlanStage) -> MaskByColumn:
    is_endpoint = isinstance(stage.checked_node.node, SourceNode | SinkNode)
    return {
        **(secret_flow.get_output_masks(Port(stage.name, MAIN_PORT)) if is_endpoint else {}),
        **secret_flow.get_input_masks(stage.name),
    }

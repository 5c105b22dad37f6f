"""Replaces the secret values in a trace with their masks."""

from clinker_engine.base.environment import SECRET_MASK
from clinker_engine.cxl import tree
from clinker_engine.pipeline.secrets import MaskByColumn, SecretFlow
from clinker_engine.runtime.cxl.recorder import StatementRecord
from clinker_engine.runtime.secrets import MASKED_FAILURE_MESSAGE
from clinker_engine.runtime.trace.model import Row
from clinker_engine.runtime.values import Value


def mask_row(row: Row, masks: MaskByColumn) -> Row:
    return {name: mask_value(value, masks.get(name)) for name, value in row.items()}


def mask_value(value: Value, mask_text: str | None) -> Value:
    return value if mask_text is None or value is None else mask_text


def mask_statement(secret_flow: SecretFlow, stage_name: str, record: StatementRecord) -> StatementRecord:
    mask_text = secret_flow.get_span_mask(record.syntax_node.span)
    if isinstance(record.syntax_node, tree.ModuleCall):
        variables = mask_row(record.variables, dict.fromkeys(record.variables, SECRET_MASK) if mask_text else {})
    else:
        config_scope = f"config:{stage_name.rpartition('.')[0]}"
        variable_masks = {
            f"${'config' if scope == config_scope else scope}.{name}": variable_mask
            for (scope, name), variable_mask in secret_flow.variable_masks.items()
        }
        variables = mask_row(record.variables, variable_masks)
    is_secret_message = record.error_message and (mask_text or secret_flow.is_in_secret_code(record.syntax_node.span))
    return record._replace(
        value=mask_value(record.value, mask_text),
        variables=variables,
        error_message=MASKED_FAILURE_MESSAGE if is_secret_message else record.error_message,
    )

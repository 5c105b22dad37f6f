"""CXL checked on its own, against a small fixed set of columns, variables and modules."""

from pathlib import Path

from clinker_engine.base.fragment import Fragment
from clinker_engine.base.source import SourceFile
from clinker_engine.base.span import apply_edits
from clinker_engine.base.symbols import Symbol, SymbolKind
from clinker_engine.cxl import types
from clinker_engine.cxl.check import check_condition, check_program
from clinker_engine.cxl.environment import CxlContext, DeclaredVariable, DocumentSchema, TypeEnvironment
from clinker_engine.cxl.modules import check_module
from clinker_engine.cxl.rules import UNKNOWN_NAME
from clinker_engine.cxl.schema import Column, Schema

TYPE_BY_COLUMN = {
    "name": types.STRING,
    "qty": types.INT,
    "price": types.FLOAT,
    "fee": types.DECIMAL,
    "paid": types.BOOL,
    "due": types.DATE,
    "seen": types.DATE_TIME,
    "tags": types.ARRAY,
    "extra": types.MAP,
    "raw": types.ANY,
    "rebate": types.make_nullable(types.INT),
    "ship.city": types.STRING,
}
INPUT_SCHEMA = Schema(
    Column(name, type, Symbol(SymbolKind.COLUMN, name, "p", "in")) for name, type in TYPE_BY_COLUMN.items()
)
MODULE_TEXT_BY_ID = {
    "lib.money": "let rate = 0.2\n# The tax on an amount.\nfn tax(amount) = amount * rate\nfn cap() = $vars.limit",
    "lib.text": "fn shout(text) = text.upper()",
}
CONDITION_CONTEXTS = (CxlContext.CONDITION, CxlContext.COMBINE_WHERE, CxlContext.CULL_RULE, CxlContext.LABEL_SELECTOR)


def make_fragment(text, file_name="code.cxl"):
    return Fragment.from_file(SourceFile(Path(file_name), text))


def find_module(module_id):
    if module_id not in MODULE_TEXT_BY_ID:
        return f"There is no module `{module_id}`."
    return check_module(make_fragment(MODULE_TEXT_BY_ID[module_id], module_id.replace(".", "/") + ".cxl"), find_module)


def make_environment(context=CxlContext.TRANSFORM, **overrides):
    def make_variable(scope, name, value_type):
        return {name: DeclaredVariable(value_type, Symbol(SymbolKind.VARIABLE, name, "p", scope))}

    is_combine = context in (CxlContext.COMBINE_WHERE, CxlContext.COMBINE_BODY)
    return TypeEnvironment(
        "p",
        "node",
        context,
        INPUT_SCHEMA,
        schema_by_qualifier={"a": INPUT_SCHEMA, "b": Schema([INPUT_SCHEMA.get("name"), INPUT_SCHEMA.get("due")])}
        if is_combine
        else {},
        group_keys=("name",),
        variables={
            "vars": make_variable("vars", "limit", types.INT) | make_variable("vars", "start", types.DATE),
            "record": make_variable("record", "score", types.INT),
        },
        source_variables_by_input={"web": make_variable("source", "code", types.STRING)},
        document_schemas=(DocumentSchema("in", {"head": {"batch": types.STRING}}, UNKNOWN_NAME),),
        find_module=find_module,
    )._replace(**overrides)


def check_cxl(text, context=CxlContext.TRANSFORM, **overrides):
    check = check_condition if context in CONDITION_CONTEXTS else check_program
    return check(make_fragment(text), make_environment(context, **overrides))


def list_diagnostics(text, context=CxlContext.TRANSFORM, **overrides):
    """The code and the underlined text of each diagnostic."""
    return [
        (diagnostic.rule.code, diagnostic.span.text) for diagnostic in check_cxl(text, context, **overrides).diagnostics
    ]


def apply_first_fix(text, context=CxlContext.TRANSFORM):
    """The text after the first fix of the first diagnostic."""
    return apply_edits(text, list(check_cxl(text, context).diagnostics[0].fixes[0].edits))

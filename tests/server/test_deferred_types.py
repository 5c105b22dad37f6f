"""The classes that `protocol/deferred_types.py` builds on first use must equal those of a plain import."""

import json
import subprocess
import sys

_DESCRIBE_TYPES_SCRIPT = """
import inspect, json, sys

if sys.argv[1] == "deferred":
    from clinker_lsp.protocol.deferred_types import import_deferred_types

    import_deferred_types()

import attrs
from lsprotocol import converters, types

converter = converters.get_converter()
classes = [value for value in vars(types).values() if isinstance(value, type) and "__attrs_attrs__" in vars(value)]
built_count = sum(isinstance(vars(lsp_class)["__attrs_attrs__"], tuple) for lsp_class in classes)
range_json = {"start": {"line": 1, "character": 2}, "end": {"line": 3, "character": 4}}
edit = types.TextEdit(converter.structure(range_json, types.Range), "text")
descriptions = {
    lsp_class.__name__: [
        [(field.name, str(field.type), repr(field.default), not field.validator) for field in attrs.fields(lsp_class)],
        list(inspect.signature(lsp_class).parameters),
        [base.__name__ for base in lsp_class.__bases__],
        lsp_class.__hash__ is None,
    ]
    for lsp_class in classes
}
behavior = [repr(edit), edit == attrs.evolve(edit), edit.range.start < edit.range.end, converter.unstructure(edit)]
print(json.dumps({"built_count": built_count, "descriptions": descriptions, "behavior": behavior}))
"""


def describe_types(import_mode):
    return json.loads(subprocess.check_output([sys.executable, "-c", _DESCRIBE_TYPES_SCRIPT, import_mode]))


def test_classes_are_built_on_first_use_and_equal_those_of_a_plain_import():
    deferred_description, plain_description = describe_types("deferred"), describe_types("plain")
    assert deferred_description.pop("built_count") < 20 < 500 < plain_description.pop("built_count")
    assert deferred_description == plain_description

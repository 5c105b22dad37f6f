"""Diagnostics about channels and groups."""

from clinker_engine.base.diagnostics import Rule

UNKNOWN_SETTING = Rule(
    "E113",
    "An overlay sets a setting that no call has",
    "A key under `config` is `call.setting`: the name of one composition node, at any depth, and one of its settings.",
)
FAILED_OPERATION = Rule(
    "E114",
    "An overlay's operation cannot be applied",
    (
        "Operations are applied in order. Each must refer to nodes that exist at that point, and an added node needs "
        "an unused name. A channel's target file can refer only to the base pipeline's nodes, and its `composition` "
        "key only to a file that the pipeline already uses. A group has neither restriction."
    ),
)
CHANGED_VARIABLE_TYPE = Rule(
    "E116",
    "An overlay changes a variable's type",
    "The pipeline's CXL is checked against the declared type, so an overlay repeats that type and gives a value of it.",
)
RESERVED_VARIABLE = Rule(
    "E117",
    "An overlay sets a built-in variable",
    "Members such as `$pipeline.name` and `$source.row` are set by the run, and cannot be overridden.",
)
VARIABLES_FOR_UNKNOWN_SOURCE = Rule(
    "E118", "An overlay sets variables of an unknown source", "Each key under `vars.source` is a source node's name."
)
UNKNOWN_SOURCE = Rule(
    "E230",
    "A patch refers to an unknown source",
    "A patch names a source node of the pipeline, or `call.source` for one in the body of a call.",
)
UNKNOWN_COLUMN = Rule("E231", "A patch changes a column that is not declared", "To declare one, write `{ add: ... }`.")
COLUMN_EXISTS = Rule("E232", "A patch adds a column that is already declared", "To change the column, omit `add`.")
RENAME_COLLIDES = Rule("E233", "A patch renames a column to a name in use", "Remove or rename the other column first.")
UNKNOWN_SPLIT = Rule(
    "E234", "A patch removes a split that does not exist", "The key is the `field` of one of the source's entries."
)
INVALID_OPTION = Rule(
    "E235", "A patch sets an invalid option", "Patched `options` follow the same rules as those in the pipeline."
)
NOT_A_COLUMN_LIST = Rule(
    "E237",
    "A column patch is applied to a schema that is not a list",
    "`schema` patches a list of columns. For a multi-record schema, use `records`.",
)
PATCH_FOR_OTHER_FORMAT = Rule(
    "E238",
    "A patch is for another format",
    "`group_section` and `set_section` patch X12 sources, and `split_fields` patches HL7 sources.",
)
REMOVES_UNDECLARED_ENTRY = Rule(
    "E239", "A patch removes a level, a field or a split that is not declared", "Remove the patch, or correct its name."
)
INCOMPLETE_X12_LEVEL_OR_HL7_SPLIT = Rule(
    "E240",
    "A patch leaves a level or a field split incomplete",
    "A new X12 level needs a `name`. A new HL7 split needs `components`, and its key is a field such as `f08`.",
)
NOT_MULTI_RECORD = Rule(
    "E241",
    "A layout patch is applied to a schema with no layouts",
    "`records` and `discriminator` patch a multi-record schema. For a list of columns, use `schema`.",
)
UNKNOWN_LAYOUT = Rule("E242", "A patch changes a layout that is not declared", "To declare one, write `{ add: ... }`.")
LAYOUT_EXISTS = Rule("E243", "A patch adds a layout that is already declared", "To change the layout, omit `add`.")
MIXED_DISCRIMINATOR = Rule(
    "E244",
    "A patched discriminator mixes a field and a byte range",
    "A discriminator has either a `field`, or a `start` with an optional `width`.",
)
DUPLICATE_LAYOUT_TAG = Rule(
    "E245", "A patch gives two layouts the same tag", "The tag selects a line's layout, so it must be unique."
)
UNDECLARED_VARIABLE = Rule(
    "undeclared-variable",
    "A channel overrides a variable that is not declared",
    "A channel can override only declared variables. Declare the variable in the pipeline first.",
)
INVALID_CHANNEL_TARGET = Rule(
    "channel-target",
    "A channel or a group does not target the pipeline",
    (
        "A `target` that ends in `.yaml` is a path, searched for from the channel's directory upward. Any other is "
        "an id from `[catalog.pipelines]`. The directory of such a channel has `channel.cfg.yaml`, with the "
        "channel's id as its `name`, and one file for each of its `targets`."
    ),
)
UNKNOWN_OR_DUPLICATE_GROUP = Rule(
    "unknown-group",
    "A group is unknown or defined twice",
    "Groups are the `.group.yaml` files under `group/`, or under `[group].root`. Each needs a unique `name`.",
)
FAILED_SELECTOR = Rule(
    "failed-selector",
    "A group's `match` condition fails on a channel",
    "`match` reads only labels. Every channel of the group's pipelines needs those labels, with compatible types.",
)

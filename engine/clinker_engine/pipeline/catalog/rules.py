"""Diagnostics about `clinker.toml`."""

from clinker_engine.base.diagnostics import Rule

TOML_SYNTAX = Rule(
    "toml-syntax",
    "The text is not valid TOML",
    'A string needs quotes, and so does a key that contains a dot: `"shop.orders" = "orders.yaml"`.',
)
INVALID_CATALOG_ENTRY = Rule(
    "catalog-entry",
    "A catalog entry is invalid",
    (
        "An id consists of names joined by dots, such as `shop.orders`. Its path is relative to the workspace root, "
        "has no `..`, and must exist. Two entries cannot refer to the same file."
    ),
)
NOT_IN_CATALOG = Rule(
    "not-in-catalog",
    "An id or a file is missing from the catalog",
    """Channels and groups find pipelines and compositions by id, so each needs an entry in `clinker.toml`, under
    `[catalog.channels]`, `[catalog.pipelines]` or `[catalog.compositions]`.""",
)

"""Imports lsprotocol so that attrs builds each of its 554 classes on first use, which saves a third of the start-up.

A session uses fewer than half of them. This depends on two details of the pinned lsprotocol, which a test verifies:
its classes have a bare `@attrs.define` and no base class, and `_hooks` resolves their types unless a flag is set.
"""

import sys
from importlib import import_module
from typing import Any

import attrs

_TYPES_MODULE_NAME = "lsprotocol.types"
_DEFERRED_ATTRIBUTE_NAMES = ("__init__", "__attrs_attrs__")
"""Creating an instance reads the first. attrs and cattrs read the second to inspect a class."""


class _DeferredAttribute:
    """A descriptor that builds its class, and so replaces itself. It is not thread-safe."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Any:
        for name in _DEFERRED_ATTRIBUTE_NAMES:
            delattr(owner, name)
        attrs.define(owner, slots=False)  # With slots, attrs would return another class.
        attrs.resolve_types(owner, sys.modules[_TYPES_MODULE_NAME].ALL_TYPES_MAP, {})
        return getattr(owner if instance is None else instance, self._name)


def _defer_class(lsp_class: type) -> type:
    for name in _DEFERRED_ATTRIBUTE_NAMES:
        setattr(lsp_class, name, _DeferredAttribute(name))
    return lsp_class


def import_deferred_types() -> None:
    """Call this before anything else imports lsprotocol."""
    define_class = attrs.define
    vars(attrs)["define"] = _defer_class
    try:
        import_module(_TYPES_MODULE_NAME)
    finally:
        attrs.define = define_class
    vars(import_module("lsprotocol._hooks"))["_resolved_forward_references"] = True

"""Interpreter settings that shorten the start-up of a command-line process."""

import gc
import sys

_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000
"""Imports and the JSON and XML readers allocate many acyclic objects, so the default threshold only costs time."""
_MAX_REUSED_ALLOCATION_BYTES = 9 * 1024**2
"""After glibc frees a block of this size, it reuses smaller ones instead of mapping new pages for each input window."""
_LAZY_PACKAGES = sys.stdlib_module_names | {"clinker_engine"}
"""Every import in these is lazy, so none of our modules may rely on the side effect of an import statement."""
_PARTLY_LAZY_PACKAGES = ("click", "lark", "polars")
"""In these, only imports of the standard library and of `_LAZY_POLARS_MODULES` are lazy."""
_LAZY_POLARS_MODULES = ("polars.catalog", "polars.convert", "polars.io", "polars.sql")


def configure_interpreter() -> None:
    """This affects the whole process, so only its entry point may call it."""
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    bytes(_MAX_REUSED_ALLOCATION_BYTES)
    sys.set_lazy_imports_filter(_is_lazy_import)
    sys.set_lazy_imports("all")


def _is_lazy_import(importer_name: str | None, module_name: str, _: tuple[str, ...] | None) -> bool:
    importer_package = (importer_name or "").partition(".")[0]
    if importer_package in _PARTLY_LAZY_PACKAGES:
        is_standard_library = module_name.partition(".")[0] in sys.stdlib_module_names
        return is_standard_library or module_name.startswith(_LAZY_POLARS_MODULES)
    return importer_package in _LAZY_PACKAGES

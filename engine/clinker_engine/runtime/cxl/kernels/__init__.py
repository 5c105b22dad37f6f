"""One kernel for each operator and method. Importing this package registers them in `dispatch`."""

from importlib import import_module

# An import statement may be lazy, and would then register nothing.
for _module_name in (
    "arithmetic",
    "collections",
    "comparison",
    "conversions",
    "dates",
    "introspection",
    "numbers",
    "paths",
    "strings",
):
    import_module(f"{__name__}.{_module_name}")

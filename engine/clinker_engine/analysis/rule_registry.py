"""Lists every declared `Rule` and `Difference`, by importing the modules that declare them."""

import pkgutil
from importlib import import_module

import clinker_engine
from clinker_engine.base.compatibility import DECLARED_DIFFERENCES, Difference
from clinker_engine.base.diagnostics import RULE_BY_CODE, Rule

FRONT_END_PACKAGES = ("base", "shapes", "cxl", "pipeline", "jobs", "analysis")


def list_rules() -> list[Rule]:
    """Upstream's codes in order, then the named codes."""
    _import_declaring_modules()
    return sorted(RULE_BY_CODE.values(), key=lambda rule: (rule.code[0].islower(), rule.code))


def get_rule(code: str) -> Rule:
    """Raises `KeyError` if no rule has this code."""
    if code not in RULE_BY_CODE:
        _import_declaring_modules()
    return RULE_BY_CODE[code]


def list_differences() -> list[Difference]:
    _import_declaring_modules()
    return sorted(DECLARED_DIFFERENCES, key=lambda difference: difference.topic.strip("`$").casefold())


def _import_declaring_modules() -> None:
    for package_name in FRONT_END_PACKAGES:
        package = import_module(f"{clinker_engine.__name__}.{package_name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)

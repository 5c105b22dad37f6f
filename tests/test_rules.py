import re
from pathlib import Path

from clinker_engine.analysis.rule_registry import list_rules


def test_each_diagnostic_code_is_named_by_a_test():
    words = set()
    for path in Path(__file__).parent.rglob("*"):
        if path.suffix in (".py", ".case") and "node_modules" not in path.parts:
            words.update(re.findall(r"[\w-]+", path.read_text("utf-8", errors="replace")))
    assert [rule.code for rule in list_rules() if rule.code not in words] == []

"""Serializes a pipeline with the block style that users write."""

import yaml

from scripts.differential.model import YamlConfig


class _AliasFreeDumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_string(dumper: _AliasFreeDumper, text: str) -> yaml.ScalarNode:
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style="|" if text.endswith("\n") else None)


def _represent_mapping(dumper: _AliasFreeDumper, mapping: YamlConfig) -> yaml.MappingNode:
    is_schema_column = (
        "name" in mapping and "type" in mapping and not mapping.keys() & {"config", "schema", "input", "inputs", "path"}
    )
    return dumper.represent_mapping("tag:yaml.org,2002:map", mapping.items(), flow_style=is_schema_column or None)


_AliasFreeDumper.add_representer(str, _represent_string)
_AliasFreeDumper.add_representer(dict, _represent_mapping)


def dump_yaml(document: YamlConfig) -> bytes:
    return yaml.dump(
        document, Dumper=_AliasFreeDumper, default_flow_style=None, width=10_000, allow_unicode=True, sort_keys=False
    ).encode()

"""The methods of paths. The separator is `/` on every platform."""

import polars as pl

from clinker_engine.runtime.cxl.dispatch import STRING_PARAMETER, kernel
from clinker_engine.runtime.values import choose, coalesce, make_constant
from clinker_engine.runtime.values.masks import set_null_unless


def _strip_trailing_separators(path: pl.Series) -> pl.Series:
    return path.str.replace(r"(?:/\.?)+$", "")


@kernel("file_name", STRING_PARAMETER)
def _get_file_name(path: pl.Series) -> pl.Series:
    name = _strip_trailing_separators(path).str.extract(r"[^/]+$", 0)
    return set_null_unless(name, ~name.is_in([".", ".."]))


@kernel("file_stem", STRING_PARAMETER)
def _get_file_stem(path: pl.Series) -> pl.Series:
    name = _get_file_name(path)
    return coalesce(name.str.extract(r"(?s)^(.+)\.[^.]*$"), name)


@kernel("extension", STRING_PARAMETER)
def _get_extension(path: pl.Series) -> pl.Series:
    return _get_file_name(path).str.extract(r"(?s)^.+\.([^.]*)$")


@kernel("parent", STRING_PARAMETER)
def _get_parent(path: pl.Series) -> pl.Series:
    stripped_path = _strip_trailing_separators(path)
    parent = _strip_trailing_separators(stripped_path.str.replace(r"[^/]+$", ""))
    return set_null_unless(
        choose((parent == "") & path.str.starts_with("/"), make_constant("/"), parent), stripped_path != ""
    )


@kernel("parent_name", STRING_PARAMETER)
def _get_parent_name(path: pl.Series) -> pl.Series:
    return _get_file_name(_get_parent(path))

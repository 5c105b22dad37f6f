"""Pipelines and the files around them: shapes, graph, schema flow, compositions and overlays."""

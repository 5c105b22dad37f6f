"""Thin pygls handlers, and the conversions between LSP and the plain data of the features."""

"""Following rows through a run over the whole input: forwards from a source, and backwards from a later node."""

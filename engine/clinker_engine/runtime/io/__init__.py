"""File selection, atomic outputs, locks and background threads."""

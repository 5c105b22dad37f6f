"""The workspace change type, and the text edits from which renames and code actions are built."""

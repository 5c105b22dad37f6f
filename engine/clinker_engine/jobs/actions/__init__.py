"""The options of each action, and its effects on the fields of an event."""

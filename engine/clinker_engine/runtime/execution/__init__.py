"""The batch loop, its schedule, and the interface of an operator."""

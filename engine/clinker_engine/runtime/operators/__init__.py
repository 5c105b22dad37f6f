"""One operator for each kind of node."""

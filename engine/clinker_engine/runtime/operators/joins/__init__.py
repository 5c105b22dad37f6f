"""Finding the rows of a combine's inputs that match, without forming their cross product."""

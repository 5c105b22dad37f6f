"""Editor features for action jobs. Keys, choices and their hovers come from the shapes, as for any file."""

"""Compositions: reusable groups of nodes in a `.comp.yaml` file, and the nodes that call them."""

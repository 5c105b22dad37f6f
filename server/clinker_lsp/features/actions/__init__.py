"""Code actions. `registry.get_code_actions` is the entry point; each other module provides one group of actions."""

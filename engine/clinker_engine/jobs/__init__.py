"""Action jobs: shapes and checks."""

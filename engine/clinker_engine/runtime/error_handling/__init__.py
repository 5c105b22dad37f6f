"""Failed rows: dead letters, correlation groups, rejected documents and error thresholds."""

"""Sources and sinks: their keys, their schemas, and the checks of what they read and write."""

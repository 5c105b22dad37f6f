"""The front end and the engine for Clinker pipelines, CXL and action jobs."""

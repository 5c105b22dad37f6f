"""The worker's tasks for the live preview. They share one pass of the rows through the pipeline."""

"""The pipeline: catalogue, fetch, screen, measure, commit."""

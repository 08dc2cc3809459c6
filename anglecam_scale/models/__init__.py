"""The screen, the leaf angle models and their engines. Imports neither Ray, DuckDB nor Polars."""

"""Photo bytes to pixels. Imports neither Ray, DuckDB nor Polars."""

"""Maize leaf-stem angles. Like `models`, this imports no Ray, DuckDB or Polars."""

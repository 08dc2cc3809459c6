"""Rendered plants with exact leaf angles."""

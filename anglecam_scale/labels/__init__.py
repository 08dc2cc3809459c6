"""Leaf labels: their files, the targets made from them, and the page on which they are set."""

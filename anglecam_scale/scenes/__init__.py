"""Rendered plant photos whose leaf angles are known exactly. Needs the `train` extra.

Space has z up. The camera looks at the origin, where the frame is about one unit wide.
"""

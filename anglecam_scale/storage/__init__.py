"""An output folder on a disk or an object store, with one writer at a time."""

"""Reading a sweep's output."""

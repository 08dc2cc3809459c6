"""One HTML page that shows an output and needs nothing else."""

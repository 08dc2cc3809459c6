"""Fixed cameras over time, and laser scans to check them against."""

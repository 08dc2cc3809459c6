#!/usr/bin/env python3
"""Measures maize leaf angles on a Ray cluster; with no arguments, on a few packaged renders.

ray job submit jobs/maize_sweep.py
ray job submit jobs/maize_sweep.py trial.toml
ray job submit -- jobs/maize_sweep.py s3://my-bucket/photos --out s3://my-bucket/angles
"""

from anglecam_scale.cli import job

if __name__ == "__main__":
    job.main(actor="maize")

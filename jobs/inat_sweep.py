#!/usr/bin/env python3
"""Sweeps iNaturalist photos on a Ray cluster; with no arguments, the packaged sample.

ray job submit jobs/inat_sweep.py
ray job submit jobs/inat_sweep.py sweep.toml
ray job submit -- jobs/inat_sweep.py inat --taxon Quercus --out s3://my-bucket/oaks
"""

from anglecam_scale.cli import job

if __name__ == "__main__":
    job.main()

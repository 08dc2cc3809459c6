#!/usr/bin/env python3
"""Sweeps GBIF photos on a Ray cluster: from a search, unless a source is given.

ray job submit jobs/gbif_sweep.py sweep.toml
ray job submit -- jobs/gbif_sweep.py --taxon Cycas --out s3://my-bucket/cycads
ray job submit -- jobs/gbif_sweep.py gbif-download --taxon Quercus --out s3://my-bucket/oaks
"""

from anglecam_scale.cli import job

if __name__ == "__main__":
    job.main(default_source="gbif")

"""The training rows, in memory or on Dask: read, surveyed and encoded as shards."""

"""Runs kernels over shards of rows. Shards never depend on the number of threads."""

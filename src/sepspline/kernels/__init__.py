"""Compiled loops over a block of rows. They hold no policy and allocate nothing."""

"""From columns to the cells that kernels read, and between bases."""

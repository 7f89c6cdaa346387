"""The automatic fit: cross-validated candidates, early stopping, stacking and merging."""

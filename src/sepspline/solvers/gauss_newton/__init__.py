"""The paper's solver."""

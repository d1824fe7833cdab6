"""Adaptive mode: short memories beside the long one, trusted as far as recent labels bear them out."""

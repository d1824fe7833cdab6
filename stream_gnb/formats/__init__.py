"""Bytes to named columns. It knows nothing of the model."""

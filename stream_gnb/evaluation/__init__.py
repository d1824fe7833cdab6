"""Judging models: test-then-train beside River, its report, and what a saved model has learned."""

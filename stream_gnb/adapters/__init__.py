"""The model in other libraries' terms. Translation only: no arithmetic."""

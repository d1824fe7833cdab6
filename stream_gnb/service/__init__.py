"""What a long-running process needs: a supervisor, metrics, an endpoint, logs and signals."""

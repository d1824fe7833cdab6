"""Servers on 127.0.0.1 for trials and tests, and the JVM that runs them."""

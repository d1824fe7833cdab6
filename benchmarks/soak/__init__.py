"""The fault runs that are too long for the test suite, on real brokers. A broken invariant fails the run."""

"""CSV, TSV and their kin. Start at `reading.py`."""

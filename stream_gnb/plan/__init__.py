"""What each field is, how that is guessed, and how a value reads. Once, for every source."""

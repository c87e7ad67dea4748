"""One actor for each run, and what it does for its process."""

"""A run's report: what it says, and how it is worded."""

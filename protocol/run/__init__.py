"""A run's rules: its state, and which events follow from each message."""

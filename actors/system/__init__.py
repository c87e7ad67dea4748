"""OS processes: starting them, owning them, and keeping their output."""

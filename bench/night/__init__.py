"""A night of `backlog`, on a real project with real agents."""

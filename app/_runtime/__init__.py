"""A supervisor put together for the daemon or for a program, and the processes that it knows."""

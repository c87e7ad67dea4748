"""Dispatching a task to an agent or a shell."""

"""Holding a host: its session, the decision at a stop, and what its model is told."""

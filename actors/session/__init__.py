"""The hosts' conversations: their hooks, alerts and shared work."""

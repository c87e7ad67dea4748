"""What an agent's folder is built from. Nothing here knows one agent from another."""

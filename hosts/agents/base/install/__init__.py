"""Installing Creche in an agent's settings, and taking it out again."""

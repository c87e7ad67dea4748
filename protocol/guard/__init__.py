"""What keeps a check honest: which paths are protected from the work that it judges."""

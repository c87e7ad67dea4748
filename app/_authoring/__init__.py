"""Help with writing a process: the brief that teaches it, and the lint of `creche check`."""

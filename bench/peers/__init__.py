"""The other systems: how each is installed, and how it is given the same work as Creche."""

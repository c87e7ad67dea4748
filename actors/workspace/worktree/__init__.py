"""Private copies of a project: how one is made, applied, landed and removed."""

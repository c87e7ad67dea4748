"""The client's side of the wire: reaching a supervisor, and calling it."""

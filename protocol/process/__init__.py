"""A process's side: the `ctx` that it is given, and how it is stepped and replayed."""

"""Running users' code. The worker imports this package, so it must not import trio."""

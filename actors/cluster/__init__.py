"""Several supervisors on one PostgreSQL store."""

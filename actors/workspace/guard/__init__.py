"""The guard, which runs a check again on a copy with the protected paths as they were."""

"""A run's work on files: checkpoints, guarded checks and worktrees."""

"""An agent as the doer of a task: starting its program, and reading what it prints."""

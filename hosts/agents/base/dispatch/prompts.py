"""What several agents need done to a prompt, so that they take it as text."""


def without_command(prompt: str) -> str:
    """The prompt, with a heading if a slash at its start would run one of the agent's commands."""
    return f"Task:\n{prompt}" if prompt.lstrip().startswith("/") else prompt

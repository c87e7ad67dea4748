"""The command that shows a whole run."""

import click


@click.command()
@click.option(
    "--host", type=click.Choice(["claude-code", "codex"]), help="A real agent as the host."
)
@click.option("--reviewer", metavar="AGENT", help="A real agent as the reviewer.")
def demo(host: str | None, reviewer: str | None) -> None:
    """See a whole run in a scratch project.

    With no flags, scripted programs play both agents: it asks nothing and spends nothing. A real
    agent uses your login, and your settings are not changed.

    \b
    creche demo --host claude-code --reviewer codex
    """
    from creche._demo.show import perform

    perform(host, reviewer)

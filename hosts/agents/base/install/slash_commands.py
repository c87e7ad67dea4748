"""The commands that a person types in a host, such as `/creche:ship`, in each form that hosts take.

Only the person can call one, so a session pays no tokens for those that it does not use.
"""

import json
from pathlib import Path
from typing import NamedTuple

from creche.hosts.agents.base.install.additions import MARK, OwnFile

_NOTICE = f"{MARK}, which replaces any edit."
_TOOLS = (
    "Use the tools of the MCP server `creche`. If you have none, do not do the work without them: "
    "tell the person to try again in a moment, and then to run `creche doctor`."
)


class SlashCommand(NamedTuple):
    """One thing to ask of Creche, as a prompt for the host's model."""

    name: str
    hint: str  # What to type after it.
    description: str
    steps: str

    def prompt(self, arguments: str | None) -> str:
        """The prompt, with the host's placeholder for `arguments` if it has one."""
        words = f"\n\nThe person's words: {arguments}" if arguments else ""
        return f"{_TOOLS} {self.steps}{words}\n"


def _start(process: str, inputs: str) -> str:
    return (
        f'Call `run_start` with the process "{process}" and these `inputs`, taken from the '
        f"person's words: {inputs} If they ask for more, `process_context` lists the other inputs. "
        "Then do as each reply says."
    )


_CHECK = (
    "`check`, the command that runs the tests. Leave out any input that they do not name, since "
    "the project's settings may give it. If the reply says that one is missing, find the project's "
    "own, and ask only for what you cannot find out."
)
_PLAN = (
    "If the person gives a goal or a spec, and no list of tickets, offer to have one written. "
    'If they agree, call `run_start` with the process "plan" and these `inputs`: `goal`, their '
    "words, and `tickets`, if they or .creche/config.toml name that file. Do as each reply says, "
    "then show them the list to edit, and start no work on it until they say so."
)
COMMANDS = (
    SlashCommand(
        "ask",
        "AGENT... QUESTION",
        "Ask other coding agents for their opinion",
        "Call `agent_ask` with the `agents` that the person names, and their question as `prompt`. "
        "If they name none, `process_context` lists the agents. Those can read the project but not "
        "this conversation, so add what they need to know. Pass on what each one said.",
    ),
    SlashCommand(
        "until",
        "GOAL [CHECK]",
        "Work on a goal until a command really passes",
        _start("until", f"`goal`, what to achieve, and {_CHECK}"),
    ),
    SlashCommand(
        "ship",
        "CHANGE [CHECK]",
        "Plan a change, build it, test it and have another agent review it",
        _start("ship", f"`goal`, the change to make, and {_CHECK}"),
    ),
    SlashCommand(
        "review",
        "[BASE] [FOCUS]",
        "Have other agents review the changes",
        _start(
            "review", "`base`, a branch or commit, `focus`, and `agents`, a list. All optional."
        ),
    ),
    SlashCommand(
        "backlog",
        "[TICKETS | GOAL] [CHECK]",
        "Work through tickets, and land them on one branch",
        f"{_PLAN} Otherwise: "
        + _start("backlog", f"`tickets`, the path of a list or a folder of them, and {_CHECK}"),
    ),
    SlashCommand(
        "status",
        "[RUN]",
        "Show where the Creche run stands",
        "Call `run_status`, with a `runId` if the person gives one. Tell them briefly what the run "
        "is doing, what it has cost, its warnings, and whether it needs them. Start nothing.",
    ),
)


def as_markdown(folder: Path, prefix: str = "", arguments: str = "$ARGUMENTS") -> list[OwnFile]:
    """A Markdown file for each command. `arguments` is the host's placeholder for them."""
    files = []
    for command in COMMANDS:
        text = _front_matter(command) + command.prompt(arguments)
        files.append(OwnFile(folder / f"{prefix}{command.name}.md", text, MARK))
    return files


def as_toml(folder: Path) -> list[OwnFile]:
    """A TOML file for each command."""
    files = []
    for command in COMMANDS:
        text = (
            f"# {_NOTICE}\n"
            f"description = {json.dumps(command.description)}\n"
            f"prompt = {json.dumps(command.prompt('{{args}}'))}\n"
        )
        files.append(OwnFile(folder / f"{command.name}.toml", text, MARK))
    return files


def as_skills(folder: Path) -> list[OwnFile]:
    """A skill for each command. They are the same for every host, since people link the folders."""
    files = []
    for command in COMMANDS:
        name = f"creche-{command.name}"
        text = _front_matter(command, name=name) + command.prompt(None)
        policy = f"# {_NOTICE}\npolicy:\n  allow_implicit_invocation: false\n"
        files.append(OwnFile(folder / name / "SKILL.md", text, MARK))
        files.append(OwnFile(folder / name / "agents" / "openai.yaml", policy, MARK))
    return files


def _front_matter(command: SlashCommand, **more: str) -> str:
    fields = more | {"description": command.description, "argument-hint": command.hint}
    lines = "".join(f"{key}: {json.dumps(value)}\n" for key, value in fields.items())
    return f"---\n{lines}disable-model-invocation: true\n# {_NOTICE}\n---\n\n"

"""Runs a script of ours inside an agent that is built on Node.js, before the agent's own code.

NODE_OPTIONS names the script, so a launcher such as `npx` passes it on. The agent's own process
takes it out of that variable again, to keep it from the project's commands.
"""

from pathlib import Path

from creche.actors.system.contexts import ExecContext
from creche.hosts.agents.base.dispatch.reader import Reader

_START = """\
if (!process.argv.includes("--output-format=stream-json")) return; // It has only inherited this.
if (%s) {
  process.env.NODE_OPTIONS = process.env.NODE_OPTIONS.replace(/ ?--require="[^"]*"$/, "");
}
"""


def preloading(script: str, scratch: str, context: ExecContext, *, is_agent: str) -> dict[str, str]:
    """The environment in which `script` runs, and the stream tells why each reply has ended.

    `is_agent` is a condition in JavaScript, which tells the agent's process from its launchers.
    """
    watcher = Path(__file__).with_name("replies.cjs").read_text()
    file = Path(scratch, "preload.cjs")
    file.write_text(_START % is_agent + watcher + script)
    return {"NODE_OPTIONS": f'{context.env.get("NODE_OPTIONS", "")} --require="{file}"'}


def warn_if_unwatched(reader: Reader, agent: str) -> None:
    """Say so, if an answer has come without a word from the script."""
    if reader.answer and not reader.has_finish_reason:
        reader.warn(
            f"{agent} did not say why its answer ended, so that may have been cut off. "
            "See that its `command` passes on NODE_OPTIONS, or else update Creche."
        )

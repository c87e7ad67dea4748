"""Tools that run commands: any in the sandbox, or the task's check where there is none."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import msgspec
import trio

from creche.actors.adapter.interface import AgentCheck
from creche.actors.system.command import Command
from creche.actors.system.contexts import ExecContext
from creche.actors.system.sandbox.policy import Sandbox
from creche.actors.workspace.guard.own_builds import overlays
from creche.actors.workspace.guard.redirection import Retargeting
from creche.hosts.agents import guarded
from creche.hosts.agents.base.dispatch.checkouts import original_of
from creche.hosts.agents.base.dispatch.reader import Reader
from creche.hosts.agents.toolbox.denials import Denial, denies
from creche.hosts.agents.toolbox.server import ServedTool, ToolReply, failure
from creche.protocol.base.errors import PassingFailure
from creche.protocol.base.text import end_of_output
from creche.protocol.journal.effects import ShellRequest
from creche.protocol.journal.tasks import ShellResult

_USUAL_TIMEOUT_S = 600
_LONGEST_TIMEOUT_S = 3600
_OUTPUT_CHARS = 16_000  # Agents cut a longer result themselves, and some lose its end.
_Seconds = Annotated[int, msgspec.Meta(description="Seconds after which it is stopped.")]


class _Timed(msgspec.Struct, frozen=True, kw_only=True):
    timeout: _Seconds = _USUAL_TIMEOUT_S


class _Script(_Timed, frozen=True):
    command: str


@dataclass(frozen=True)
class ShellTool:
    """Runs any command that the person has not denied, in `sandbox`."""

    context: ExecContext
    sandbox: Sandbox
    denials: Sequence[Denial]
    reader: Reader

    @property
    def tool(self) -> ServedTool:
        network = "the network" if self.sandbox.network else "no network but its own localhost"
        description = (
            "Run a bash command, such as the project's tests, and get the end of its output. "
            "This is your only shell: use it wherever your instructions name another. "
            f"Each command starts anew in {self.context.cwd}, with no input, and in a sandbox. "
            f"It has {network}. It may write to the project, to tools' caches, and to /tmp, which "
            "your other tools do not see. It may not write to .env, .creche or agents' settings, "
            "and a blank one of those is only a placeholder. What it starts in the background "
            "ends with it, so start a server and its client in one command."
        )
        return ServedTool("bash", description, _Script, self._call)

    async def _call(self, script: _Script) -> ToolReply:
        if "\0" in script.command:
            return failure("A command cannot hold a NUL character.")
        if denies(self.denials, script.command):
            self.reader.deny(script.command)
            self.reader.warn("a command was refused by a `deny` rule in the agent's own settings.")
            return failure("The person's settings deny this command. Go on without it.")
        sandbox = guarded.sandbox_of(replace(self.context, sandbox=self.sandbox))
        shell = shutil.which("bash", path=self.context.env.get("PATH")) or "/bin/sh"
        request = ShellRequest([shell, "-c", script.command])
        return await _run(request, replace(self.context, sandbox=sandbox), script.timeout)


def check_tool(check: AgentCheck, context: ExecContext) -> ServedTool:
    """The tool that runs `check`, and takes no other command."""

    async def run(asked: _Timed) -> ToolReply:
        async with check.ports:
            return await _run(
                ShellRequest(_on_own_files(check.command, context)), context, asked.timeout
            )

    description = f"Run `{check.command}`, and get the end of its output. No other command can run."
    return ServedTool("run_check", description, _Timed, run)


def _on_own_files(command: str, context: ExecContext) -> str | list[str]:
    """A check whose paths into the person's checkout lead to the worktree, as in Creche's own."""
    if not (context.worktree and context.workspace):
        return command
    original = str(original_of(Path(context.worktree), Path(context.workspace)))
    retargeting = Retargeting(context.env, original, context.worktree, if_present=True)
    return overlays.in_command(retargeting.of_command(command), context.env)


async def _run(request: ShellRequest, context: ExecContext, timeout_s: int) -> ToolReply:
    """What a command has printed, and how it has ended."""
    timeout_s = min(timeout_s if timeout_s > 0 else _USUAL_TIMEOUT_S, _LONGEST_TIMEOUT_S)
    # The log is the agent's stream, which tells of this result in its turn.
    command = Command(request, replace(context, log=lambda _: None))
    result = None
    try:
        with trio.move_on_after(timeout_s):
            result = await command.run()
    except PassingFailure as problem:  # The agent is still at work, and can try again.
        return failure(f"It did not run: {problem}.")
    output = _end_of(command, result, context)
    if result and result.ok:
        return ToolReply(output or "It printed nothing, and exited with 0.")
    if result:
        ending = f"It exited with {result.exit_code}."
    else:
        ending = f"It was stopped after {timeout_s} s. If it needs longer, raise `timeout`."
    explanation = context.sandbox.explain(output) if context.sandbox else None
    return failure("\n".join(filter(None, [output, ending, explanation])))


def _end_of(command: Command, result: ShellResult | None, context: ExecContext) -> str:
    stdout = command.stdout.text
    stderr = result.stderr if result else command.stderr.text
    if len(stdout + stderr) > _OUTPUT_CHARS:  # The log could not hide half of a secret.
        stdout, stderr = map(context.secrets.hide, (stdout, stderr))
    return end_of_output(stdout, stderr, _OUTPUT_CHARS, rest="the part that is left out")

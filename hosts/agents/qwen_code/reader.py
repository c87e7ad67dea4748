"""Follows one launch of Qwen Code: gives it the prompt, and answers its requests for permission."""

import os

from creche.actors.adapter.interface import AgentJob, AgentReport
from creche.hosts.agents.base.dispatch import facts
from creche.hosts.agents.base.dispatch.failures import CUT_OFF
from creche.hosts.agents.base.dispatch.prompts import without_command
from creche.hosts.agents.base.dispatch.reader import Reader
from creche.hosts.agents.confinement import may_edit, refusal
from creche.hosts.agents.qwen_code import stream
from creche.hosts.agents.toolbox.server import SERVER_NAME

_READING_TOOLS = ("read_file", "grep_search", "glob", "list_directory", "zoom_image")
_PATH_ARGUMENTS = {"write_file": "file_path", "edit": "file_path", "notebook_edit": "notebook_path"}
_NOTE = "\n\n(A backslash was put before each at sign above. It is not part of the text.)"


class QwenCodeReader(Reader):
    """Our side of its control protocol."""

    event_type = stream.QwenCodeEvent
    is_polled = True  # While it retries, only its session file says so.
    _counts_tokens = False  # Its provider does.
    _awaits_model = False  # It has its tools' results, and no reply to them yet.

    def __init__(self, agent: str, job: AgentJob, report: AgentReport, cwd: str) -> None:
        super().__init__(agent, job, report)
        self._cwd = cwd
        self.has_more_to_say = True
        self._request("initialize")

    @property
    def awaited_in_background(self) -> int:
        return 0 if self._awaits_model else self.background_tasks

    def read(self, fact: facts.Fact) -> None:
        match fact:
            case stream.ControlAccepted():
                self._go_on(fact)
            case stream.ControlRefused(reason):
                self.give_up("unsupported", reason)
            case stream.AsksToUseTool():
                self._decide(fact)
            case stream.BackgroundTaskStarted():
                self.background_tasks += 1
            case stream.BackgroundTaskEnded():
                self.background_tasks = max(self.background_tasks - 1, 0)
            case facts.ToolResult() | facts.Replied():
                self._awaits_model = isinstance(fact, facts.ToolResult)
                super().read(fact)
            case stream.StoppedUncounted() if self._counts_tokens and self.cut == CUT_OFF:
                pass  # It has failed to get the rest of the answer, and pretends that it has.
            case facts.Stopped():
                self._counts_tokens = not isinstance(fact, stream.StoppedUncounted)
                super().read(fact)
            case facts.Retry() if self.finished:
                pass  # The session file may lag behind the stream.
            case facts.Finished():
                self.background_tasks = 0
                self.stop_sending()
                super().read(fact)
            case stream.FinalAnswer(text):
                self.say(text)
            case _:
                super().read(fact)

    def _request(self, subtype: str, **fields: str) -> None:
        request = {"subtype": subtype, **fields}
        self.send_line({"type": "control_request", "request_id": subtype, "request": request})

    def _go_on(self, accepted: stream.ControlAccepted) -> None:
        """Send what comes next, of `initialize`, `set_effort` and the prompt."""
        match accepted.request_id:
            case "initialize" if self.job.effort:
                self._request("set_effort", effort=self.job.effort)
            case "set_effort" if not accepted.is_applied:
                self.give_up("unsupported", "its settings for the model rule out an `effort`")
            case "initialize" | "set_effort":
                prompt = {"role": "user", "content": _as_plain_text(self.job.prompt)}
                self.send_line({"type": "user", "message": prompt})

    def _decide(self, request: stream.AsksToUseTool) -> None:
        if self._allows(request.tool, request.arguments):
            decision = {"behavior": "allow"}
        else:
            self.deny(facts.call_label(request.tool, request.arguments))
            decision = {"behavior": "deny", "message": refusal(self.job.access)}
        response = {"subtype": "success", "request_id": request.request_id, "response": decision}
        self.send_line({"type": "control_response", "response": response})

    def _allows(self, tool: str, arguments: object) -> bool:
        if self.job.access == "full" or tool in _READING_TOOLS:
            return True
        if self.job.access != "edit" or not isinstance(arguments, dict):
            return False
        if tool.startswith(f"mcp__{SERVER_NAME}__"):
            return True
        path = arguments.get(_PATH_ARGUMENTS.get(tool))
        if not isinstance(path, str) or not os.path.isabs(path):
            return False
        # It strips spaces and backslashes from a path, which makes it another.
        is_exact = path == path.strip() and "\\" not in path
        return is_exact and may_edit(self._cwd, path)


def _as_plain_text(prompt: str) -> str:
    """The prompt, kept from being read for commands and mentions.

    Qwen Code inlines the file behind `@name`, and puts a space before any other `@`.
    """
    prompt = without_command(prompt)
    if "@" not in prompt:
        return prompt
    return prompt.replace("@", "\\@") + _NOTE

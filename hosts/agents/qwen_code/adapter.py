"""Qwen Code as a dispatch target."""

import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from creche.actors.adapter.interface import AgentJob, AgentReport
from creche.actors.system.contexts import ExecContext
from creche.actors.system.exchange import Launch
from creche.hosts.agents.base.dispatch import own_settings
from creche.hosts.agents.base.dispatch.files import scratch_folder, user_home
from creche.hosts.agents.base.dispatch.preload import preloading, warn_if_unwatched
from creche.hosts.agents.base.dispatch.program import flags_of
from creche.hosts.agents.base.dispatch.session_file import SessionFile
from creche.hosts.agents.base.host.dialect import Json
from creche.hosts.agents.guarded import PAST_BLANK_DOTENV
from creche.hosts.agents.qwen_code import instructions
from creche.hosts.agents.qwen_code.reader import QwenCodeReader
from creche.hosts.agents.qwen_code.stream import QwenCodeEvent, QwenCodeRecord
from creche.hosts.agents.toolbox.adapter import ToolboxAdapter
from creche.hosts.agents.toolbox.denials import Denial, denials_in
from creche.protocol.journal.tasks import Access

_HEADLESS = ("--input-format=stream-json", "--output-format=stream-json", "--chat-recording")
_ONE_PROCESS = {"QWEN_CODE_NO_RELAUNCH": "true"}  # Starts sooner.
_SYSTEM_SETTINGS = (
    "/Library/Application Support/QwenCode/settings.json"
    if sys.platform == "darwin"
    else "/etc/qwen-code/settings.json"
)
_DEFAULTS = "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
_SHELL_NAMES = ("Bash", "Shell", "ShellTool", "run_shell_command")
# These wait for a person, or for a later hour.
_INTERACTIVE_TOOLS = (
    *("ask_user_question", "enter_plan_mode", "exit_plan_mode"),
    *("cron_create", "cron_list", "cron_delete", "loop_wakeup"),
)
# It takes no list of the tools to keep. Some of these act without asking.
_UNCONFINED_TOOLS = (
    *("run_shell_command", "monitor", "exec", "agent", "list_agents", "send_message", "task_stop"),
    *("skill", "workflow", "tool_search", "tool_call", "enter_worktree", "exit_worktree"),
    *("save_memory", "artifact", "record_artifact", "report_findings", "image_gen", "web_fetch"),
    *("get_goal", "update_goal", "read_mcp_resource"),
)
# As it starts, it rewrites a project's settings to add a version. It goes on if it cannot.
_KEEP_SETTINGS = """\
const fs = require("node:fs"), write = fs.writeFileSync;
const settings = require("node:path").resolve(".qwen/settings.json");
fs.writeFileSync = (file, ...rest) => {
  if (String(file).startsWith(settings)) throw new Error("Creche keeps this file as it is");
  return write(file, ...rest);
};
require("node:module").syncBuiltinESMExports();
"""
# Its own launcher starts a second process, which does the work.
_IS_AGENT = "process.env.QWEN_CODE_LAUNCHER_PID === String(process.ppid)"
_KEYS = {
    "openai": "OPENAI_API_KEY",
    "openai-responses": "OPENAI_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
    "gemini": "GEMINI_API_KEY",
    "vertex-ai": "GOOGLE_API_KEY",
}
_PROVIDERS = (*_KEYS, "qwen-oauth")


class QwenCodeAdapter(ToolboxAdapter):
    """Runs a job with `qwen`, which asks on its standard streams before each edit."""

    name = "qwen-code"
    display_name = "Qwen Code"
    command = ("qwen",)
    npm_package = "@qwen-code/qwen-code"
    event_type = QwenCodeEvent
    own_shell = "run_shell_command"
    how_to_install = "Run `npm install -g @qwen-code/qwen-code`"
    login_depends_on_model = True  # A key alone will do then.
    how_to_log_in = (
        "Run `qwen` and type /auth, or set OPENAI_API_KEY, OPENAI_BASE_URL, OPENAI_MODEL"
    )

    async def run(self, job: AgentJob, context: ExecContext, report: AgentReport) -> None:
        argv = [*self.command, *_HEADLESS, *self._choices(job)]
        argv += self._confinement(job.access, context)
        settings = own_settings.merged(*_layers(context))
        argv += instructions.flags(job.access, _own_folder(context), settings, context)
        reader = QwenCodeReader(self.name, job, report, context.cwd)
        reader.session_file = self.session_file(context)
        with scratch_folder() as scratch:
            env = _ONE_PROCESS | _place_of_sessions(context)
            script = PAST_BLANK_DOTENV
            if job.access == "full":
                env |= _without_our_server(context, scratch)
            else:
                script += _KEEP_SETTINGS
                argv.append("--no-openai-logging")  # It would log into the project,
                env["QWEN_TELEMETRY_OUTFILE"] = ""  # and append to any file that a setting names.
            env |= preloading(script, scratch, context, is_agent=_IS_AGENT)
            async with self.toolbox(context, reader) as server:
                if server:
                    server.marks_failures = False  # Its model would get each twice, as JSON.
                    entry = server.entry(alwaysLoadTools=True)
                    argv.append(f"--mcp-config={json.dumps(entry)}")
                    env["QWEN_CODE_MCP_TOOL_IDLE_TIMEOUT_MS"] = "0"  # Or a call has five minutes.
                await self.follow(context, Launch(argv, env), reader)
        warn_if_unwatched(reader, self.name)

    def instruction_files(self, context: ExecContext) -> Sequence[str]:
        return instructions.patterns(own_settings.merged(*_layers(context)))

    def interactive(self, job: AgentJob, context: ExecContext) -> Launch:
        return Launch([*self.command, *self._choices(job)], _place_of_sessions(context))

    def session_file(self, context: ExecContext) -> SessionFile:
        return SessionFile(
            _runtime_folder(context), "projects/*/chats/{}.jsonl".format, QwenCodeRecord
        )

    def denied_commands(self, context: ExecContext) -> Sequence[Denial]:
        return denials_in(_denials(context), _SHELL_NAMES)

    async def is_authenticated(self, context: ExecContext) -> bool:
        # It has no status command, and takes seconds to start.
        settings = own_settings.merged(*_layers(context))
        variables = {**settings.get("env", {}), **context.env}
        names = {name for name, value in variables.items() if value}
        names |= own_settings.dotenv_names(_dotenv_files(context))
        match settings.get("security", {}).get("auth"):
            case {"selectedType": "qwen-oauth"}:
                return (_own_folder(context) / "oauth_creds.json").exists()
            case {"selectedType": str(kind)} as auth:
                keys = {_KEYS.get(kind), *(model.get("envKey") for model in _models(settings))}
                return bool(auth.get("apiKey") or keys & names)
        # A key alone may be another agent's. It takes one only with the name of a model.
        return any({key, key.replace("API_KEY", "MODEL")} <= names for key in _KEYS.values())

    def model_to_price(self, model: str | None, context: ExecContext) -> str | None:
        if model:
            return model
        settings = own_settings.merged(*_layers(context))
        if settings.get("model") or settings.get("modelProviders"):
            return None  # Which of these outranks the variable depends on its provider.
        return context.env.get("OPENAI_MODEL")

    async def models(self, context: ExecContext) -> Sequence[str]:
        return [model["id"] for model in _models(own_settings.merged(*_layers(context)))]

    def credential_files(self, context: ExecContext) -> Sequence[Path]:
        names = ("settings.json", "oauth_creds.json", ".env")
        return [_own_folder(context) / name for name in names]

    def _choices(self, job: AgentJob) -> list[str]:
        self.require_known("provider", job.provider, _PROVIDERS)
        resume = job.thread and job.thread.conversation_id
        return flags_of({"model": job.model, "auth-type": job.provider, "resume": resume})

    def _confinement(self, access: Access, context: ExecContext) -> list[str]:
        if access == "full":
            return ["--approval-mode=yolo", *_excluding(*_INTERACTIVE_TOOLS)]
        denials = [rule for rule in _denials(context) if not rule.startswith(_SHELL_NAMES)]
        if broken := next((rule for rule in denials if "," in rule), None):
            raise self.unsupported(f"it would ignore the rule `{broken}`. Write it with no comma")
        if access == "read":
            denials += ["edit", "write_file", "notebook_edit"]
        else:  # It writes to the folders of its memory without asking.
            own = {_own_folder(context), _runtime_folder(context), Path(context.cwd, ".qwen")}
            denials += [f"Edit(/{_as_pattern(folder)}/**)" for folder in sorted(own)]
        # Safe mode drops hooks, servers, extensions and what the settings allow. It also drops
        # what they deny, and the project's instructions, so those are passed on.
        flags = ["--safe-mode", "--approval-mode=default"]
        return flags + _excluding(*_INTERACTIVE_TOOLS, *_UNCONFINED_TOOLS, *denials)


def _without_our_server(context: ExecContext, scratch: str) -> dict[str, str]:
    """The environment in which it leaves out Creche's MCP server.

    No flag does that, but it joins the lists of all its layers of settings.
    """
    defaults = _layers(context)[0]
    excluded = [*defaults.get("mcp", {}).get("excluded", ()), "creche"]
    file = Path(scratch, "defaults.json")
    file.write_text(json.dumps(own_settings.merged(defaults, {"mcp": {"excluded": excluded}})))
    return {_DEFAULTS: str(file)}


def _place_of_sessions(context: ExecContext) -> dict[str, str]:
    """The environment that fixes where its sessions go. A setting could hide them from us."""
    return {"QWEN_RUNTIME_DIR": str(_runtime_folder(context))}


def _excluding(*rules: str) -> list[str]:
    return [f"--exclude-tools={rule}" for rule in rules]


def _as_pattern(folder: Path) -> str:
    return re.sub(r"[^\w/.-]+", "*", os.path.realpath(folder))


def _denials(context: ExecContext) -> list[str]:
    """The `deny` rules of its settings."""
    return [
        str(rule)
        for layer in _layers(context)
        for section, key in (("permissions", "deny"), ("tools", "exclude"))
        for rule in layer.get(section, {}).get(key, ())
    ]


def _layers(context: ExecContext) -> list[Json]:
    """Its settings, from the weakest, which is the machine's defaults."""
    system = Path(context.env.get("QWEN_CODE_SYSTEM_SETTINGS_PATH") or _SYSTEM_SETTINGS)
    defaults = Path(context.env.get(_DEFAULTS) or system.with_name("system-defaults.json"))
    user = _own_folder(context) / "settings.json"
    project = Path(context.cwd, ".qwen", "settings.json")
    return [own_settings.read(file) for file in (defaults, user, project, system)]


def _models(settings: Json) -> list[Json]:
    providers = settings.get("modelProviders", {}).values()
    return [model for models in providers if isinstance(models, list) for model in models]


def _own_folder(context: ExecContext) -> Path:
    return Path(context.env.get("QWEN_HOME") or user_home(context) / ".qwen")


def _runtime_folder(context: ExecContext) -> Path:
    return Path(context.env.get("QWEN_RUNTIME_DIR") or _own_folder(context))


def _dotenv_files(context: ExecContext) -> list[Path]:
    folders = [Path(context.cwd), *Path(context.cwd).parents, user_home(context)]
    files = (folder / name for folder in folders for name in (".qwen/.env", ".env"))
    return [_own_folder(context) / ".env", *files]

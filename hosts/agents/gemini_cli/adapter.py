"""Gemini CLI as a dispatch target."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec
import trio

from creche.actors.adapter.interface import AgentJob, AgentReport
from creche.actors.system.contexts import ExecContext
from creche.actors.system.exchange import Launch, ask
from creche.hosts.agents.base.dispatch import own_settings
from creche.hosts.agents.base.dispatch.files import contents, scratch_folder, user_home
from creche.hosts.agents.base.dispatch.instructions import context_names
from creche.hosts.agents.base.dispatch.lines import decoded
from creche.hosts.agents.base.dispatch.preload import preloading, warn_if_unwatched
from creche.hosts.agents.base.dispatch.program import flags_of
from creche.hosts.agents.base.dispatch.session_file import SessionFile
from creche.hosts.agents.confinement import refusal, script_env
from creche.hosts.agents.gemini_cli.prompt import as_plain_text
from creche.hosts.agents.gemini_cli.reader import GeminiReader
from creche.hosts.agents.gemini_cli.stream import GeminiEvent, GeminiRecord
from creche.hosts.agents.gemini_cli.toolbox import as_extension, denied_commands
from creche.hosts.agents.guarded import PAST_BLANK_DOTENV
from creche.hosts.agents.registry import CONFIGURATION_NAMES, DISPATCHED
from creche.hosts.agents.toolbox.adapter import ToolboxAdapter
from creche.hosts.agents.toolbox.denials import Denial
from creche.hosts.agents.toolbox.server import SERVER_NAME
from creche.protocol.journal.tasks import Access

_MAX_PROMPT_BYTES = 8 * 2**20  # It cuts a longer one short without failing.
_MODES = {"read": "default", "edit": "auto_edit", "full": "yolo"}
_WRITING_TOOLS = ["write_file", "replace"]
# Leaving plan mode approves itself when nobody is there to ask, and switches to `yolo`.
_UNCONFINED_TOOLS = [
    *("enter_plan_mode", "exit_plan_mode", "run_shell_command", "invoke_agent"),
    *("activate_skill", "save_memory", "web_fetch", "discovered_tool_*"),
]
_KEYS = {"GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT"}
_AUTH_SWITCHES = {
    "GOOGLE_GENAI_USE_GCA": "oauth-personal",
    "GOOGLE_GENAI_USE_VERTEXAI": "vertex-ai",
    "GEMINI_CLI_USE_COMPUTE_ADC": "compute-default-credentials",
    "CLOUD_SHELL": "compute-default-credentials",
}
# A pattern, not a parser, because the settings may hold comments.
_AUTH_SETTING = re.compile(rb'"selectedType"\s*:\s*"([\w-]+)"')
_MODEL_ALIASES = ("auto", "pro", "flash")  # How the names begin that it resolves as it runs.
_ONE_PROCESS = {"GEMINI_CLI_NO_RELAUNCH": "true"}  # Halves the time that it takes to start.
# With a stale login it would ask whether to open one, and take the prompt for the answer.
_NO_BROWSER = {"NO_BROWSER": "true"}
_IS_AGENT = r"/\bgemini(\.m?js)?$|\/gemini-cli\//.test(process.argv[1])"
# It exits without flushing stdout. After a long prompt, which it echoes, or a long answer, that
# loses the end of the stream.
_BLOCKING_OUTPUT = "process.stdout._handle?.setBlocking?.(true);\n"
# Asked to stop during a call of its model, it would erase the prompt and all the work since from
# its session file. It writes that file as it goes, so it has nothing to save.
_EXIT_AT_ONCE = """\
for (const signal of ["SIGHUP", "SIGINT", "SIGTERM"]) {
  process.on(signal, () => process.exit(128 + require("node:os").constants.signals[signal]));
}
"""
# Without the last, it strips escape sequences from the answer.
_HEADLESS = ("--output-format=stream-json", "--skip-trust", "--accept-raw-output-risk")


class _Model(msgspec.Struct, frozen=True):  # One entry of `gemini models list`.
    id: str


class GeminiCliAdapter(ToolboxAdapter):
    """Runs a job with `gemini`, which takes the prompt on stdin."""

    name = "gemini-cli"
    display_name = "Gemini CLI"
    command = ("gemini",)
    npm_package = "@google/gemini-cli"
    event_type = GeminiEvent
    own_shell = "run_shell_command"
    how_to_install = "Run `npm install -g @google/gemini-cli`"
    how_to_log_in = "Run `gemini` and sign in, or set GEMINI_API_KEY"

    async def run(self, job: AgentJob, context: ExecContext, report: AgentReport) -> None:
        self.require_known("provider", job.provider, ("google",))
        if job.effort:
            raise self.unsupported("it has no choice of `effort`")
        text = await trio.to_thread.run_sync(as_plain_text, job.prompt, context.cwd)
        prompt = text.encode()
        if len(prompt) > _MAX_PROMPT_BYTES:
            raise self.unsupported(f"its prompts are limited to {_MAX_PROMPT_BYTES:,} bytes")
        reader = GeminiReader(self.name, job, report)
        reader.unsent.append(prompt)
        reader.session_file = self.session_file(context)
        env: dict[str, str | None] = {**DISPATCHED, **_ONE_PROCESS, **_NO_BROWSER}
        with scratch_folder() as scratch:
            policy = Path(scratch, "policy.toml")
            policy.write_text(_policy(job.access, context.cwd))
            argv = [*self.command, *_HEADLESS, *_options(job)]
            # A machine's own admin policy displaces ours, and `--policy` displaces the user's.
            argv += [f"--admin-policy={policy}", f"--policy={policy}"]
            argv.append(f"--policy={_config_folder(context) / 'policies'}")
            async with self.toolbox(context, reader) as server:
                script = _BLOCKING_OUTPUT + _EXIT_AT_ONCE + PAST_BLANK_DOTENV
                if server:
                    script += as_extension(server, _config_folder(context), scratch)
                    script += _confining_writes(context)
                    env |= script_env(job.access, context.cwd)
                env |= preloading(script, scratch, context, is_agent=_IS_AGENT)
                await self.follow(context, Launch(argv, env), reader)
        warn_if_unwatched(reader, self.name)

    def instruction_files(self, context: ExecContext) -> Sequence[str]:
        folders = (_config_folder(context), Path(context.cwd, ".gemini"))
        settings = own_settings.merged(*(own_settings.read(f / "settings.json") for f in folders))
        return ["GEMINI.md", *context_names(settings, usual=())]

    def interactive(self, job: AgentJob, context: ExecContext) -> Launch:
        return Launch([*self.command, *_choices(job)], DISPATCHED)

    def session_file(self, context: ExecContext) -> SessionFile:
        return SessionFile(_config_folder(context), _session_pattern, GeminiRecord)

    def denied_commands(self, context: ExecContext) -> Sequence[Denial]:
        return list(denied_commands(_config_folder(context), context.cwd))

    async def is_authenticated(self, context: ExecContext) -> bool:
        # It has no status command, and what comes nearest is slow and may call a model.
        folder = _config_folder(context)
        keys = {name for name in _KEYS if context.env.get(name)}
        keys |= own_settings.dotenv_names(_dotenv_files(context))
        match _auth_type(context):
            case None:
                return "GEMINI_API_KEY" in keys and not context.env.get("GOOGLE_GEMINI_BASE_URL")
            case "gemini-api-key":
                return "GEMINI_API_KEY" in keys or await self._has_stored_key(context)
            case "vertex-ai":
                return bool(keys & {"GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT"})
            case "oauth-personal":
                account = contents(folder / "google_accounts.json")
                is_active = re.search(rb'"active"\s*:\s*"', account)
                return bool(is_active or contents(folder / "oauth_creds.json"))
            case _:
                return True

    def model_to_price(self, model: str | None, context: ExecContext) -> str | None:
        model = model or context.env.get("GEMINI_MODEL")
        return None if not model or model.startswith(_MODEL_ALIASES) else model

    async def models(self, context: ExecContext) -> Sequence[str]:
        argv = [*self.command, "models", "list", "--output-format=json"]
        output = await ask(context, argv, env=_ONE_PROCESS)
        return [model.id for model in decoded(output.stdout, list[_Model]) or ()]

    def credential_files(self, context: ExecContext) -> Sequence[Path]:
        names = ("settings.json", "oauth_creds.json", "google_accounts.json")
        return [*(_config_folder(context) / name for name in names), *_dotenv_files(context)]

    async def _has_stored_key(self, context: ExecContext) -> bool:
        """Whether the keychain has a key, which only Gemini can tell."""
        # In an empty folder it has no sessions to sum up, so it calls no model.
        with scratch_folder() as empty:
            nowhere = ExecContext(empty, context.env, context.spawner)
            output = await ask(nowhere, [*self.command, "--list-sessions"], env=_ONE_PROCESS)
        return output.exit.code == 0


def _auth_type(context: ExecContext) -> str | None:
    """The kind of login that its settings choose, or else its environment."""
    if chosen := _AUTH_SETTING.search(contents(_config_folder(context) / "settings.json")):
        return chosen[1].decode()
    for variable, auth_type in _AUTH_SWITCHES.items():
        if context.env.get(variable) == "true":
            return auth_type
    return None


def _options(job: AgentJob) -> list[str]:
    flags = [f"--approval-mode={_MODES[job.access]}"]
    if job.access != "full":
        only = SERVER_NAME if job.access == "edit" else "none"
        flags += [f"--extensions={only}", f"--allowed-mcp-server-names={only}"]
    return flags + _choices(job)


def _choices(job: AgentJob) -> list[str]:
    return flags_of({"model": job.model, "resume": job.thread and job.thread.conversation_id})


def _policy(access: Access, cwd: str) -> str:
    """Denials that outrank whatever the user's or the project's settings allow."""
    if access == "full":
        return _denial(toolName="*", mcpName="creche")
    if access == "read":
        return _denial(toolName=[*_UNCONFINED_TOOLS, *_WRITING_TOOLS, "mcp_*"])
    guards = (_guard(name, os.path.realpath(cwd)) for name in CONFIGURATION_NAMES)
    return _denial(toolName=_UNCONFINED_TOOLS) + "".join(guards)


def _guard(name: str, folder: str) -> str:
    """The denial of any change under `name` within `folder`, whose own path may have that name."""
    top = re.escape(json.dumps(f"{folder}/", ensure_ascii=False)[1:-1])
    # It matches the arguments as JSON, with a NUL after each.
    pattern = rf'"file_path":"({top}|(?!{top}))(|[^\x00]*/){_in_any_case(name)}["/]'
    return _denial(toolName=_WRITING_TOOLS, argsPattern=pattern, denyMessage=refusal("edit"))


def _confining_writes(context: ExecContext) -> str:
    """The script that holds its writes to our rule, wherever a path has led."""
    module = str(Path(__file__).with_name("edits.cjs"))
    own_folder = os.path.realpath(_config_folder(context))
    return f"require({json.dumps(module)})({json.dumps(own_folder)});\n"


def _in_any_case(text: str) -> str:
    """A pattern for `text`. Its patterns cannot ignore case, as macOS does in a path."""
    return re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", re.escape(text))


def _denial(**match: object) -> str:
    """A rule of its policy, in TOML."""
    rule = match | {"decision": "deny", "priority": 999}
    lines = (f"{key} = {msgspec.json.encode(value).decode()}\n" for key, value in rule.items())
    return "[[rule]]\n" + "".join(lines)


def _config_folder(context: ExecContext) -> Path:
    return Path(context.env.get("GEMINI_CLI_HOME") or user_home(context), ".gemini")


def _session_pattern(session_id: str) -> str:
    return f"tmp/*/chats/session-*-{session_id[:8]}.jsonl"


def _dotenv_files(context: ExecContext) -> list[Path]:
    folders = [Path(context.cwd), *Path(context.cwd).parents, _config_folder(context).parent]
    return [folder / name for folder in folders for name in (".gemini/.env", ".env")]

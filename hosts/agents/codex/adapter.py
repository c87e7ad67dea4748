"""Codex as a dispatch target."""

import os
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from creche.actors.adapter.interface import AgentJob, AgentReport
from creche.actors.system.contexts import ExecContext
from creche.actors.system.exchange import Launch, ask
from creche.actors.system.placeholders import Placeholders
from creche.hosts.agents import guarded
from creche.hosts.agents.base.dispatch.checkouts import checkouts_around, main_checkout, original_of
from creche.hosts.agents.base.dispatch.files import contents, scratch_folder, user_home
from creche.hosts.agents.base.dispatch.lines import decoded
from creche.hosts.agents.base.dispatch.program import ProgramAdapter, flags_of
from creche.hosts.agents.base.dispatch.schemas import enforceable
from creche.hosts.agents.base.dispatch.session_file import SessionFile
from creche.hosts.agents.codex import sandbox
from creche.hosts.agents.codex.reader import CodexReader
from creche.hosts.agents.codex.sandbox import toml
from creche.hosts.agents.codex.stream import CodexEvent, CodexRecord
from creche.protocol.journal.tasks import Access

MANAGED_FOLDER = Path("/etc/codex")
_MANAGED_CONFIGS = ("config.toml", "managed_config.toml")
_MAX_PROMPT_CHARS = 2**20
_SANDBOXES = {"read": "read-only", "full": "danger-full-access"}
_ALWAYS = (
    'approval_policy="never"',
    "allow_login_shell=false",  # Such a shell may replace PATH, and so lose the virtualenv.
    "features.unbounded_connection_retries=false",  # Or it waits for a network for ever.
)
# Each of these would act outside the sandbox, or widen it.
_CONFINED = (
    "features.hooks=false",
    "features.plugins=false",
    "features.apps=false",
    "notify=[]",
    "sandbox_workspace_write.writable_roots=[]",
    "sandbox_workspace_write.network_access=false",
    "sandbox_workspace_write.exclude_slash_tmp=true",
)


class _Provider(msgspec.Struct, frozen=True):  # A model provider in its config.
    env_key: str | None = None
    requires_openai_auth: bool = False


class _Project(msgspec.Struct, frozen=True):  # What the person has said of a folder.
    trust_level: str | None = None


class _Proxy(msgspec.Struct, frozen=True):  # What the person lets through its sandbox's proxy.
    domains: dict[str, str] = {}


class _Features(msgspec.Struct, frozen=True):  # Its switches, some of which have settings.
    network_proxy: bool | _Proxy = False


class _Config(msgspec.Struct, frozen=True):  # What we read of its config.toml.
    model: str | None = None
    model_provider: str = "openai"
    model_providers: dict[str, _Provider] = {}
    mcp_servers: dict[str, dict[str, Any]] = {}
    projects: dict[str, _Project] = {}
    features: _Features = _Features()
    project_doc_fallback_filenames: tuple[str, ...] = ()


class _Model(msgspec.Struct, frozen=True):  # One entry of the catalogue.
    slug: str
    visibility: str = "list"


class _Catalogue(msgspec.Struct, frozen=True):  # The output of `codex debug models`.
    models: tuple[_Model, ...] = ()


class CodexAdapter(ProgramAdapter):
    """Runs a job with `codex exec`."""

    name = "codex"
    display_name = "Codex"
    command = ("codex",)
    event_type = CodexEvent
    how_to_install = "Run `npm install -g @openai/codex`"
    how_to_log_in = "Run `codex login`, or set CODEX_API_KEY or your provider's key"

    async def run(self, job: AgentJob, context: ExecContext, report: AgentReport) -> None:
        if len(job.prompt) > _MAX_PROMPT_CHARS:
            raise self.unsupported(f"its prompts are limited to {_MAX_PROMPT_CHARS:,} characters")
        reader = CodexReader(self.name, job, report)
        reader.unsent.append(job.prompt.encode())
        reader.session_file = self.session_file(context)
        user = _config(_user_config(context))
        projects = [_config(file) for file in _project_configs(context)]
        managed = [_config(MANAGED_FOLDER / name) for name in _MANAGED_CONFIGS]
        report.model = self.model_to_price(job.model, context)
        argv = [*self.command, "exec", "--json", "--skip-git-repo-check"]
        configs = [*managed, user, *projects]
        argv += _options(job, configs)
        argv += _trust(user, context)
        with scratch_folder() as scratch:
            if schema := enforceable(job.schema):
                file = Path(scratch, "schema.json")
                file.write_bytes(msgspec.json.encode(schema))
                argv.append(f"--output-schema={file}")
            env = {}
            if job.access == "edit":
                policy = guarded.sandbox_of(context)
                domains = await self._proxy_domains(context, configs)
                overrides = sandbox.overrides(policy, context, scratch, domains)
                argv += [f"--config={override}" for override in overrides]
                # Commands may write to TMPDIR, so that must hold nobody else's files.
                os.mkdir(temp := os.path.join(scratch, "tmp"))
                env = {"TMPDIR": temp}
            if job.thread:
                argv += ["resume", job.thread.conversation_id]
            await self.follow(context, Launch([*argv, "-"], env), reader)

    def sandbox_placeholders(self, access: Access, context: ExecContext) -> Placeholders:
        return sandbox.placeholders(context) if access == "edit" else Placeholders()

    def instruction_files(self, context: ExecContext) -> Sequence[str]:
        configs = map(_config, [_user_config(context), *_project_configs(context)])
        others = (name for config in configs for name in config.project_doc_fallback_filenames)
        return ["AGENTS.override.md", "AGENTS.md", *others]

    def interactive(self, job: AgentJob, context: ExecContext) -> Launch:
        assert job.thread
        # Its own daemon would go on holding the conversation after the person has left.
        resume = ["resume", "--no-daemon", *_choices(job)]
        resume += _trust(_config(_user_config(context)), context)
        return Launch([*self.command, *resume, job.thread.conversation_id])

    def session_file(self, context: ExecContext) -> SessionFile:
        sessions = _user_config(context).with_name("sessions")
        return SessionFile(sessions, "*/*/*/rollout-*-{}.jsonl".format, CodexRecord)

    async def is_authenticated(self, context: ExecContext) -> bool:
        # `login status` knows of neither another provider nor CODEX_API_KEY.
        config = _config(_user_config(context))
        provider = config.model_providers.get(config.model_provider, _Provider())
        if config.model_provider != "openai" and not provider.requires_openai_auth:
            return provider.env_key is None or bool(context.env.get(provider.env_key))
        if context.env.get("CODEX_API_KEY"):
            return True
        return (await ask(context, [*self.command, "login", "status"])).exit.code == 0

    def model_to_price(self, model: str | None, context: ExecContext) -> str | None:
        # Only its session file says whether it trusted a project's choice of model.
        if model or any(_config(file).model for file in _project_configs(context)):
            return model
        return _config(_user_config(context)).model

    async def models(self, context: ExecContext) -> Sequence[str]:
        output = await ask(context, [*self.command, "debug", "models", "--bundled"])
        catalogue = decoded(output.stdout, _Catalogue) or _Catalogue()
        return [model.slug for model in catalogue.models if model.visibility == "list"]

    def credential_files(self, context: ExecContext) -> Sequence[Path]:
        config = _user_config(context)
        return [config, config.with_name("auth.json")]

    async def _proxy_domains(
        self, context: ExecContext, configs: Sequence[_Config]
    ) -> list[str] | None:
        """Those that the configs name for its proxy. None if it has none, or may not use it."""
        argv = [*self.command, f"--config={sandbox.PROXY}=true", "features", "list"]
        try:
            output = await ask(context, argv)
        except OSError:
            return None  # The job's own launch says what is wrong with the program.
        if not re.search(r"^network_proxy +(?!removed).* true$", output.text, re.MULTILINE):
            return None
        proxies = [config.features.network_proxy for config in configs]
        return [name for proxy in proxies if isinstance(proxy, _Proxy) for name in proxy.domains]


def _options(job: AgentJob, configs: Sequence[_Config]) -> list[str]:
    flags: list[str] = []
    overrides = list(_ALWAYS)
    if job.access in _SANDBOXES:
        flags.append(f"--sandbox={_SANDBOXES[job.access]}")
    servers = {name: server for config in configs for name, server in config.mcp_servers.items()}
    if job.access == "full":
        servers = {name: server for name, server in servers.items() if name == "creche"}
    else:
        flags.append("--ignore-rules")  # A command that a rule allows runs outside the sandbox.
        overrides += _CONFINED
    if servers:
        overrides.append(_switch_off(servers))
    return flags + [f"--config={override}" for override in overrides] + _choices(job)


def _choices(job: AgentJob) -> list[str]:
    settings = {"model_provider": job.provider, "model_reasoning_effort": job.effort}
    flags = [f"--config={name}={toml(value)}" for name, value in settings.items() if value]
    return flags + flags_of({"model": job.model})


def _trust(user: _Config, context: ExecContext) -> list[str]:
    """The flag that gives a worktree its original's trust. Codex ignores a stranger's config."""
    cwd = Path(os.path.realpath(context.cwd))
    original = original_of(cwd, Path(os.path.realpath(context.workspace or cwd)))
    if original == cwd:
        return []
    for folder in (next(checkouts_around(original)).top, main_checkout(original)):
        if level := user.projects.get(str(folder), _Project()).trust_level:
            top = str(next(checkouts_around(cwd)).top)
            return ["--config=projects=" + toml({top: {"trust_level": level}})]
    return []


def _switch_off(servers: dict[str, dict[str, Any]]) -> str:
    """The override that disables these MCP servers."""
    entries = {}
    for name, server in servers.items():
        # Codex refuses an entry with no transport, and skips an untrusted project's own.
        transport = "url" if "url" in server else "command"
        entries[name] = {"enabled": False, transport: "off"}
    return f"mcp_servers={toml(entries)}"


def _user_config(context: ExecContext) -> Path:
    return Path(context.env.get("CODEX_HOME") or user_home(context) / ".codex", "config.toml")


def _project_configs(context: ExecContext) -> list[Path]:
    """Where a project may have a config, from the weakest."""
    cwd = Path(context.cwd)
    files = (folder / ".codex" / "config.toml" for folder in (*reversed(cwd.parents), cwd))
    return [file for file in files if file != _user_config(context)]


def _config(file: Path) -> _Config:
    try:
        return msgspec.convert(tomllib.loads(contents(file).decode()), _Config)
    except ValueError:
        return _Config()  # Codex says what is wrong with it.

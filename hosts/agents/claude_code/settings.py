"""What of the person's settings Claude Code is given: every restriction, and whose model to call.

`--restricted` drops every settings file, since any may widen access. `--settings` puts these back.
"""

import codecs
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import msgspec

from creche.actors.adapter.interface import AgentError
from creche.actors.system.contexts import ExecContext
from creche.actors.system.git import supervised
from creche.actors.system.git.command import GitCommand, GitFailed
from creche.actors.system.retries import with_retries
from creche.hosts.agents.base.host.dialect import Json
from creche.hosts.agents.claude_code.layers import Layer, layers
from creche.protocol.base.record import Record
from creche.protocol.journal.tasks import Access

_WIDENING = {"permissions", "sandbox", "hooks", "enabledPlugins"}
_LOGIN_COMMANDS = {"apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"}
_ACCOUNT_KEYS = {*_LOGIN_COMMANDS, "forceLoginMethod", "forceLoginOrgUUID"}
_MODEL_KEYS = {"model", "fallbackModel", "availableModels", "modelOverrides", "effortLevel"}
# Of a project's variables only these are kept: others, such as PATH, choose what is run.
_ACCOUNT_VARIABLE = re.compile(
    r"(ANTHROPIC|AWS|AZURE|GOOGLE|GCLOUD|CLOUDSDK|CLOUD_ML|VERTEX)_\w+|(?i:(https?|all|no)_proxy)"
    r"|CLAUDE_CODE_(USE_\w+|SKIP_\w+_AUTH|OAUTH_\w+|CLIENT_\w+|API_KEY_\w+)|NODE_EXTRA_CA_CERTS"
)
_HARMLESS_VARIABLE = re.compile(
    r"(ANTHROPIC|CLAUDE_CODE)_\w*MODEL|(CLAUDE_CODE_)?(DISABLE|MAX)_\w+|API_TIMEOUT_MS"
    r"|CLAUDE_CODE_(EFFORT_LEVEL|SUBPROCESS_ENV_SCRUB)"
)
_RESTRICTING_SWITCH = re.compile(r"(block|deny|disable)[A-Z]\w+")
_PATH_RULE = re.compile(r"(Read|Edit|Write|MultiEdit|NotebookEdit|Glob|Grep)\((.+)\)", re.DOTALL)


class _Rules(Record, frozen=True):  # Nobody is there to ask, so both kinds refuse.
    deny: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()


class _Filesystem(Record, frozen=True):  # What sandboxed commands may touch.
    deny_read: tuple[str, ...] = ()
    deny_write: tuple[str, ...] = ()
    allow_read: tuple[str, ...] = ()  # Exceptions to `deny_read`.


class _Network(Record, frozen=True):  # What they may reach.
    denied_domains: tuple[str, ...] = ()


class _SecretFile(Record, frozen=True):  # One that is hidden from them.
    path: str


class _SecretVariable(Record, frozen=True):  # Likewise.
    name: str


class _Credentials(Record, frozen=True):  # All that is hidden from them.
    files: tuple[_SecretFile, ...] = ()
    env_vars: tuple[_SecretVariable, ...] = ()


class _Sandbox(Record, frozen=True):  # Only the denials.
    filesystem: _Filesystem = _Filesystem()
    network: _Network = _Network()
    credentials: _Credentials = _Credentials()


class _File(Record, frozen=True):  # The parts of a settings file whose shape we rely on.
    env: Json = {}
    permissions: _Rules = _Rules()
    sandbox: _Sandbox = _Sandbox()


async def carried(access: Access, context: ExecContext) -> Json:
    """The settings to pass on from the files that bear on a task.

    At `full` it reads its own folder's files itself, so this only adds the workspace's.
    """
    settings: Json = {}
    untrusted: list[tuple[Layer, Json]] = []
    trusted: Json = {}
    for layer in layers(context):
        raw, file = _read(layer.file)
        if layer.scope == "subfolder":
            untrusted.append((layer, _account(raw)))
        else:
            trusted |= _account(raw)
        if layer.scope == "user" and access != "full":
            settings = {key: value for key, value in raw.items() if key not in _WIDENING}
        settings = merged(settings, _provider(raw, layer, context))
        settings = merged(settings, {"permissions": _permissions(raw, file, layer, context)})
        if access == "edit":
            settings = merged(settings, {"sandbox": _sandbox_denials(file.sandbox, layer)})
    for layer, account in untrusted:
        await _require_no_redirection(layer, account, trusted, context)
    return settings


def unwritable(context: ExecContext) -> Iterator[Path]:
    """The paths to which the files that bear on a task let no sandboxed command write."""
    for layer in layers(context):
        _, file = _read(layer.file)
        paths = _sandbox_denials(file.sandbox, layer)["filesystem"]["denyWrite"]
        for rule in (*file.permissions.deny, *file.permissions.ask):
            for found in map(_PATH_RULE.fullmatch, _moved(rule, layer, context)):
                if found and found[1] == "Edit":
                    paths.append(found[2].removeprefix("/"))
        for path in paths:
            yield Path(os.path.realpath(Path(context.cwd, path.removesuffix("/**"))))


def variable(name: str, context: ExecContext) -> object:
    """The value that Claude Code has for a variable. Its settings outrank the environment."""
    given = [context.env, *(_read(layer.file)[1].env for layer in layers(context))]
    return next((env[name] for env in reversed(given) if name in env), None)


def merged(lower: Json, upper: Json) -> Json:
    """Both as one, with lists joined as Claude Code does. Empty lists and tables are left out."""
    result = dict(lower)
    for key, value in upper.items():
        earlier = lower.get(key)
        if isinstance(value, dict):
            value = merged(earlier if isinstance(earlier, dict) else {}, value)
        elif isinstance(value, list):
            both = [*earlier, *value] if isinstance(earlier, list) else value
            value = [item for at, item in enumerate(both) if item not in both[:at]]
        if value not in ({}, []):
            result[key] = value
    return result


def _read(file: Path) -> tuple[Json, _File]:
    try:
        data = file.read_bytes() if os.path.isfile(file) else b""
        raw = msgspec.json.decode(data.removeprefix(codecs.BOM_UTF8).strip() or b"{}", type=Json)
        return raw, msgspec.convert(raw, _File)
    except (OSError, ValueError, RecursionError) as error:
        problem = f"Claude Code cannot use {file}, so its restrictions would not hold: {error}."
        raise AgentError("unsupported", f"{problem} Mend that file.") from None


def _account(raw: Json) -> Json:
    """The settings and variables that decide where the code is sent."""
    chosen = {key: raw[key] for key in raw.keys() & _ACCOUNT_KEYS}
    return chosen | {
        name: value
        for name, value in raw.get("env", {}).items()
        if _ACCOUNT_VARIABLE.fullmatch(name) and not _HARMLESS_VARIABLE.fullmatch(name)
    }


async def _require_no_redirection(
    layer: Layer, account: Json, trusted: Json, context: ExecContext
) -> None:
    """Fail the job if a subfolder's uncommitted file chooses another account.

    To obey that file might be to obey an agent, and to ignore it might be to leak the code.
    """
    changed = sorted(key for key, value in account.items() if trusted.get(key) != value)
    if changed and not await _is_committed(layer, context):
        raise AgentError(
            "unsupported",
            f"{layer.file} sets {', '.join(changed)}, which would send the task to another account,"
            " and an agent may have written that file. If it is yours, commit it, or start the run"
            " in its folder.",
        )


async def _is_committed(layer: Layer, context: ExecContext) -> bool:
    """Whether the workspace's repository has the file as it is. No agent at `edit` can commit."""
    workspace = os.path.realpath(context.workspace or context.cwd)
    name = os.path.relpath(layer.anchors[-1] / ".claude" / layer.file.name, workspace)
    command = GitCommand(("cat-file", "blob", f"HEAD:./{name}"), cwd=workspace)
    try:
        committed = await with_retries(partial(supervised.run, command, context))
        return committed.stdout.split() == layer.file.read_bytes().split()
    except (GitFailed, OSError):
        return False


def _provider(raw: Json, layer: Layer, context: ExecContext) -> Json:
    """The settings and variables of one file that choose the account and the model."""
    chosen = {key: raw[key] for key in raw.keys() & (_ACCOUNT_KEYS | _MODEL_KEYS)}
    folder = layer.anchors[-1]
    if layer.scope != "user" and not _is_cwd(folder, context):
        # Such a command may name a script of the project's, by a relative path.
        for key in filter(chosen.get, _LOGIN_COMMANDS):
            chosen[key] = f"cd {shlex.quote(str(folder))} && {chosen[key]}"
    chosen["env"] = {
        name: value
        for name, value in raw.get("env", {}).items()
        if _ACCOUNT_VARIABLE.fullmatch(name) or _HARMLESS_VARIABLE.fullmatch(name)
    }
    return chosen


def _permissions(raw: Json, file: _File, layer: Layer, context: ExecContext) -> Json:
    """The permissions of one file that restrict."""
    switches = raw.get("permissions", {}).items()
    kept = {key: value for key, value in switches if _RESTRICTING_SWITCH.fullmatch(key) and value}
    for kind, rules in msgspec.structs.asdict(file.permissions).items():
        kept[kind] = [moved for rule in rules for moved in _moved(rule, layer, context)]
    return kept


def _moved(rule: str, layer: Layer, context: ExecContext) -> Iterator[str]:
    """The rules that mean the same from another file, and in another folder."""
    found = _PATH_RULE.fullmatch(rule)
    if not found or found[2].startswith(("//", "~")):
        yield rule
        return
    tool, path = found.groups()
    folders = list(layer.anchors)
    if path.startswith("!"):
        return  # An exception, which in one list would lift the other files' rules too.
    if not path.startswith("/"):  # It follows the task's folder.
        yield rule
        if layer.scope == "user":
            return
        folders = [folder for folder in folders if not _is_cwd(folder, context)]
        path = path.removeprefix("./")
        path = f"/{path}" if "/" in path.rstrip("/") else f"/**/{path}"
    for folder in folders:
        # Its sandbox, which also obeys these rules, knows no escapes.
        pattern = re.sub(r"[][*\\]", "?", str(folder).rstrip("/"))
        yield f"{tool}(/{pattern}{path})"
        if tool == "Edit" and "?" in pattern and _is_cwd(folder, context):
            yield f"Edit(.{path})"  # Nor does it keep writes out of a pattern.


def _sandbox_denials(sandbox: _Sandbox, layer: Layer) -> Json:
    """What one file denies to sandboxed commands, with paths that hold from any folder."""

    def absolute(paths: Iterable[str]) -> list[str]:
        return [
            path if path.startswith(("/", "~")) else os.path.normpath(folder / path)
            for path in paths
            for folder in layer.anchors
        ]

    files = sandbox.filesystem
    secrets = sandbox.credentials
    secret_paths = absolute(secret.path for secret in secrets.files)
    return {
        "filesystem": {
            "denyRead": absolute(files.deny_read),
            "denyWrite": absolute(files.deny_write),
            # Coming from us, a project's exception would outrank the user's denial.
            "allowRead": absolute(files.allow_read) if layer.scope == "user" else [],
        },
        "network": {"deniedDomains": list(sandbox.network.denied_domains)},
        "credentials": {
            "files": [{"path": path, "mode": "deny"} for path in secret_paths],
            "envVars": [{"name": variable.name, "mode": "deny"} for variable in secrets.env_vars],
        },
    }


def _is_cwd(folder: Path, context: ExecContext) -> bool:
    return str(folder) == os.path.realpath(context.cwd)

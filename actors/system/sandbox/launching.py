"""The command line and the environment with which a program starts inside a sandbox."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence

from creche.actors.system.sandbox.policy import Sandbox, is_within
from creche.actors.system.sandbox.variables import variables
from creche.protocol.journal.tasks import ShellResult

_TOP_IN_TMP = re.compile(r"""(?<![\w.-])/tmp/[^/\s:;,&|()<>'"`]+""")
# Root keeps what a build needs, and loses what could undo a mount.
_ROOTS_CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETUID", "SETGID")


def inside(
    sandbox: Sandbox, argv: Sequence[str], cwd: str, env: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """What to start in place of `argv` and `env`. The sandbox must be enforced."""
    assert sandbox.program
    env = {**env, **variables(sandbox, env)}
    if sys.platform == "darwin":
        temp = {"TMPDIR": sandbox.temp} if sandbox.temp else {}
        return [sandbox.program, *seatbelt_options(sandbox), *argv], env | temp
    # A link in /tmp or /run is hidden, so go by where it leads.
    cwd = os.path.realpath(cwd)
    if "PATH" in env:
        env["PATH"] = os.pathsep.join(map(_past_run, env["PATH"].split(os.pathsep)))
    path = env.get("PATH", "")
    # Were its program's link to lead nowhere, the next of that name on PATH would run.
    program = os.path.realpath(shutil.which(argv[0], path=path) or cwd)
    options = _bubblewrap_options(sandbox, [cwd, program, *argv, *env.values()], path)
    # `env` exits with 127 for a program that is missing, as a shell does, and bubblewrap with 1.
    command = [sandbox.program, *options, "--chdir", cwd, "--", "/usr/bin/env", "--", *argv]
    return command, env | {name: "/tmp" for name in ("TMPDIR", "TMP", "TEMP") if name in env}


def has_failed_to_start(result: ShellResult) -> bool:
    """Whether a sandboxed command's result is only its sandbox's complaint."""
    is_complaint = re.fullmatch(r"(bwrap|sandbox-exec): .*\n", result.stderr) is not None
    return is_complaint and not (result.ok or result.stdout)


def seatbelt_options(sandbox: Sandbox) -> list[str]:
    """The options of `sandbox-exec`. Paths are parameters, so none needs quoting."""
    # Apple's own tools ignore TMPDIR, and write to /private/var/folders.
    sandbox = sandbox.allowing("/dev", "/private/var/folders", *filter(None, [sandbox.temp]))
    rules = ["(version 1)", "(allow default)", "(deny file-write*)"]
    parameters = []
    for number, path in enumerate(_from_the_top(sandbox)):  # The last rule that fits decides.
        verdict = "allow" if path in sandbox.writable else "deny"
        rules.append(f'({verdict} file-write* (subpath (param "PATH{number}")))')
        parameters += ["-D", f"PATH{number}={path}"]
    if not sandbox.network:
        rules.append('(deny network-outbound (remote ip "*:*"))')
        rules.append('(allow network-outbound (remote ip "localhost:*"))')
    return [*parameters, "-p", "\n".join(rules)]


def _bubblewrap_options(sandbox: Sandbox, texts: Sequence[str], path: str) -> Iterator[str]:
    """Later mounts cover earlier ones. `texts` are those that may name a path in /tmp."""
    yield from ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
    yield from ("--unshare-pid", "--unshare-ipc")
    if os.getuid() == 0:
        yield from ("--cap-drop", "ALL")
        for capability in (*_ROOTS_CAPABILITIES, "NET_BIND_SERVICE"):
            yield from ("--cap-add", f"CAP_{capability}")

    yield from ("--bind", sandbox.temp, "/tmp") if sandbox.temp else ("--tmpfs", "/tmp")
    rules = _from_the_top(sandbox)
    kept = _named_in_tmp([*texts, *rules, sys.prefix, __file__])
    if not sandbox.network:
        # The sockets of the machine's servers are in /run. So are a few programs.
        yield from ("--unshare-net", "--tmpfs", "/run")
        kept += [folder for folder in path.split(os.pathsep) if is_within(folder, "/run")]
    for folder in kept:
        yield from ("--ro-bind-try", folder, folder)
    for rule in rules:
        if rule in sandbox.writable:
            yield from ("--bind-try", rule, rule)
        elif rule != "/tmp":
            yield from ("--ro-bind-try", rule, rule)


def _past_run(folder: str) -> str:
    """Where a folder of programs really is, if it is named in /run, as by fnm and NixOS."""
    return os.path.realpath(folder) if is_within(folder, "/run") else folder


def _from_the_top(sandbox: Sandbox) -> list[str]:
    return sorted([*sandbox.writable, *sandbox.read_only], key=len)


def _named_in_tmp(texts: Sequence[str]) -> list[str]:
    """The folders of the machine's /tmp that a command must see, as its project may be in one."""
    named = (name for text in texts for name in _TOP_IN_TMP.findall(text))
    whole = ("/".join(text.split("/")[:3]) for text in texts if text.startswith("/tmp/"))
    return sorted(filter(os.path.isdir, {*named, *whole}))

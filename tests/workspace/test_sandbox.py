"""A worktree's check and setup run in the real sandbox, or the run says how they ran."""

import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from creche import Shell
from creche.actors.project_settings import sandbox_settings
from creche.actors.system.sandbox.launching import seatbelt_options
from creche.actors.system.sandbox.policy import Sandbox
from creche.protocol.base.errors import CrecheError
from creche.protocol.journal.events import RunStarted, Source
from creche.protocol.journal.sandbox_settings import SandboxSettings
from tests.conftest import missing

COMMIT = "git init -q; git add -A; git commit -qm First"
ONE_TICKET = {"Add a file": "echo new > new.txt"}
PYTEST = "python -m pytest -q -p no:cacheprovider"


@pytest.fixture(autouse=True)
def bubblewrap():
    if not shutil.which("bwrap"):
        missing("bubblewrap", "install it, as with `apt-get install bubblewrap`")


@pytest.fixture
def port():
    """Of a server on the machine's own loopback."""
    with socket.create_server(("127.0.0.1", 0), backlog=100) as server:
        yield server.getsockname()[1]


def connecting(port):
    return f"""python -ISc 'import socket; socket.create_connection(("127.0.0.1", {port}))'"""


def statuses(view):
    assert view.status == "completed", view.error
    return [ticket["status"] for ticket in view.output["tickets"]]


def break_bubblewrap(machine, script):
    machine.write(machine.bin / "bwrap", f"#!/bin/sh\n{script}\n").chmod(0o755)


async def test_a_check_and_a_setup_write_only_to_their_own(machine, sh, start, port):
    machine.env["XDG_CACHE_HOME"] = str(machine.home / ".cache")
    machine.env["VIRTUAL_ENV"] = str(machine.home / ".cache/venv")  # As Poetry's is.
    sh('mkdir -p "$VIRTUAL_ENV"; echo one > a.txt; ' + COMMIT)
    places = {
        "home": "$HOME/new",
        "checkout": f"{machine.project}/new",
        "their-git": f"{machine.project}/.git/new",
        "virtualenv": f"{machine.home}/.cache/venv/new",
        "state": f"{machine.state}/new",
        "beside": "../new",
        "git-config": ".git/config",
        "worktree": "own",
        "cache": "$HOME/.cache/new",
        "temp": "/tmp/creche-test-of-a-private-folder",
    }
    tries = [f'(echo >> "{path}") && echo {name}' for name, path in places.items()]
    script = "; ".join([*tries, f"{connecting(port)} && echo network", "true"])

    async def process(inputs, ctx):
        setup = f"git config --global a.b c && ({script}) > by-setup"
        worktree = await ctx.worktree(base="HEAD", setup=setup)
        by_setup = await ctx.check("cat by-setup", cwd=worktree.path)
        by_check = await ctx.check(script, cwd=worktree.path)
        absent = await ctx.check(["no-such-program"], cwd=worktree.path)
        return by_setup.stdout.split(), by_check.stdout.split(), absent.exit_code

    by_setup, by_check, exit_code = await (await start(process)).result()
    assert by_setup == ["git-config", "worktree", "cache", "temp", "network"]
    assert by_check == ["worktree", "cache", "temp"]
    assert exit_code == 127
    assert sh(f"git config a.b || test -e {places['temp']} || echo neither") == "neither\n"


async def test_fix_writes_only_to_its_worktree(machine, sh, team):
    sh(f"echo 1 > old.txt; {COMMIT}")
    fix = f"echo ours > {machine.home}/notes; test ! -e new.txt || echo tidy > new.txt"
    view = await team.backlog("true", ONE_TICKET, fix=fix)

    assert sh(f"git show {view.output['branch']}:new.txt") == "tidy\n"
    assert not (machine.home / "notes").exists()


@pytest.mark.parametrize(
    ("needs_it", "status"), [("true", "merged"), ("test -e new.txt", "failed")]
)
async def test_a_hook_has_the_network_only_if_the_starting_files_need_it(
    machine, sh, team, port, needs_it, status
):
    sh(f"echo 1 > old.txt; {COMMIT}")
    hook = f"#!/bin/sh\n(echo ours > $HOME/notes)\nif {needs_it}; then {connecting(port)}; fi\n"
    machine.write(".git/hooks/pre-commit", hook).chmod(0o755)

    assert statuses(await team.backlog("true", ONE_TICKET)) == [status]
    assert not (machine.home / "notes").exists()


async def test_nor_then_if_the_project_forbids_it(machine, sh, team, port):
    machine.write(".creche/config.toml", "[sandbox]\nnetwork = false")
    sh(f"echo 1 > old.txt; {COMMIT}")
    machine.write(".git/hooks/pre-commit", f"#!/bin/sh\n{connecting(port)}\n").chmod(0o755)

    assert "with no network" in (await team.backlog("true", ONE_TICKET)).error


async def test_work_lands_though_a_check_has_deleted_all_it_could_of_git(sh, start):
    sh("echo one > a.txt; " + COMMIT)

    async def process(inputs, ctx):
        worktree = await ctx.worktree(base="HEAD")
        await ctx.check("echo two > a.txt; rm -rf .git; true", cwd=worktree.path, protect=[])
        await worktree.land("result", "Work")

    await (await start(process)).result()
    assert sh("git show result:a.txt") == "two\n"


@pytest.mark.parametrize("how", ["sandbox", "turned off", "none"])
async def test_four_tickets_whose_tests_share_a_port_land_in_four_rounds(
    machine, sh, team, port, how
):
    # In the sandbox all four hold the port at once, and so does the machine's own server.
    meeting = machine.root / "meeting"
    listen = f"""
        import glob, os, socket, time
        server = socket.create_server(("127.0.0.1", {port}))
        for own in glob.glob("*.done"):
            open(f"{meeting}/{{own}}", "w").close()
            while len(os.listdir("{meeting}")) < 4:
                time.sleep(0.02)
    """
    machine.write(".creche/config.toml", '[sandbox]\nwritable = ["../meeting"]\n')
    if how != "sandbox":
        with socket.create_server(("127.0.0.1", 0)) as other:
            free = other.getsockname()[1]
        listen = f'import socket, time; s = socket.create_server(("", {free})); time.sleep(0.2)'
    if how == "turned off":
        machine.turn_sandbox_off()
    if how == "none":
        break_bubblewrap(machine, "echo 'bwrap: No permissions to create namespace' >&2; exit 1")
    machine.write("listen.py", listen)
    sh(COMMIT)
    tickets = {f"Ticket {n}": f"echo {n} > {n}.done" for n in range(4)}
    view = await team.backlog("python -IS listen.py", tickets, in_order=False, rounds=3)

    assert statuses(view) == ["merged"] * 4
    assert len(team.author.jobs) == 4
    assert "flaky" not in view.output["summary"]
    if how == "none":
        [warning] = view.warnings
        assert "Check the start" in warning and "No permissions to create namespace" in warning
    else:
        assert not view.warnings


async def test_a_check_that_needs_the_machines_database_has_the_network(
    machine, sh, team, postgres_server
):
    machine.env["DATABASE_URL"] = postgres_server.fresh_url()
    machine.write(
        "test_db.py",
        """
        import os, psycopg

        def test_query():
            with psycopg.connect(os.environ["DATABASE_URL"]) as connection:
                assert connection.execute("SELECT 1").fetchone() == (1,)
        """,
    )
    sh(COMMIT)
    view = await team.backlog(f'(echo > "$HOME/new"); {PYTEST}', ONE_TICKET)

    assert statuses(view) == ["merged"]
    [warning] = view.warnings
    assert "Check the start" in warning and "`network = true` under [sandbox]" in warning
    assert not (machine.home / "new").exists()


async def test_a_test_that_skips_without_its_server_is_run(machine, sh, team, port):
    machine.write("value.txt", "1")
    machine.write(
        "test_server.py",
        f"""
        import socket, pytest

        def test_plain(): pass

        def test_with_server():
            if socket.socket().connect_ex(("127.0.0.1", {port})):
                pytest.skip("no server")
            assert open("value.txt").read() == "1"
        """,
    )
    sh(COMMIT)
    view = await team.backlog(PYTEST, {"Break it": "printf 2 > value.txt"})
    assert statuses(view) == ["failed"]
    assert "test_with_server" in view.output["tickets"][0]["reason"]


async def test_a_start_that_fails_anyway_still_shows_that_it_needs_the_network(sh, start, port):
    sh("echo one > a.txt; " + COMMIT)

    async def process(inputs, ctx):
        worktree = await ctx.worktree(base="HEAD")
        await ctx.step((worktree.path / "fix").write_text, "work")
        return (await ctx.check(f"{connecting(port)} && test -e fix", cwd=worktree.path)).ok

    assert await (await start(process)).result()


async def test_one_command_has_a_level_for_each_folder_and_environment(machine, sh, start, port):
    machine.write("lib/test.sh", f'test -z "$ALL" || {connecting(port)}')
    machine.write("api/test.sh", connecting(port))
    sh(COMMIT)

    async def process(inputs, ctx):
        top = (await ctx.worktree(base="HEAD")).path
        ways = [("lib", {}), ("api", {}), ("lib", {"ALL": "1"})]
        return [(await ctx.check("sh test.sh", cwd=top / name, env=env)).ok for name, env in ways]

    assert await (await start(process)).result() == [True, True, True]


async def test_a_check_that_works_only_outside_runs_there(machine, sh, team):
    sh("echo one > a.txt; " + COMMIT)
    view = await team.backlog('echo > "$HOME/report"', ONE_TICKET)
    assert statuses(view) == ["merged"]
    [warning] = view.warnings
    assert "only outside the sandbox" in warning and "`writable` under [sandbox]" in warning


async def test_a_network_that_only_fills_a_cache_is_not_kept(machine, sh, team, port):
    machine.env["XDG_CACHE_HOME"] = str(machine.home / ".cache")
    sh("echo one > a.txt; " + COMMIT)
    cached = '"$XDG_CACHE_HOME/package"'
    check = f"test -e {cached} || {{ {connecting(port)} && touch {cached}; }}"
    view = await team.backlog(check, ONE_TICKET)
    assert statuses(view) == ["merged"]
    assert not view.warnings


async def test_what_an_author_writes_cannot_open_the_sandbox(machine, sh, start, port):
    sh("echo true > code.sh; " + COMMIT)
    escapes = {"home": 'echo > "$HOME/new"', "network": connecting(port)}

    async def process(inputs, ctx):
        results = []
        for name, line in escapes.items():
            worktree = await ctx.worktree(base="HEAD")
            await ctx.step((worktree.path / "code.sh").write_text, line)
            results.append(await ctx.check(f"sh code.sh {name}", cwd=worktree.path, protect=[]))
        return [result.feedback for result in results]

    home, network = await (await start(process)).result()
    assert "Read-only file system" in home and "add to `writable`" in home
    assert "ConnectionRefusedError" in network and "`network = true`" in network
    assert not (machine.home / "new").exists()


async def test_a_child_run_tries_no_authors_code_outside_the_sandbox(machine, sh, start):
    sh("echo true > code.sh; " + COMMIT)

    async def child(inputs, ctx):
        worktree = await ctx.worktree(base=inputs)
        return (await ctx.check("sh code.sh", cwd=worktree.path)).ok

    async def process(inputs, ctx):
        worktree = await ctx.worktree(base="HEAD")
        assert (await ctx.check("sh code.sh", cwd=worktree.path)).ok
        await ctx.step((worktree.path / "code.sh").write_text, 'echo > "$HOME/new"')
        await worktree.land("draft", "Work")
        return await ctx.subprocess(child, "draft")

    assert await (await start(process)).result() is False
    assert not (machine.home / "new").exists()


@pytest.mark.parametrize("network", [True, False])
async def test_the_project_can_settle_the_network(machine, sh, team, port, network):
    machine.write(".creche/config.toml", f"[sandbox]\nnetwork = {str(network).lower()}\n")
    sh(COMMIT)
    view = await team.backlog(connecting(port), ONE_TICKET)
    assert view.status == ("completed" if network else "failed")
    assert not view.warnings


async def test_a_check_reaches_its_runs_service(machine, sh, start):
    sh("echo one > a.txt; " + COMMIT)
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]

    async def process(inputs, ctx):
        server = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", str(port)]
        await ctx.service(Shell(server), ready=Shell(connecting(port)))
        worktree = await ctx.worktree(base="HEAD")
        await ctx.step((worktree.path / "new").write_text, "work")
        return (await ctx.check(f"{connecting(port)} && test -e new", cwd=worktree.path)).ok

    assert await (await start(process)).result()


async def test_a_setup_that_writes_outside_is_told_the_setting(machine, sh, team):
    sh("echo one > a.txt; " + COMMIT)
    setup = 'mkdir -p "$HOME/.m2/repository"'
    view = await team.backlog("true", ONE_TICKET, setup=setup)
    assert view.status == "failed" and "`writable` under [sandbox]" in view.error

    machine.write(".creche/config.toml", '[sandbox]\nwritable = ["~/.m2"]\n')
    assert statuses(await team.backlog("true", ONE_TICKET, setup=setup)) == ["merged"]
    assert (machine.home / ".m2/repository").exists()


@pytest.mark.parametrize(
    ("script", "text", "fix"),
    [
        (None, "a write outside it fails", None),
        ("echo 'bwrap: setting up uid map: Permission denied' >&2", "uid map", "user namespaces"),
        ('while [ "$1" != -- ]; do shift; done; shift; exec "$@"', "write outside", "namespaces"),
    ],
)
def test_the_doctor_tries_the_sandbox(machine, script, text, fix):
    if script:
        break_bubblewrap(machine, script)
    findings = json.loads(machine.creche("doctor", "--json").stdout)["findings"]
    [finding] = [each for each in findings if each["subject"] == "sandbox"]
    assert text in finding["text"]
    assert fix in finding["fix"] if fix else not finding.get("fix")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", SandboxSettings()),
        ('check = "make"\nsandbox = true', SandboxSettings()),
        ("sandbox = false", None),
        (
            '\ufeff[sandbox]\r\nwritable = ["~/é f", "/data"]\r\nnetwork = true\r\n',
            SandboxSettings(writable=("~/é f", "/data"), network=True),
        ),
        ("[sandbox]\nwriteable = []", r"no key `writeable` under \[sandbox\]. Did you mean"),
        ('[sandbox]\nwritable = "~/.m2"', "`sandbox.writable`: Expected `array`"),
        ('sandbox = "false"', "`sandbox`: Expected"),
        ('[sandbox]\nwritable = ["$HOME/.m2"]', "no variable or wildcard"),
        ('[sandbox]\nwritable = ["~/.m2/*"]', "no variable or wildcard"),
        ("[sandbox", "config.toml is not valid TOML"),
    ],
)
def test_the_settings_are_read_from_a_subfolder_too(machine, text, expected):
    machine.write(".creche/empty", "").with_name("config.toml").write_bytes(text.encode())
    folder = str(machine.write("sub/file", "").parent)
    if isinstance(expected, str):
        with pytest.raises(CrecheError, match=expected):
            sandbox_settings(folder)
    else:
        assert sandbox_settings(folder) == expected


def test_a_run_that_began_before_there_was_a_sandbox_goes_on_without_one():
    start = RunStarted("r", Source("p.py", "process"), None, "/", "plugin-local", 0)
    stored = msgspec.to_builtins(replace(start, sandbox=SandboxSettings()))
    assert msgspec.convert(stored, RunStarted).sandbox == SandboxSettings()
    del stored["sandbox"]
    assert msgspec.convert(stored, RunStarted).sandbox is None


def test_a_link_in_a_hidden_folder_still_leads_to_its_place(tmp_path):
    """As a project's may in /tmp, and as fnm's leads from /run to the programs of Node.js."""
    tool = tmp_path / "node/lib/tool"
    tool.parent.mkdir(parents=True)
    tool.write_text("#!/bin/sh\necho > made")
    tool.chmod(0o755)
    (tmp_path / "node/bin").mkdir()
    (tmp_path / "node/bin/tool").symlink_to("../lib/tool")
    (tmp_path / "project").mkdir()
    script = """if True:
        import os, subprocess, sys
        from creche.actors.system.sandbox import launching, policy
        os.symlink("/mnt/node", "/run/node")
        os.symlink("/mnt/project", "/tmp/link")
        sandbox = policy.Sandbox(sys.argv[1]).allowing("/tmp/link")
        argv, env = launching.inside(sandbox, ["tool"], "/tmp/link", {"PATH": "/run/node/bin"})
        subprocess.run(argv, env=env, check=True)
    """
    # It runs on a view of the machine with a /tmp and a /run of its own.
    bwrap = shutil.which("bwrap")
    view = [
        "--dev-bind",
        "/",
        "/",
        "--bind",
        tmp_path,
        "/mnt",
        "--tmpfs",
        "/run",
        "--tmpfs",
        "/tmp",
    ]
    for folder in (sys.prefix, Path(__file__).parents[2]):
        view += ["--ro-bind", folder, folder]
    subprocess.run([bwrap, *view, sys.executable, "-c", script, bwrap], check=True)
    assert (tmp_path / "project/made").exists()


def test_the_profile_for_macos_puts_deeper_rules_last():
    """No Mac runs this profile in these tests."""
    sandbox = Sandbox("sandbox-exec").guarding("/tree/.git/config").allowing("/tree")
    *parameters, _, profile = seatbelt_options(sandbox)
    names = {path: name for name, _, path in (each.partition("=") for each in parameters[1::2])}
    allow = profile.index(f'(allow file-write* (subpath (param "{names["/tree"]}")))')
    deny = profile.index(f'(deny file-write* (subpath (param "{names["/tree/.git/config"]}")))')
    assert profile.index("(deny file-write*)") < allow < deny
    assert "(deny network-outbound" in profile

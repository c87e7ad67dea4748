"""The examples of today's manual, and of each release's, work as they are printed there."""

import itertools
import json
import re
import shlex
import sys

import click
import trio

from creche._cli import _creche
from creche._runtime.effective_inputs import effective_inputs
from creche.actors.home import Home
from creche.actors.project_settings import sandbox_settings
from creche.hosts.config import load_settings
from creche.protocol import wire
from creche.protocol.journal.sandbox_settings import SandboxSettings
from tests.docs.manuals import each_example, each_manual
from tests.lab import FakeAgent


def kind_of(code):
    if "def test_" in code:
        return "test"
    if "supervisor" in code:
        return "program"
    if "creche.adapters" in code:
        return "adapter"
    return "statement" if code.startswith("await ") else "process"


REPOSITORY = (
    "git init -q; git config user.name Ada; git config user.email ada@localhost;"
    "git add .; git commit -qm First"
)
# It fits the `output` of every task in the manuals.
ANSWER = {"approved": True, "findings": [], "steps": ["Do it."]}


@each_example("python", lambda code: kind_of(code) == "process")
async def test_a_process_completes(lab, code):
    (lab.project / "flow.py").write_text(code)
    (lab.project / "make").write_text("#!/bin/sh\n")
    (lab.project / "make").chmod(0o755)
    lab.env["PATH"] = f"{lab.project}:{lab.env['PATH']}"
    await trio.run_process(["sh", "-ec", REPOSITORY], cwd=lab.project, env=lab.env)
    async with lab.open(FakeAgent("codex", json.dumps(ANSWER))):
        view = await lab.start("flow.py", {"goal": "A goal"})
        while view.status in ("running", "waiting"):
            view = await lab.ask(wire.Next(view.run_id, 60))
            for effect in view.pending_effects:
                if effect.kind == "breakpoint":
                    value = {"approved": True}
                else:
                    value = ANSWER if effect.schema else "Done."
                await lab.ask(wire.Post(effect.effect_id, value))
        assert view.status == "completed", view


@each_example("python", lambda code: kind_of(code) == "statement")
def test_a_statement_asks_for_its_task(machine, code):
    flow = machine.process(f"async def process(inputs, ctx):\n    {code}")
    run_id = machine.json("start", flow)["runId"]
    machine.until(run_id, lambda event: event["type"] == "effect_requested")
    [asked] = machine.events(run_id, "effect_requested")
    assert f'"{asked["request"]["prompt"]}"' in code


@each_example("python", lambda code: kind_of(code) == "program")
def test_an_embedding_program_runs(machine, code):
    ended = machine.run("python", machine.write("program.py", code))
    assert (ended.stdout.strip(), ended.stderr) == ("Hello Ada", "")


@each_example("python", lambda code: kind_of(code) == "test")
def test_a_test_of_a_process_passes(machine, code):
    ended = machine.run(sys.executable, "-m", "pytest", machine.write("test_it.py", code))
    assert ended.returncode == 0, ended.stdout


@each_manual
def test_a_process_reads_the_files_beside_it(machine, manual):
    for name, text in {"__init__.py": "", "rules.md": "Rules"}.items():
        machine.write(f"myproject/{name}", text)
    machine.write("prompts/a.md", "Prompt")
    flow = machine.write("flow.py", manual.block("py", "importlib.resources"))
    [task] = machine.json("start", flow, "-i", "role=a")["pendingEffects"]
    assert task["prompt"] == "Prompt\nRules"


@each_manual
def test_a_packages_adapter_and_a_plain_command_do_tasks(machine, manual):
    packages = machine.root / "packages"
    machine.write(packages / "acme_creche.py", manual.block("python", "class Acme"))
    machine.write(packages / "acme-1.dist-info/METADATA", "Name: acme\nVersion: 1\n")
    points = "[creche.adapters]\nacme = acme_creche:Acme\n"
    machine.write(packages / "acme-1.dist-info/entry_points.txt", points)
    machine.env["PYTHONPATH"] = str(packages)
    programs = {
        "acme": """printf '{"text": "%s!", "read": 5, "written": 2}' "$(cat)" """,
        "my-agent": 'echo "$(cat)" "$@"',
    }
    for name, script in programs.items():
        machine.write(machine.bin / name, f"#!/bin/sh\n{script}\n").chmod(0o700)
    key = '[agents.acme]\nenv = { ACME_KEY = "fake" }'
    machine.configure(manual.block("toml", 'type = "command"') + key)
    flow = machine.process("""
        async def process(inputs, ctx):
            said = await ctx.task(Agent("Hello", adapter="local", access="read"))
            usable = [agent.name for agent in (await ctx.agents()).agents if agent.usable]
            return usable, await ctx.task(Agent(said, adapter="acme"))
    """)
    run = machine.json("run", flow)
    assert run["output"] == [["local", "acme"], "Hello --access=read!"]
    assert (run["cost"]["inputTokens"], run["cost"]["outputTokens"]) == (5, 2)


@each_manual
def test_the_connector_hosts_a_run(machine, background, manual):
    connector = machine.write("connector.py", manual.pages["docs/examples/connector.py"])
    url = background("serve", "--listen", "127.0.0.1:0").stdout.readline().split()[-1]
    token = (machine.state / "token").read_text()
    flow = machine.process("""
        async def process(inputs, ctx):
            name = await ctx.task(Agent("Who?"))
            return (await ctx.task(Shell(["printf", name], external=True))).stdout
    """)
    ended = machine.run("python", connector, url, token, flow, stdin="Ada\n")
    assert ended.stdout == "Who?\n> completed Ada\n"


def is_a_projects(code):
    """Whether an example is of `.creche/config.toml`, and not of the state folder's file."""
    return bool(re.search(r"(?m)^(\[sandbox\]|\[backlog\]|check =|setup =)", code))


@each_example("toml", lambda code: "entry-points" not in code and not is_a_projects(code))
def test_a_configuration_is_accepted(machine, monkeypatch, code):
    monkeypatch.setenv("HOME", str(machine.home))
    for name in re.findall(r'env_file = "~/(.*?)"', code):
        machine.write(machine.home / name, "KEY=fake\n")
    machine.configure(code)
    load_settings(Home(machine.state))  # It raises for a key or a value that it does not know.


@each_example("toml", is_a_projects)
def test_a_projects_settings_are_accepted(machine, code):
    machine.write(".creche/config.toml", code)
    project = str(machine.project)
    defaults = effective_inputs("backlog", None, project, may_lack=True).defaults
    assert defaults or sandbox_settings(project) != SandboxSettings()


def commands_in(script):
    """The arguments of each `creche` command in a shell script."""
    script = re.sub(r"(?m)(^| )#.*|\\\n", "", script)
    separators = "|&;<>()\n"
    lexer = shlex.shlex(script, posix=True, punctuation_chars=separators)
    lexer.whitespace = " "
    lexer.whitespace_split = True
    for _, words in itertools.groupby(lexer, key=lambda word: not word.strip(separators)):
        program, *arguments = words
        if program == "creche":
            yield arguments


@each_example("sh", lambda code: any(commands_in(code)))
def test_each_command_and_its_options_are_known(code):
    top = click.Context(_creche, **_creche.context_settings)
    for name, *arguments in commands_in(code):
        command = _creche.get_command(top, name)
        assert command, name
        command.make_context(name, arguments, top)  # It raises for a wrong usage.


@each_example(
    "sh", lambda code: re.fullmatch(r"creche run (until|ship|review|best-of|each) .*\n", code)
)
def test_a_built_in_takes_the_inputs_that_are_shown(machine, git, code):
    """With no agent here, a run gets as far as its first task."""
    machine.write("src/a.py", "")
    git("branch", "--move", "main")
    view = json.loads(machine.run(*shlex.split(code), "--json").stdout)
    assert re.search("usable|install", str(view["error"] or view["output"])), view


@each_example("sh", lambda code: code.startswith("creche new "))
def test_a_new_process_passes_its_check(machine, code):
    ended = machine.run("sh", "-ec", code)
    assert ended.returncode == 0, ended.stdout + ended.stderr

import re
import textwrap
from pathlib import Path

import pytest

from creche import AgentInfo, Discovery
from creche._authoring.lint.linter import lint, source_of
from creche._runtime.library import LIBRARY

AGENTS = Discovery(
    available=True,
    agents=(
        AgentInfo(name="codex", display_name="Codex", installed=True, authenticated=True),
        AgentInfo(name="copilot", display_name="Copilot", remedy="Install it."),
    ),
)
HEAD = """\
import asyncio, os.path, random, subprocess as sp, time, uuid
from datetime import datetime
from pathlib import Path
from creche import Agent, Context, Shell
async def process(inputs, c):
"""


@pytest.fixture
def faults(tmp_path):
    for library in ("numpy", "service"):
        (tmp_path / library).mkdir()

    def faults(text, agents=AGENTS, reference="flow.py", **others):
        for name, source in {"flow": text, **others}.items():
            (tmp_path / f"{name}.py").write_text(textwrap.dedent(source))
        report = lint(source_of(reference, str(tmp_path)), agents)
        assert report.ok == all(fault.severity == "warning" for fault in report.faults)
        return [str(fault).removeprefix(f"{tmp_path}/") for fault in report.faults]

    return faults


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("return (", "error: syntax"),
        ("break", "error: syntax"),
        ("Agent('x', adaptor='codex')", "error: Agent has no option `adaptor`. Did you mean"),
        ("Agent('x', 'y')", "error: Agent takes its prompt, and the rest by name"),
        ("Shell(external=True)", "error: Shell takes its command"),
        ("Agent('x', adapter='codex', access='write')", "error: Agent has a bad argument"),
        ("Shell('x', timeout='5')", "error: Shell has a bad argument"),
        ("Agent('x', output={'type': 'thing'})", "error: Agent has a bad `output`"),
        ("await c.tsak(Shell('x'))", "error: there is no `c.tsak`. Did you mean `task`?"),
        ("c.task(Shell('x'))", "error: `c.task(...)` does nothing without `await`"),
        ("await c.parallel(limt=2)", "error: c.parallel has no option `limt`"),
        ("await c.breakpoint('Go?', by='user')", 'error: `by` is "host" or "person"'),
        ("from creche import Shel", "error: creche has no `Shel`. Did you mean `Shell`?"),
        ("from creche import ticket", "error: creche has no `ticket`. Did you mean `tickets`?"),
        ("from creche import _tickets", "error: creche has no `_tickets`"),
        ("from creche import protocol", "error: creche has no `protocol`"),
        ("time.time()", "error: `time.time` is not deterministic on replay: use `await ctx.now()`"),
        ("datetime.now().isoformat()", "error: `datetime.now` is not"),
        ("random.choice(inputs)", "error: `random.choice` is not"),
        ("uuid.uuid4()", "error: `uuid.uuid4` is not"),
        ("await asyncio.sleep(1)", "error: `asyncio.sleep` is not"),
        ("sp.run('x')", "error: `sp.run` is not"),
        ("open('x').read()", "error: `open` is not"),
        ("os.environ['X']", "error: `os.environ` is not"),
        ("os.listdir()", "error: `os.listdir` is not"),
        ("Path('x').read_text()", "error: `Path('x').read_text` is not"),
        ("Agent('x', access='read')", "warning: a host cannot honour `access`"),
        (
            "Agent('x', adapter='copilot')",
            "warning: the agent `copilot` is not usable here. Install",
        ),
        (
            "Agent('x', fallback=['codx', 'host'])",
            "warning: the agent `codx` is not usable here. Did",
        ),
    ],
)
def test_a_fault_is_found_once_with_its_line(faults, line, fault):
    [found] = faults(f"{HEAD}    {line}\n")
    assert found.startswith(f"flow.py:6: {fault}")


@pytest.mark.parametrize(
    "line",
    [
        "from creche import adapters, testing, tickets",
        "await c.step(time.time)",
        "await c.step(lambda: open('x').read())",
        "c.on_cleanup(lambda: os.remove('x'))",
        "c.random.choice(inputs), random.Random(1).random(), c.host",
        "requests = []; requests.append(os.path.join('a', 'b'))",
        "tasks = [c.task(Agent(prompt=p)) for p in inputs]; await c.parallel(*tasks, limit=2)",
        "Agent('x', **inputs), Agent(*inputs), Shell(['ls'], timeout=None, env={'A': 'b'})",
        "Agent('x', adapter='codex', access='read', model='m')",
        "Agent('x', model={'codex': 'm'})",
        "Agent('x', adapter='elsewhere', queue='q')",
        "def read(): return open('x').read()\n    await c.step(read)",
        "async def wait(): await asyncio.sleep(1)\n    await c.step(wait)",
    ],
)
def test_sound_code_has_no_fault(faults, line):
    assert faults(f"{HEAD}    {line}\n") == []


@pytest.mark.parametrize(
    "head",
    [
        "def process(inputs, ctx)",
        "async def process(ctx)",
        "async def process(a, b, c)",
        "async def process(a, b, *, c)",
        "async def proces(inputs, ctx)",
    ],
)
def test_a_wrong_signature_is_told_the_right_one(faults, head):
    [found] = faults(f"{head}: pass")
    assert "define it as `async def process(inputs, ctx)`" in found


def test_helpers_and_local_imports_are_followed_but_other_code_is_left_alone(faults):
    flow = """\
        import time, helper, broken
        BEGAN = time.time()
        def stamp(): return time.time()
        async def main(inputs, context): return stamp()
    """
    helper = """\
        import time, click
        NOW = time.time()
        async def part(ctx): time.sleep(1)
        async def command(ctx: click.Context): ctx.exit(time.time())
        def process(self, item): return item.name
        class Agent: pass
        Agent(1, 2, colour="red")
    """
    found = faults(flow, reference="flow.py:main", helper=helper, broken="\ndef")

    assert [fault.split(": ")[:2] for fault in found] == [
        ["flow.py:2", "warning"],
        ["flow.py:3", "error"],
        ["helper.py:3", "error"],
        ["broken.py:2", "error"],
    ]


def test_an_external_task_is_a_warning_only_where_no_agent_is_usable(faults):
    flow = f"{HEAD}    Agent('x', external=True)"
    assert faults(flow) == []
    assert "no external agent is usable" in faults(flow, Discovery())[0]


@pytest.mark.parametrize("file", sorted(LIBRARY.glob("*.py")), ids=lambda file: file.stem)
def test_the_built_ins_have_no_fault(faults, file):
    agents = AGENTS if file.stem == "plan" else Discovery()  # A host cannot be held to reading.
    assert faults(file.read_text(), agents) == []


def test_a_process_with_gates_of_its_own_has_no_fault(faults):
    flow = """
        import creche.work.passes
        from creche import Agent, Shell, work as loop
        from creche.work import Gate, Passes, Reviewed, Work

        async def is_formatted(work: Work):
            result = await work.ctx.task(Shell("ruff format --check", external=True))
            return None if result.ok else result.stdout

        class Small(Gate):
            async def __call__(self, work):
                return "Change less." if len(work.files.changes.files) > 3 else None

        async def process(inputs, ctx):
            work = loop.Work(ctx, Agent("Do it."))
            await work.satisfy([Passes("true"), is_formatted, Small(), Reviewed()])
    """
    assert faults(flow) == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "latin-1"])
def test_line_numbers_hold_in_a_file_from_windows(tmp_path, encoding):
    declared = "# coding: latin-1" * (encoding == "latin-1")
    text = f"{declared}\n# café\n{HEAD}\ttime.time()\n"
    (tmp_path / "flow.py").write_text(text, encoding, newline="\r\n")
    assert [f.line for f in lint(source_of("flow.py", str(tmp_path)), AGENTS).faults] == [8]


def test_the_command_runs_nothing_and_exits_1_only_on_an_error(machine):
    machine.configure('[agents.mine]\ntype = "command"\ncommand = ["cat"]')
    machine.process("TASKS = Agent('x', adapter='mine'), Agent('x', adapter='nobody')", "tasks.py")
    flow = machine.process("import tasks\nopen('ran', 'w')\nasync def process(inputs, ctx): pass")

    report = machine.json("check", flow)
    broken = machine.creche("check", f"{flow}:other")
    missing = machine.creche("check", "flwo.py")

    assert [fault["message"] for fault in report["faults"]] == [
        "the agent `nobody` is not usable here."
    ]
    assert not (machine.project / "ran").exists()
    assert (broken.returncode, missing.returncode) == (1, 1)
    assert "flow.py:1: error: there is no `other`" in broken.stdout
    assert "Did you mean `flow.py`?" in missing.stderr


def test_a_process_that_imports_a_public_module_has_no_fault_and_runs(machine):
    (machine.project / "TODO.md").write_text("- [ ] Feed the cat\n")
    flow = machine.process("""
        from creche import tickets

        async def process(inputs, ctx):
            found = await ctx.step(tickets.read_tickets, "TODO.md")
            return [ticket.title for ticket in found.tickets]
    """)

    assert machine.json("check", flow) == {"ok": True, "faults": []}
    assert machine.json("run", flow)["output"] == ["Feed the cat"]


STATEFUL = """\
import functools, os, numpy, service
FOUND, CACHE, COUNT = [], {}, 0
def note(item): FOUND.append(item)
def bump(): global COUNT; COUNT += 1
def fill(items): items.append(1)
def cached(key): return CACHE.setdefault(key, len(key))
def longer(items): items = list(items); items.append(1); return items
def walk(n): return walk(n - 1) if n else []
class Tally:
    def __init__(self): self.name, self.count, self.seen = "t", 0, set()
    def bump(self): self.count += 1
    def see(self, item): self.seen.add(item)
    def twice(self): self.bump(); self.bump()
    def total(self): return self.count
    def fetch(self): self.connection = service.connect(); return self.connection.get()
async def gather(into, ctx): await ctx.step(lambda: into.append(1))
async def label(tally, ctx): return tally.name
async def process(inputs, c):
    mine, table, tally = [], {}, Tally()
"""


@pytest.mark.parametrize(
    ("code", "line", "name"),
    [
        ("await c.step(lambda: mine.append(1)); return len(mine)", 20, "mine"),
        ("await c.step(mine.append, 1); return mine", 20, "mine"),
        ("await c.step(lambda mine=mine: mine.append(1)); return mine", 20, "mine"),
        ("await c.step(lambda: fill(mine)); return mine[0]", 5, "mine"),
        ("await gather(mine, c); return mine", 16, "mine"),
        ("def put(): table['a'] = 1\n    await c.step(put); return table.get('a')", 20, "table"),
        ("def put(): nonlocal mine; mine = [1]\n    await c.step(put); return mine", 20, "mine"),
        ("await c.step(note, 1); return FOUND", 3, "FOUND"),
        ("await c.step(functools.partial(note, 1)); await c.step(len, FOUND)", 3, "FOUND"),
        ("await c.step(bump); return COUNT", 4, "COUNT"),
        ("await c.step(tally.bump); return tally.count", 11, "tally.count"),
        ("await c.step(tally.twice); return tally.total()", 11, "tally.count"),
        ("await c.step(lambda: tally.see(1)); return tally", 12, "tally.seen"),
        ("await c.step(c.random.choice, 'ab'); return c.random.random()", 20, "c.random"),
    ],
)
def test_a_step_that_changes_what_the_process_reads_is_an_error(faults, code, line, name):
    [found] = faults(f"{STATEFUL}    {code}\n")
    assert found.startswith(f"flow.py:{line}: error: a step changes `{name}`")


@pytest.mark.parametrize(
    "call", ["fill, mine", "fill, items=mine", "functools.partial(fill, mine)"]
)
def test_a_step_that_changes_its_argument_is_a_warning(faults, call):
    [found] = faults(f"{STATEFUL}    await c.step({call}); return mine\n")
    assert found.startswith("flow.py:5: warning: a step gets a copy of `items`")


@pytest.mark.parametrize(
    "code",
    [
        "return await c.step(longer, mine), mine",
        "return await c.step(cached, 'a'), cached('b')",
        "await c.step(note, 1); return await c.step(lambda: len(FOUND))",
        "await c.step(tally.fetch); return tally.name, await label(tally, c)",
        "await c.step(tally.bump); await c.step(tally.bump)",
        "fill(mine); tally.bump(); return await c.step(lambda: len(mine)), mine, tally.count",
        "def own(): mine = []; mine.append(1); return mine\n    return await c.step(own), mine",
        "await c.step(lambda: os.remove('x')); return os.path.join('a')",
        "await c.step(lambda: numpy.append(mine, 1)); return numpy.mean(mine)",
        "sheet = service.Sheet(); await c.step(sheet.update, 1); return sheet.title",
        "mine.append(await c.step(walk, 3)); return mine",
        "await c.step(*inputs); await c.step(); await c.step(Tally().bump)",
    ],
)
def test_a_step_that_changes_nothing_that_the_process_reads_has_no_fault(faults, code):
    assert faults(f"{STATEFUL}    {code}\n") == []


def test_the_manuals_steps_have_no_fault(faults):
    root = Path(__file__).parents[2]
    pages = "".join(page.read_text() for page in [root / "README.md", *root.glob("docs/**/*.md")])
    examples = [c for c in re.findall(r"```python\n(.*?)```", pages, re.DOTALL) if ".step(" in c]
    assert examples and not [f for code in examples for f in faults(code) if "a step" in f]

"""What the evidence of each test costs: a ticket of `backlog`, against one bare run of its check.

The project has 200 or 5,000 tests on pytest. Each of four tickets adds a function and a test of it,
and its stand-in author and reviewer answer at once. The tickets are done one at a time, so that the
time is all Creche's and the check's. Each must land with a test that fails on the old code.
"""

import json
import sys
from functools import partial

from bench.lab import Lab, Machine
from bench.results import Figure, Stopwatch, interleave, require
from creche.protocol import wire

_TICKETS = 4
_AUTHOR = """
read name; cat > /dev/null
echo "RATES['$name'] = 1" >> shop.py
printf 'import shop\\ndef test():\\n    assert shop.RATES.get("%s") == 1\\n' $name > test_$name.py
echo Done.
"""
_REVIEWER = """cat > /dev/null; echo '{"approved": true, "findings": []}'"""
_TESTS = """\
import pytest, shop

@pytest.mark.parametrize("cents", range({count}))
def test_tax(cents):
    assert shop.tax(cents * 5) == cents
"""


async def measure(lab: Lab) -> None:
    for count in lab.size((200, 5000), (20,)):
        runs: list[float] = []
        trials = {
            "a ticket": partial(_ticket, lab, count, runs),
            "the check": partial(_bare_check, lab, count),
        }
        times = await interleave(trials, lab.size(3, 1))
        lab.report(f"A ticket with {count:,} old tests, to its check", *times.values())
        lab.report("Its runs of the check", Figure("a ticket", max(runs), "runs"))


def _project(lab: Lab, count: int) -> tuple[Machine, str]:
    """A new project, and its check, which counts its runs."""
    machine = lab.machine()
    (machine.project / ".gitignore").write_text("__pycache__/\n")
    (machine.project / "shop.py").write_text("RATES = {}\ndef tax(cents):\n    return cents // 5\n")
    (machine.project / "test_shop.py").write_text(_TESTS.format(count=count))
    (machine.project / "TODO.md").write_text("".join(f"- rate{n}\n" for n in range(_TICKETS)))
    runs = machine.root / "runs"
    runs.touch()
    (machine.project / ".creche").mkdir()
    (machine.project / ".creche/config.toml").write_text(f'[sandbox]\nwritable = ["{runs}"]\n')
    git = ("git", "-c", "user.name=Bench", "-c", "user.email=bench@localhost")
    for command in ("init -q", "add .", "commit -qm Begin"):
        machine.run(*git, *command.split())
    pytest = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"
    return machine, f"echo >> {runs}; {pytest}"


async def _bare_check(lab: Lab, count: int) -> float:
    machine, check = _project(lab, count)
    said, ms = machine.run("sh", "-c", check)
    require(f"{count} passed" in said, said)
    return ms


async def _ticket(lab: Lab, count: int, runs: list[float]) -> float:
    machine, check = _project(lab, count)
    machine.home.path.mkdir(mode=0o700)
    agents = (
        f'[agents.{name}]\ntype = "command"\n'
        f"command = {json.dumps(['sh', '-c', script, '{access}'])}\n"
        for name, script in (("author", _AUTHOR), ("reviewer", _REVIEWER))
    )
    (machine.home.path / "config.toml").write_text('notify = ["true"]\n' + "".join(agents))
    inputs = {"tickets": "TODO.md", "check": check, "agents": ["author"], "limit": 1}
    inputs["reviewer"] = "reviewer"
    caller = wire.Caller(workspace=str(machine.project), env=machine.env)
    async with machine.daemon() as daemon:
        with Stopwatch() as watch:
            view = await daemon.connection.ask(wire.Start("backlog", inputs, True, caller=caller))
            tickets = (await daemon.output(view.run_id))["tickets"]
    require([ticket["proof"] for ticket in tickets] == ["tests"] * _TICKETS, tickets)
    runs.append((machine.root / "runs").read_text().count("\n") / _TICKETS)
    return watch.ms / _TICKETS

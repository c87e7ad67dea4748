"""`backlog` with 200 tickets, against 20.

Its agents are shell scripts: the author adds a file, and the reviewer approves. Every fifth ticket
comes after the one before it. Each run has a new daemon and a new repository, and must leave a
branch with one commit and one file for each ticket.
"""

import json
from functools import partial

from bench.lab import Lab
from bench.results import Stopwatch, interleave, require
from creche.protocol import wire

_AGENTS = {
    "author": 'read title; cat > /dev/null; echo "$title" > "$title.txt"; echo Done.',
    "reviewer": """cat > /dev/null; echo '{"approved": true, "findings": []}'""",
}


async def measure(lab: Lab) -> None:
    few, many = lab.size((20, 200), (2, 20))
    trials = {f"{count} tickets": partial(_night, lab, count) for count in (many, few)}
    times = await interleave(trials, 3, every={f"{many} tickets": 3})
    lab.report("A backlog ten times as long", *times.values(), at_most=12)


async def _night(lab: Lab, count: int) -> float:
    machine = lab.machine()
    machine.home.path.mkdir(mode=0o700)
    (machine.home.path / "config.toml").write_text(
        'notify = ["true"]\n'
        + "".join(
            f'[agents.{name}]\ntype = "command"\n'
            f"command = {json.dumps(['sh', '-c', script, '{access}'])}\n"
            for name, script in _AGENTS.items()
        )
    )
    lines = (f"- Ticket{n}" + f" (after {n - 1})" * (n % 5 == 0) for n in range(1, count + 1))
    (machine.project / "TODO.md").write_text("\n".join(lines))
    git = ("git", "-c", "user.name=Bench", "-c", "user.email=bench@localhost")
    for command in ("init -q", "add .", "commit -qm Begin"):
        machine.run(*git, *command.split())
    inputs = {"tickets": "TODO.md", "check": "true", "agents": ["author"], "reviewer": "reviewer"}
    caller = wire.Caller(workspace=str(machine.project), env=machine.env)
    async with machine.daemon() as daemon:
        with Stopwatch() as watch:
            view = await daemon.connection.ask(wire.Start("backlog", inputs, True, caller=caller))
            branch = (await daemon.output(view.run_id))["branch"]
    for command in (("rev-list", f"HEAD..{branch}"), ("diff", "--name-only", "HEAD", branch)):
        require(len(found := machine.run("git", *command)[0].split()) == count, found)
    return watch.ms

"""The manual's examples run, and its references are whole."""

import json
import re
import tomllib
from pathlib import Path

import msgspec
import pytest
import trio

from creche._cli import _MODULES
from creche.actors.settings import Settings, Timeouts
from creche.protocol import wire
from creche.protocol.wire.schema import json_schema
from tests.lab import FakeAgent

ROOT = Path(__file__).parents[2]


def blocks(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


PAGES = (
    "README.md",
    "docs/processes.md",
    "docs/reference/checks.md",
    "docs/reference/worktrees.md",
    "docs/reference/talking.md",
)
REPOSITORY = (
    "git init -q; git config user.name Ada; git config user.email ada@localhost;"
    "git add .; git commit -qm First"
)


@pytest.mark.parametrize("code", [code for page in PAGES for code in blocks(page)], ids=len)
async def test_a_process_completes(lab, code):
    (lab.project / "flow.py").write_text(code)
    (lab.project / "make").write_text("#!/bin/sh\n")
    (lab.project / "make").chmod(0o755)
    lab.env["PATH"] = f"{lab.project}:{lab.env['PATH']}"
    await trio.run_process(["sh", "-ec", REPOSITORY], cwd=lab.project, env=lab.env)
    async with lab.open(FakeAgent("codex", '{"approved": true}')):
        view = await lab.start("flow.py", {"goal": "A goal"})
        while view.status in ("running", "waiting"):
            for effect in (view := await lab.ask(wire.Next(view.run_id, 60))).pending_effects:
                value = {"approved": True} if effect.kind == "breakpoint" else "Done."
                await lab.ask(wire.Post(effect.effect_id, value))
        assert view.status == "completed", view


@pytest.mark.parametrize("code", blocks("docs/reference/embedding.md"), ids=len)
def test_an_embedding_program_runs(machine, code):
    ended = machine.run("python", machine.write("program.py", code))
    assert (ended.stdout.strip(), ended.stderr) == ("Hello Ada", "")


def test_the_connector_hosts_a_run(machine, background):
    url = background("serve", "--listen", "127.0.0.1:0").stdout.readline().split()[-1]
    flow = machine.process("""
        async def process(inputs, ctx):
            name = await ctx.task(Agent("Who are you?"))
            return (await ctx.task(Shell(["printf", name], external=True))).stdout
    """)
    arguments = (
        ROOT / "docs/examples/connector.py",
        url,
        (machine.state / "token").read_text(),
        flow,
    )
    assert (
        machine.run("python", *arguments, stdin="Ada\n").stdout == "Who are you?\n> completed Ada\n"
    )


def test_the_schema_is_current_and_every_request_is_listed():
    schema = json.loads(msgspec.json.encode(json_schema()))
    assert json.loads((ROOT / "docs/protocol.schema.json").read_text()) == schema, (
        "run `creche schema`"
    )
    assert not [
        kind
        for kind in schema["answers"]
        if f"`{kind}`" not in (ROOT / "docs/reference/protocol.md").read_text()
    ]


def test_every_command_and_setting_is_documented():
    page = (ROOT / "docs/reference/cli.md").read_text()
    assert not [name for name in _MODULES if not re.search(f"`{name}[` ]", page)]
    example = tomllib.loads(blocks("docs/reference/cli.md", "toml")[0])
    assert example.keys() == set(Settings.__struct_fields__)
    assert example["timeouts"] == msgspec.structs.asdict(Timeouts())
    assert msgspec.convert(example, Settings).worker_memory_mib == Settings().worker_memory_mib


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/**/*.md")], ids=lambda p: str(p.relative_to(ROOT))
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        assert not anchor or re.search(f"(?im)^#+ {anchor.replace('-', '.')}$", file.read_text()), (
            anchor
        )

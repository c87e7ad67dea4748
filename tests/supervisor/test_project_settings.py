"""`.creche/config.toml` gives inputs their defaults, however a run is started."""

import msgspec
import pytest

from creche._authoring.brief import brief
from creche._authoring.callers import lint_for
from creche._runtime.effective_inputs import effective_inputs
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.journal.parties import Discovery
from tests.lab import Lab

NIGHT = """\
check = "make test"
fix = "make fmt"
rounds = 2
instructions = '''
Écris un journal.
Be brief.'''

[backlog]
tickets = "TODO.md"
rounds = 5
"""
ECHO = """
import msgspec

class Inputs(msgspec.Struct):
    check: str
    greeting: str = "hello"
    rounds: int = 1

async def process(inputs: Inputs, ctx):
    return inputs
"""


@pytest.fixture
def project(tmp_path):
    for folder in (".git", ".creche/processes", "sub"):
        (tmp_path / "project" / folder).mkdir(parents=True)
    return tmp_path / "project"


@pytest.fixture
async def lab(project):
    async with Lab(project.parent).open() as lab:
        yield lab


def configure(project, text):
    (project / ".creche/config.toml").write_bytes(text.encode())


def inputs_of(process, project, **given):
    return effective_inputs(process, given, str(project)).values


@pytest.mark.parametrize("text", [NIGHT, "\ufeff" + NIGHT.replace("\n", "\r\n")])
def test_a_given_input_outranks_the_table_and_that_the_top(project, text):
    configure(project, text)
    night = inputs_of("backlog", project)
    assert (night["tickets"], night["check"], night["rounds"]) == ("TODO.md", "make test", 5)
    assert night["instructions"] == "Écris un journal.\nBe brief."
    assert inputs_of("until", project, goal="Mend")["rounds"] == 2
    assert inputs_of("backlog", project, rounds="7")["rounds"] == 7
    assert "check" not in inputs_of("review", project)


def test_null_unsets_a_default(project):
    configure(project, NIGHT)
    night = inputs_of("backlog", project, fix=None, rounds=None)
    assert (night["fix"], night["rounds"]) == (None, 3)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('chek = "make"', "no key `chek`. Did you mean `check`"),
        ('CHECK = "make"', "no key `CHECK`. Did you mean `check`"),
        ("zzz = 1", "no key `zzz`. Remove it"),
        ("[Backlog]", "no process `Backlog`.* Did you mean `backlog`"),
        ("[zzz]", r"no process `zzz`.* \.creche/processes/"),
        ("[Sanbox]\nnetwork = false", "Did you mean `sandbox`"),
        ("network = false", r"Put it under \[sandbox\]"),
        ('[backlog]\nticket = "a"', r"no key `ticket` under \[backlog\]. Did you mean `tickets`"),
        ("[backlog]\nsandbox = false", "Put it at the top"),
        ('backlog = "TODO.md"', r"is a process. Put its inputs in a table, under \[backlog\]"),
        ("[best_of]\n[best-of]", "two tables for `best-of`"),
        ('rounds = "3"', "`rounds` is '3': Expected `int`, got `str`"),
        ("rounds = 0", "`rounds` is 0: Expected `int` >= 1"),
        ('check = ["make", "test"]', "`check` is .*Expected `str`, got `array`"),
        ('[ship]\naccess = "all"', r"under \[ship\], `access` is 'all'"),
        ("rounds = nan", "NaN|nan"),
    ],
)
def test_a_fault_is_refused_by_name_whichever_process_starts(project, text, expected):
    configure(project, text)
    with pytest.raises(CrecheError, match=rf"\.creche/config\.toml: .*({expected})"):
        inputs_of("review", project)


@pytest.mark.parametrize("name", ["Config.toml", "config.toml.txt"])
def test_a_misnamed_file_is_not_passed_over(project, name):
    (project / ".creche" / name).write_text("chek = 1")
    if not (project / ".creche/config.toml").exists():  # On a disk that ignores case, it is read.
        with pytest.raises(CrecheError, match=r"is not read. Rename it to config\.toml"):
            inputs_of("review", project)


def test_a_value_that_suits_only_some_processes_stops_only_the_others(project):
    configure(project, 'check = "make"\nmodel = { ann = "big" }')
    assert inputs_of("review", project)["model"] == {"ann": "big"}
    assert inputs_of("until", project, goal="Mend", model="big")["model"] == "big"
    with pytest.raises(CrecheError, match=r"for `until`, `model` is .* move it under the table"):
        inputs_of("until", project, goal="Mend")


def test_a_missing_input_names_the_file_and_init(project):
    with pytest.raises(CrecheError, match=r"`check`.*\.creche/config\.toml.*`creche init`"):
        inputs_of("until", project, goal="Mend")


def test_a_key_of_any_process_of_the_project_is_known(project):
    (project / "shapes.py").write_text("class Base(msgspec.Struct):\n    region: str")
    (project / ".creche/processes/broken.py").write_text("def (")
    (project / ".creche/processes/deploy.py").write_text(
        "import shapes\nclass Inputs(shapes.Base): ...\nclass Result:\n    url: str\n"
        "async def process(inputs: Inputs, ctx): ..."
    )
    configure(project, 'region = "eu"\n[broken]\nany = 1')
    assert inputs_of("deploy", project) == {"region": "eu"}
    assert "region" not in inputs_of("review", project)
    configure(project, 'url = "eu"')
    with pytest.raises(CrecheError, match="no key `url`"):
        inputs_of("review", project)


def test_a_run_works_where_its_commands_and_paths_were_written_for(project):
    configure(project, NIGHT)
    sub = str(project / "sub")
    assert effective_inputs("backlog", {"limit": 1}, sub).workspace == str(project)
    assert effective_inputs("review", None, sub).workspace == sub
    own = {"goal": "Mend", "check": "npm test", "fix": None}
    assert effective_inputs("until", own, sub).workspace == sub
    with pytest.raises(CrecheError, match=r"gives `check` for .* but `tickets` is given in"):
        effective_inputs("backlog", {"tickets": "TODO.md"}, sub)


def test_a_state_folders_file_is_not_a_projects(project, monkeypatch):
    configure(project, "notify = []")
    monkeypatch.setenv("CRECHE_HOME", str(project / ".creche"))
    assert effective_inputs("review", None, str(project)).defaults is None


async def test_a_hosts_model_is_told_what_to_leave_out(lab, project):
    configure(project, NIGHT)
    told = brief(None, Discovery(), str(project))
    assert "config.toml gives check, fix, rounds, instructions, tickets. Leave those out" in told
    configure(project, "chek = 1")
    assert "no key `chek`" in brief(None, Discovery(), str(project))
    flow = lab.write("async def process(inputs, ctx): ...")
    report = await lint_for(lab.home, lab.caller(), flow)
    assert not report.ok
    assert "config.toml:1: error: there is no key `chek`" in str(report)


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ("@dataclass\nclass Inputs:\n    check: str\n    size: int", {"check": "make", "size": 2}),
        ("Inputs = TypedDict('Inputs', {'check': str, 'size': int})", {"check": "make", "size": 2}),
        ("Inputs = dict", {"size": 2}),
    ],
)
async def test_any_type_of_inputs_gets_what_it_declares(lab, project, definition, expected):
    configure(project, 'check = "make"\nrounds = 2\n[flow]\nsize = 2')
    imports = "from dataclasses import dataclass\nfrom typing import TypedDict"
    flow = lab.write(f"{imports}\n{definition}\nasync def process(a: Inputs, ctx):\n    return a")
    assert (await lab.run(flow)).output == expected


async def test_an_embedded_function_gets_them(lab, project):
    class Inputs(msgspec.Struct, rename="camel"):
        shop_name: str

    async def process(inputs: Inputs, ctx):
        return inputs.shop_name

    configure(project, 'shopName = "Ours"')
    assert (await lab.run(process)).output == "Ours"


async def test_a_host_in_a_subfolder_is_told_what_the_file_gave(lab, project):
    configure(project, 'check = "make"\ngreeting = "hi"\nrounds = 2')
    lab.project = project / "sub"
    view = await lab.start(lab.write(ECHO), {"rounds": 3})
    assert view.output == {"check": "make", "greeting": "hi", "rounds": 3}
    assert view.notice == f"From ../.creche/config.toml: check, greeting. So it works in {project}."
    [start] = await lab.events(view, "run_started")
    assert (start.inputs, start.workspace) == (view.output, str(project))


async def test_a_wrong_type_for_a_users_process_starts_nothing(lab, project):
    configure(project, 'check = "make"\ngreeting = 1')
    with pytest.raises(CrecheError, match=r"config\.toml: for `flow`, `greeting` is 1: Expected"):
        await lab.run(lab.write(ECHO))
    assert await lab.ask(wire.ListRuns()) == []


async def test_a_reload_a_child_and_a_fork_keep_the_settings_of_the_start(lab, project):
    configure(project, 'check = "make"\n[echo]\ngreeting = "hi"')
    lab.write(ECHO, ".creche/processes/echo.py")
    flow = """
        async def process(inputs, ctx):
            await ctx.task(Agent("Wait"))
            return await ctx.subprocess("echo", {"rounds": 4})
    """
    view = await lab.start(lab.write(flow))
    configure(project, 'check = "true"')
    await lab.resume(view, session="s", reload=True)
    await lab.post(view)
    expected = {"check": "make", "greeting": "hi", "rounds": 4}
    assert (await lab.wait(view)).output == expected
    fork = await lab.ask(wire.Fork(view.run_id, caller=lab.caller()))
    assert "config.toml has changed, but a fork keeps" in fork.notice
    assert (await lab.wait(fork)).output == expected

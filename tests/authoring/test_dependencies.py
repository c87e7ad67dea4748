"""PEP 723 headers: what is installed, when, and what a check says of imports."""

import os
import shutil
import textwrap
import zipfile

import pytest
import trio

from creche import CrecheError, Discovery
from creche._authoring.lint.imports import Surroundings
from creche._authoring.lint.linter import lint, source_of
from creche._runtime.library import LIBRARY
from creche.actors.worker import bundle
from creche.testing import simulate
from tests.lab import is_alive
from tests.machine import survivors

USES_IT = "import greeting\nasync def process(inputs, ctx): return greeting.VERSION\n"


def header(*needed):
    return f"# /// script\n# dependencies = {list(needed)}\n# ///\n"


def wheel(folder, name, version, *needs, module=None):
    folder.mkdir(exist_ok=True)
    info = f"{name}-{version}.dist-info"
    fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    fields += [f"Requires-Dist: {need}" for need in needs]
    with zipfile.ZipFile(path := folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{module or name}.py", f"VERSION = {version!r}")
        archive.writestr(f"{info}/METADATA", "\n".join(fields))
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr(f"{info}/RECORD", "")
    return path


@pytest.fixture
def wheels(lab):
    """The only source of packages for the lab's runs, whose home has a space in its path."""
    lab.home = type(lab.home)(lab.home.path.with_name("the state"))
    folder = lab.project.parent / "wheels"
    wheel(folder, "greeting", "1")
    wheel(folder, "greeting", "2")
    lab.env["UV_OFFLINE"] = "1"
    (lab.project / "uv.toml").write_text(f"no-index = true\nfind-links = ['{folder}']")
    return folder


def slow_package(lab, wheels, gate):
    """A requirement whose build waits at the gate."""
    built, folder = wheel(wheels.with_name("built"), "slow", "1"), wheels.with_name("slow")
    folder.mkdir()
    (folder / "pyproject.toml").write_text(
        "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
        "[project]\nname = 'slow'\nversion = '1'"
    )
    (folder / "backend.py").write_text(
        f"import os, shutil\ndef build_wheel(to, *_, **__):\n    os.system({gate.command!r})\n"
        f"    return os.path.basename(shutil.copy({str(built)!r}, to))"
    )
    return f"slow @ {folder.as_uri()}"


def put(lab, text, name="flow.py"):
    (lab.project / name).write_text(text)
    return name


async def test_dependencies_are_installed_once_and_again_if_they_are_deleted(lab, wheels):
    wheel(wheels, "rich", "1", "creche")  # Older than the supervisor's own.
    flow = header("greeting==1", "rich", "creche>=0.1", "absent; os_name == 'nt'")
    flow += textwrap.dedent("""
        import greeting, rich, creche
        async def process(inputs, ctx):
            await ctx.task(creche.Agent(f"{greeting.VERSION} {rich.VERSION}"))
            return greeting.VERSION
    """)
    (lab.project / "flow.py").write_text(flow, "utf-8-sig", newline="\r\n")
    async with lab.open():
        view = await lab.start("flow.py")
    assert view.pending_effects[0].title == "1 1"
    shutil.rmtree(lab.home.environments)

    async with lab.open():
        view = await lab.wait(await lab.post(await lab.resume(view, session="s")))
        assert view.output == "1"
        (lab.project / "uv.toml").write_text("no-index = true")
        assert (await lab.start("flow.py")).status == "waiting"


@pytest.mark.parametrize(
    ("need", "complaint"),
    [("greting", "greting was not found"), ("old", r"Creche itself needs msgspec>=")],
)
async def test_a_failed_install_refuses_the_start(lab, wheels, need, complaint):
    wheel(wheels, "old", "1", "msgspec<0.2")
    wheel(wheels, "msgspec", "0.1")
    async with lab.open():
        with pytest.raises(CrecheError, match=f"(?s)Cannot install .*{complaint}"):
            await lab.start(put(lab, header(need) + USES_IT))
        assert not lab.published.live
    assert [path.name for path in lab.home.environments.glob("*/*")] == ["lock"]


async def test_an_install_holds_up_only_its_runs_and_is_no_part_of_loading(lab, wheels, clock):
    text = header("greeting", slow_package(lab, wheels, gate := lab.gate())) + USES_IT
    outputs = []

    async def run(name):
        outputs.append((await lab.run(name)).output)

    async with lab.open(timeouts={"load": 5}), trio.open_nursery() as nursery:
        nursery.start_soon(run, put(lab, text, "one.py"))
        nursery.start_soon(run, put(lab, text + "# Another worker", "two.py"))
        await gate.reached()
        clock.jump(100)
        await run(put(lab, header("greeting==1") + USES_IT))
        await gate.open()  # Only once.

    assert outputs == ["1", "2", "2"]


async def test_a_kill_during_an_install_leaves_nothing_that_is_used(
    lab, wheels, machine, background
):
    need = slow_package(lab, wheels, gate := lab.gate())
    flow = machine.write("flow.py", header("greeting", need) + USES_IT)
    shutil.copy(lab.project / "uv.toml", machine.project)
    first = background("run", flow, "--detach")
    builder = await gate.reached()
    [daemon] = [p for p in machine.processes() if p.cmdline()[-1:] == ["creche._daemon"]]
    below = daemon.children(recursive=True)
    first.kill()
    daemon.kill()
    assert not survivors([daemon, *below], 10) and not is_alive(builder)

    await gate.open()

    assert machine.json("run", flow)["output"] == "2"
    left = machine.state.glob("environments/*/*")
    assert sorted(path.name for path in left) == ["lock", "site-packages"]


async def test_a_named_child_shares_the_environment_and_another_gets_its_own(lab, wheels):
    put(lab, header("greeting==1") + USES_IT, "named.py")
    put(lab, header("greeting==2") + USES_IT, "other.py")
    parent = lab.write("""
        async def inner(inputs, ctx):
            import greeting
            return greeting.VERSION
        async def process(inputs, ctx):
            named = await ctx.subprocess("named.py")
            return named, await ctx.subprocess(inner), await ctx.subprocess(inputs)
    """)
    async with lab.open():
        assert (await lab.run(parent, "other.py")).output == ["1", "1", "2"]


@pytest.fixture
def faults(lab):
    def faults(text, **others):
        for name, source in others.items():
            put(lab, source, f"{name}.py")
        flow = put(lab, text + "\nasync def process(inputs, ctx): pass")
        around = Surroundings(str(lab.project), lab.home)
        found = lint(source_of(flow, str(lab.project)), Discovery(), around).faults
        return [f"{fault.line}: {fault.severity}: {fault.message}" for fault in found]

    return faults


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ("# requires-python = '<3'\n# ///", "requires Python <3, and processes run in Creche's"),
        ("# dependencies = ['creche<0.1']\n# ///", "it needs creche<0.1"),
        ("# dependencies = ['--index-url x']\n# ///", "is no requirement"),
        ("# dependencies = 'rich'\n# ///", "Expected `array`"),
        ("# dependences = []\n# ///", "unknown field `dependences`"),
        ("# dependencies = [rich]\n# ///", "at line 3"),
        ("# dependencies = ['a']\n# [tool.uv]\n# offline = true\n# ///", "`uv.toml`"),
        ("# dependencies = []", "it has no end"),
    ],
)
def test_a_bad_header_is_refused_and_reported(lab, faults, lines, complaint):
    [found] = faults(f"\n# /// script\n{lines}")
    assert found.startswith("2: error: the header") and complaint in found
    with pytest.raises(CrecheError, match=r"flow\.py:2: the header"):
        bundle.make("flow.py", str(lab.project), LIBRARY)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("import greeting", "1: error: `greeting` cannot be imported: name its package"),
        ("def step():\n    from greeting.x import y", "2: error: `greeting` cannot be imported"),
        (f"'''\n{header('greeting')}'''\nimport greeting", "6: error: `greeting` cannot"),
        ("import helper.inner", "1: error: there is no module `helper.inner`"),
        ("from helper import Y", "1: error: `helper` has no `Y`"),
        ("from .helper import X", "1: error: a process's file is in no package"),
        ("import sys; sys.path.append('lib'); import greeting", "1: warning: `greeting` cannot"),
        (header("greeting") + "import greeting", None),
        ("import os.path, msgspec, creche.testing\nfrom helper import X", None),
        ("try: import greeting\nexcept ImportError: pass", None),
    ],
)
def test_a_check_reports_an_import_that_would_fail(faults, text, fault):
    found = faults(text, helper="X = 1")
    assert [line[: len(fault or "")] for line in found] == ([fault] if fault else [])


async def test_a_check_is_sure_of_a_dependencys_modules_once_they_are_installed(
    lab, wheels, faults
):
    wheel(wheels, "pyhello", "1", module="hello")
    text = header("pyhello") + "import hello\ndef step(): import helo"
    assert [fault[:10] for fault in faults(text)] == ["4: warning", "5: warning"]
    assert not os.path.exists(lab.home.environments)

    async with lab.open():
        await lab.run("flow.py")

    assert [fault[:8] for fault in faults(text)] == ["5: error"]


def test_a_simulation_says_that_it_installs_nothing(lab):
    with pytest.raises(ModuleNotFoundError, match="the tests' own environment"):
        simulate(lab.project / put(lab, header("greeting") + USES_IT))

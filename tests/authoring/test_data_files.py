"""The files that a process reads beside itself are part of its bundle."""

import os
import re
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest

from creche import CrecheError, Discovery
from creche._authoring.lint.imports import Surroundings
from creche._authoring.lint.linter import lint, source_of
from creche._runtime.library import LIBRARY
from creche.actors.worker import bundle
from creche.protocol import wire
from creche.protocol.base.limits import MAX_VALUE_BYTES

HEAD = """\
import functools, importlib.resources, os, pkgutil
from pathlib import Path
HERE = Path(__file__).parent
"""
PROJECT = {
    "prompt.md": "Old prompt",
    "other.md": "Other",
    "prompts/a.md": "A",
    "prompts/b.md": "B",
    "prompts/c.txt": "C",
    "pack/__init__.py": "from pathlib import Path\nTOP = Path(__file__).resolve().parent",
    "pack/review.md": "Old review",
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def flow(body):
    return f"{HEAD}async def process(inputs, ctx):\n{textwrap.indent(body, '    ')}\n"


@pytest.fixture
def taken(tmp_path):
    """The data files in the bundle of a process with this body, and what a check says."""

    def taken(body, files=(), name="flow.py"):
        write(top, {**PROJECT, **dict(files), name: flow(body)})
        data = bundle.make(name, str(top), LIBRARY).data
        report = lint(source_of(name, str(top)), Discovery(), Surroundings(str(top)))
        faults = [fault.message.replace(f"{top}/", "") for fault in report.faults]
        return " ".join(sorted(str(Path(path).relative_to(top)) for path in data)), faults

    top = tmp_path / "a [project]"
    return taken


@pytest.mark.parametrize(
    ("body", "files"),
    [
        ("(HERE / 'prompt.md').read_text()", "prompt.md"),
        ("Path(__file__).with_name('prompt.md').read_bytes()", "prompt.md"),
        ("open(os.path.join(os.path.dirname(__file__), 'prompt.md'), 'rb')", "prompt.md"),
        ("open(f'{Path(__file__).parents[0]}/prompt.md')", "prompt.md"),
        ("p = HERE / 'prompt.md'\nif p.exists(): p.open()", "prompt.md"),
        ("def get(name): return (HERE / name).read_text()\nget('prompt.md')", "prompt.md"),
        ("(HERE / 'prompts' / f'{inputs}.md').read_text()", "prompts/a.md prompts/b.md"),
        ("[p.read_text() for p in (HERE / 'prompts').rglob('*.txt')]", "prompts/c.txt"),
        ("importlib.resources.files('pack').joinpath('review.md').read_text()", "pack/review.md"),
        ("import pack\n(importlib.resources.files(pack) / inputs).open()", "pack/*"),
        ("import pack\n(Path(pack.__file__).parent / 'review.md').read_text()", "pack/review.md"),
        ("from pack import TOP\n(TOP / 'review.md').read_text()", "pack/review.md"),
        ("await ctx.step(lambda: pkgutil.get_data('pack', 'review.md'))", "pack/review.md"),
        ("await ctx.step(len, (HERE / 'prompt.md').read_text())", "prompt.md"),
        ("await ctx.step(lambda: (HERE / 'prompt.md').read_text())", ""),
        ("def f(): (HERE / 'prompt.md').open()\nawait ctx.step(functools.partial(f))", ""),
        ("ctx.log(HERE / 'prompt.md', HERE / 'prompts')", ""),
    ],
)
def test_a_bundle_takes_what_is_read_and_a_check_finds_no_fault(taken, body, files):
    assert taken(body) == (files.replace("pack/*", "pack/__init__.py pack/review.md"), [])


@pytest.mark.parametrize(
    ("name", "content", "why"),
    [
        (".env", "A=b", "is hidden"),
        (".aws/config", "a", "is hidden"),
        ("prod.env", "A=b", "is named like a secret"),
        ("credentials.json", "{}", "is named like a secret"),
        ("local/notes.md", "a", "is ignored by git"),
        ("app.yaml", "db:\n  password: hunter2", "seems to hold a secret"),
        ("app.json", '{"apiKey": "zq81Xk0vPw7rT2"}', "seems to hold a secret"),
        ("db.md", "Use postgres://me:zq81Xk0vPw7@db/x", "seems to hold a secret"),
        ("call.md", "Send `Authorization: Bearer sk-ant-api03-zq81Xk0vPw7rT2`.", "seems to hold"),
        ("login", "ghp_zq81Xk0vPw7rT2zq81Xk0vPw7rT2", "seems to hold a secret"),
        ("deploy", "-----BEGIN RSA PRIVATE KEY-----", "seems to hold a secret"),
    ],
)
def test_a_private_file_stays_out_and_a_check_says_why(tmp_path, taken, name, content, why):
    subprocess.run(["git", "init", "-q", tmp_path], env={"PATH": os.defpath}, check=True)
    files = {name: content, ".gitignore": "\ufefflocal/\r\n"}
    data, [fault] = taken(f"(HERE / {name!r}).read_text()", files)
    assert not data and fault.startswith(f"{name} {why}")


def test_a_prompt_about_secrets_is_taken_even_where_the_process_is_hidden_and_ignored(taken):
    files = {".gitignore": ".creche", ".creche/secrets.md": "Password: never print a token: none"}
    body = "(HERE.parent / 'secrets.md').read_text()"
    assert taken(body, files, ".creche/processes/flow.py") == (".creche/secrets.md", [])


@pytest.mark.parametrize(
    ("body", "fault"),
    [
        ("(HERE / inputs).read_text()", "could be any file of the project"),
        ("HERE.rglob('*.txt')", "could be any file of the project"),
        ("(HERE / 'promt.md').read_text()", "there is no file"),
        ("(HERE / 'out.md').read_text()", "out.md is outside the project"),
        ("(HERE / 'in.md').read_text()", "in.md is hidden"),
        ("open(HERE / 'prompt.md', 'w')", "`open` is not deterministic"),
        ("Path('prompt.md').read_text()", "is not deterministic"),
    ],
)
def test_a_check_reports_any_other_read(taken, tmp_path, body, fault):
    write(tmp_path, {"outside": "a", "a [project]/.env": "a"})
    (tmp_path / "a [project]/out.md").symlink_to("../outside")
    (tmp_path / "a [project]/in.md").symlink_to(".env")
    data, [found] = taken(body)
    assert not data and fault in found


def test_code_with_very_many_ways_to_a_read_is_gone_through_once(taken):
    calls = "".join(f"def f{n + 1}(): f{n}(), f{n}()\n" for n in range(60))
    body = f"def f0(): (HERE / 'prompt.md').open()\n{calls}await ctx.step(f60)"
    assert taken(body) == ("", [])


def test_too_much_is_refused_unless_only_a_step_reads_it(taken):
    files = {"pack/big": bytes(MAX_VALUE_BYTES)}
    assert taken("await ctx.step(lambda: pkgutil.get_data('pack', 'big'))", files) == ("", [])
    with pytest.raises(CrecheError, match=r"flow\.py:5: with .*big, .* Read it in a `ctx.step`"):
        taken("pkgutil.get_data('pack', 'big')")


READER = """\
def own():
    return [
        (HERE / "prompt.md").exists() and (HERE / "prompt.md").read_text(),
        [p.name + p.read_text() for p in sorted((HERE / "prompts").glob("*.md"))],
        (HERE / "logo.bin").read_bytes().hex(),
        importlib.resources.files("pack").joinpath("review.md").read_text(),
    ]
def late():
    import lazy
    return lazy.TEXT, pkgutil.get_data("pack", "review.md").decode()
await ctx.task(Agent(repr(own())))
return own(), await ctx.step(late), await ctx.step(lambda: (HERE / "other.md").read_text())
"""


async def test_a_replay_sees_the_files_as_they_were_and_a_step_sees_the_disk(lab):
    write(lab.project, PROJECT | {"prompt.md": "\ufeffOld\r\né", "logo.bin": b"\xff\0\r\n"})
    lab.write(HEAD + "TEXT = (HERE / 'other.md').read_text()", "lazy.py")
    async with lab.open():
        view = await lab.start(lab.write(flow(READER)))
    shutil.rmtree(lab.project / "pack")
    for name in ("prompt.md", "prompts/a.md"):
        (lab.project / name).unlink()
    write(lab.project, {"logo.bin": "", "prompts/z.md": "Z", "other.md": "New"})

    async with lab.open():
        view = await lab.post(await lab.resume(view, session="s"))
        view = await lab.wait(view)

    own = ["Old\né", ["a.mdA", "b.mdB"], "ff000d0a", "Old review"]
    assert view.output == [own, ["Other", "Old review"], "New"]


async def test_a_reload_and_a_fork_adopt_an_edit_which_the_manuals_example_reads(lab):
    page = (Path(__file__).parents[2] / "docs/reference/processes.md").read_text()
    files = {"myproject/__init__.py": "", "myproject/rules.md": "Rules", "prompts/a.md": "One"}
    write(lab.project, files | {"flow.py": re.findall(r"```py\n(.*?)```", page, re.DOTALL)[0]})
    async with lab.open():
        view = await lab.start("flow.py", {"role": "a"})
        titles = [view.pending_effects[0].title]
        write(lab.project, {"prompts/a.md": "Two"})
        view = await lab.resume(view, session="s", reload=True)
        titles.append(view.pending_effects[0].title)
        await lab.wait(await lab.post(view))
        write(lab.project, {"prompts/a.md": "Three"})
        view = await lab.ask(wire.Fork(view.run_id, caller=lab.caller("s")))

    assert [*titles, view.pending_effects[0].title] == ["One", "Two", "Three"]


async def test_a_replay_that_strays_names_the_file_that_its_bundle_lacks(lab):
    write(lab.project, {".env": "one"})
    async with lab.open():
        view = await lab.start(lab.write(flow("await ctx.task(Agent(open(HERE / '.env').read()))")))
    write(lab.project, {".env": "two"})

    async with lab.open():
        await lab.resume(view, session="s")
        [paused] = await lab.until(view, "run_paused")

    assert f"bundle does not hold: {lab.project}/.env" in paused.reason

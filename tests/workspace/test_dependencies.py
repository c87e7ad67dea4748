"""A ticket can add a dependency, and its commit has the lock file that the check passed with."""

import json
import sys

import pytest

from creche.protocol import wire
from tests.workspace.projects import NPM
from tests.workspace.team import question_of

COMMIT = "git init -q; git add -A; git commit -qm First"
# A package manager in small. `resolve` knows every package but "nowhere".
TOOLS = {
    ".gitignore": "modules/\n",
    "requirements.txt": "base\n1\n2\n3\nlast\n",
    "requirements.lock": "1 2 3 base last\n",
    ".npmrc": "fund=false\n",
    "resolve": "! grep nowhere *.txt && echo $(sort requirements.txt) >requirements.lock",
    "install": "mkdir -p modules; cd modules; touch $(cat ../requirements.lock)",
    "use": "for name in $(cat requirements.txt); do ls modules/$name || exit; done",
}
LOCKED = {"setup": "sh install", "lock": "sh resolve"}
ADD = {"Add": "grep -q extra requirements.txt || echo extra >> requirements.txt"}


@pytest.fixture
def project(machine, sh):
    for path, text in TOOLS.items():
        machine.write(path, text)
    sh(COMMIT)


def landed(sh, view):
    assert {ticket["status"] for ticket in view.output["tickets"]} == {"merged"}, view.output
    return sh(f"git diff --name-only main {view.output['branch']}").split()


def file_of(sh, view, path):
    return sh(f"git show {view.output['branch']}:{path}")


@pytest.mark.parametrize(
    ("check", "inputs"),
    [
        ("sh use", LOCKED | {"setup": "sh install; echo token=mine >> .npmrc"}),
        ("sh use", {"setup": "sh resolve; sh install; echo token=mine >> .npmrc"}),
        ("sh resolve; sh install; date > report; sh use", {}),
    ],
    ids=["by lock", "by setup", "by the check"],
)
async def test_the_lock_file_lands_and_nothing_else_does(sh, project, team, check, inputs):
    view = await team.backlog(check, ADD, **inputs)

    assert landed(sh, view) == ["requirements.lock", "requirements.txt"]
    assert file_of(sh, view, "requirements.lock") == "1 2 3 base extra last\n"
    checked = (await team.verdicts(view, "check"))[-1]
    assert sh(f"git rev-parse {view.output['branch']}:").strip() == checked.tree
    [job] = team.author.jobs
    assert "Never edit a lock file" in job.prompt
    [review] = team.reviews
    assert "- extra (requirements.txt)" in review.partition("## New dependencies")[2]
    assert (await team.verdicts(view, "work"))[-1].dependencies == ("extra (requirements.txt)",)


async def test_a_lock_file_stays_as_it_is_unless_its_own_manifest_changes(sh, project, team):
    rewrite = "echo rewritten >> requirements.lock"
    tickets = {"Add": "echo {} > package.json"}
    view = await team.backlog(rewrite, tickets, setup=f"{rewrite}; echo {{}} > package-lock.json")

    assert landed(sh, view) == ["package.json"]


@pytest.mark.parametrize("by", ["setup", "author"])
async def test_this_machines_mirror_stays_out_of_the_lock_file(machine, sh, project, team, by):
    locate = 'sed "s|.*|url = $INDEX/files/&.whl|" requirements.txt > uv.lock'
    machine.write("README.md", "At the office, use mirror.test as the index.")
    sh(f"INDEX=https://index.test; {locate}; git add .; git commit -qm Lock")
    machine.env["INDEX"] = "https://me:pw@mirror.test/python"
    elsewhere = "if grep extra *.txt; then echo url = https://other.test/a.zip >> uv.lock; fi"
    if by == "setup":
        view = await team.backlog("true", ADD, setup=f"{locate}; {elsewhere}")
    else:
        tickets = {"Add": f"{ADD['Add']}; {locate}; {elsewhere}"}
        view = await team.backlog("true", tickets, setup="true")

    lines = file_of(sh, view, "uv.lock").splitlines()
    assert lines[-3:-1] == [f"url = https://index.test/files/{n}.whl" for n in ("last", "extra")]
    assert not any("mirror" in line for line in lines)
    assert "- packages from other.test (uv.lock)" in team.reviews[0]


async def test_work_that_leaves_a_registry_takes_its_lock_file_along(machine, sh, project, team):
    machine.write("pyproject.toml", "# https://private.test/simple\n")
    lock = "echo registry = $(grep -o 'https.*' pyproject.toml || echo https://usual.test) >uv.lock"
    sh(f"{lock}; git add .; git commit -qm Lock")
    view = await team.backlog("true", {"Leave": "echo > pyproject.toml"}, lock=lock)

    assert file_of(sh, view, "uv.lock") == "registry = https://usual.test\n"


async def test_what_only_lock_writes_is_made_again_and_never_merged(sh, project, team):
    tickets = {"Left": "sed -i 1ileft requirements.txt", "Right": "echo right >> requirements.txt"}
    lock = "sh resolve; cp requirements.lock exported"
    view = await team.backlog("sh use", tickets, in_order=False, setup="sh install", lock=lock)

    assert landed(sh, view) == ["exported", "requirements.lock", "requirements.txt"]
    assert file_of(sh, view, "exported") == "1 2 3 base last left right\n"
    assert len(team.author.jobs) == 2


async def test_an_upgrade_that_conflicts_is_made_again_and_shows_no_markers(sh, project, team):
    upgrade = "sed -i 's/$/ {}/' requirements.lock"
    tickets = {name: upgrade.format(name) for name in ("Left", "Right")}
    view = await team.backlog("true", tickets, in_order=False, rounds=2)

    assert landed(sh, view) == ["requirements.lock"]
    assert sorted(file_of(sh, view, "requirements.lock").split()[5:]) == ["Left", "Right"]
    assert "These conflict: requirements.lock." in team.author.jobs[2].prompt


@pytest.mark.parametrize("inputs", [{}, {"lock": "true"}], ids=["no lock", "another file's lock"])
async def test_a_lock_file_that_nothing_makes_again_goes_back_to_its_author(
    sh, project, team, inputs
):
    add = "grep -q {0} requirements.txt || sed -i '{1} {0}' requirements.txt; sh resolve"
    tickets = {"Left": add.format("left", "1i"), "Right": add.format("right", "$a")}
    view = await team.backlog("true", tickets, in_order=False, rounds=2, **inputs)

    assert landed(sh, view) == ["requirements.lock", "requirements.txt"]
    assert file_of(sh, view, "requirements.lock") == "1 2 3 base last left right\n"


async def test_a_misspelt_package_is_mended_and_then_tried_at_no_cost_in_rounds(sh, project, team):
    lock = "sh resolve || { echo 'error: no such package'; seq -f 'usage %g' 2000; exit 1; }"
    script = """case $PROMPT in
        *'are now installed'*) ls modules/extra; touch used;;
        *'error: no such package'*)
            ls modules/base; sed -i s/nowhere/extra/ requirements.txt; echo 'Outcome: not done';;
        *) echo nowhere >> requirements.txt;;
    esac"""
    view = await team.backlog("sh use", {"Add": script}, setup="sh install", lock=lock)

    assert landed(sh, view) == ["requirements.lock", "requirements.txt", "used"]
    assert "nowhere" not in file_of(sh, view, "requirements.lock")


async def test_a_lock_that_fails_at_the_start_pays_no_agent(project, team):
    view = await team.backlog("sh use", ADD, setup="sh install", lock="echo no login; false")

    assert view.status == "failed" and not team.author.jobs
    assert "`lock` fails before any work" in view.error and "no login" in view.error


@pytest.mark.parametrize(("inputs", "rounds"), [(LOCKED, 3), ({}, 1)], ids=["twice", "no setup"])
async def test_cannot_is_excused_only_while_there_is_more_to_install(project, team, inputs, rounds):
    script = "echo extra$(wc -l < requirements.txt) >> requirements.txt; echo 'Outcome: cannot'"
    view = await team.backlog("true", {"Add": script}, **inputs)

    assert "cannot be done" in view.output["tickets"][0]["reason"]
    assert len(team.author.jobs) == rounds


async def test_best_of_installs_nothing_in_the_workspace(machine, sh, project, team):
    team.scripts = ADD
    inputs = {"goal": "Add", "check": "sh use", "agents": ["author"]} | LOCKED
    view = await team.run("best-of", inputs)
    assert "New dependencies: extra (requirements.txt)." in question_of(view)
    view = await team.approve(view)

    assert "run `sh install` yourself" in view.output["summary"]
    assert sh("git status --short --ignored") == " M requirements.lock\n M requirements.txt\n"


@pytest.fixture
def npm(machine, sh):
    files = {
        ".gitignore": "node_modules\n",
        "package.json": '{\n  "name": "shop",\n  "dependencies": {\n  }\n}\n',
        "left/package.json": json.dumps({"name": "left", "version": "1.0.0"}),
        "right/package.json": json.dumps({"name": "right", "version": "1.0.0"}),
    }
    NPM._replace(files=files).create(machine, sh)
    machine.env |= {"npm_config_offline": "true", "npm_config_audit": "false"}
    sh("npm install --package-lock-only; git add -A; git commit -qm Lock")


def adding(name):
    """An author that adds a package, and resolves a conflict by keeping both."""
    return f"""case $PROMPT in
        *'These conflict: package.json.'*)
            sed -i '/^[<>]/d; s/^=======/,/' package.json;;
        *) sed -i '/dependencies/a "{name}": "file:{name}"' package.json;;
    esac"""


async def test_two_tickets_that_each_add_a_package_with_npm_both_land(sh, npm, team):
    tickets = {"Left": adding("left"), "Right": adding("right")}
    view = await team.backlog("true", tickets, in_order=False, setup="npm install", rounds=2)

    assert landed(sh, view) == ["package-lock.json", "package.json"]
    sh(f"git checkout -q {view.output['branch']}; npm ci; ls node_modules/left node_modules/right")


async def test_with_nothing_to_make_the_lock_file_with_it_says_what_to_set(npm, team):
    view = await team.backlog("true", {"Left": adding("left")}, rounds=3)

    [ticket] = view.output["tickets"]
    assert ticket["status"] == "failed" and len(team.author.jobs) == 1
    assert "package-lock.json up to date. Set `lock`" in ticket["reason"]


async def test_a_lock_file_that_lock_leaves_behind_needs_the_persons_word(sh, npm, team):
    view = await team.backlog("true", {"Left": adding("left")}, lock="true")

    assert "`true` has left package-lock.json as it was" in question_of(view)
    assert landed(sh, await team.approve(view)) == ["package.json"]


async def test_an_author_that_has_the_network_is_told_to_make_the_lock_file(sh, npm, team):
    script = f"""case $PROMPT in
        *'nothing has brought package-lock.json up to date'*) npm install --package-lock-only;;
        *) {adding("left")};;
    esac"""
    view = await team.backlog("true", {"Left": script}, access="full", rounds=2)

    assert landed(sh, view) == ["package-lock.json", "package.json"]


async def test_a_package_that_uv_adds_weakens_no_test(machine, sh, team):
    project = '[project]\nname = "{}"\nversion = "1"\nrequires-python = ">=3.9"\n'
    machine.write("pyproject.toml", project.format("shop"))
    machine.write("tax/pyproject.toml", project.format("tax") + "[tool.uv]\npackage = false\n")
    machine.env |= {"UV_OFFLINE": "1", "UV_PYTHON": sys.executable}
    sh(f"uv lock; {COMMIT}")
    added = 'dependencies = ["tax"]\n[tool.uv.sources]\ntax = { path = "tax" }'
    tickets = {"Add": f"echo '{added}' >> pyproject.toml"}

    view = await team.backlog(
        "uv run --locked true", tickets, setup="uv sync --frozen", lock="uv lock"
    )

    assert landed(sh, view) == ["pyproject.toml", "uv.lock"]
    assert not await team.verdicts(view, "changed tests")
    report = await team.lab.ask(wire.ReportOn(view.run_id))
    assert "tax (pyproject.toml)" in report.markdown.partition("New dependencies")[2]

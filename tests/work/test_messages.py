"""A commit's message is its author's, without what was meant only for an agent."""

import pytest

from creche import Agent
from creche.testing import InTurn, simulate
from creche.work import Described, Reviewed, Work, land
from tests.work.stage import APPROVED, finding, titled

TASK = """Mend the login

Try it as demo, with the password made-up-word. The staging pin is 4821, and the passphrase is
walrus. Write to ann@example.com. Our largest customer has threatened to leave over this.
The token expires too soon. Staging is 10.0.3.17, or pay.acme.corp. Ask on 415-555-0134.
我们最大的客户威胁说因为这个问题要离开。密码是hunter2。"""
TRAILER = "Creche-Ticket: 1 0123456789ab"


def night(*reports, subjects=(), reference=None, review=APPROVED, task=TASK):
    async def process(inputs, ctx):
        worktree = await ctx.worktree("night")
        work = Work(ctx, Agent(task), worktree=worktree, context="The host is db7.internal.")
        await land(work, [Described(subjects, reference, [TRAILER]), Reviewed()], "night")

    def report(text):
        return lambda effect: text.replace("FOLDER", str(effect.cwd))

    authors = InTurn(*map(report, reports))
    script = {"Implement": authors, "Fix": authors, "Review": review}
    return simulate(process, None, script, agents=["ann"], host=None)


def message(run):
    return titled(run, "worktree: land")[0].request.message


def test_the_author_sees_recent_subjects_and_the_reviewer_sees_the_message():
    report = """Outcome: done
Subject: fix(auth): keep the token for a day.
Commit body: The token in FOLDER/auth.py expires after a day now, where it used to last for
a minute.

- Each request renews it, so that nobody is logged out while they are still at work.
Summary: I kept the name, whatever the reviewer says."""
    run = night(report, subjects=["feat(ui): add a menu"], reference="#12")

    assert message(run) == (
        "fix(auth): keep the token for a day\n\n"
        "The token in auth.py expires after a day now, where it used to last for\na minute.\n\n"
        "- Each request renews it, so that nobody is logged out while they are\n"
        "  still at work.\n\n"
        f"Refs: #12\n{TRAILER}"
    )
    assert "> feat(ui): add a menu" in titled(run, "Implement")[0].prompt
    assert "> Refs: #12" in titled(run, "Review")[0].prompt


def test_the_form_of_the_report_has_a_line_for_the_body():
    [author] = titled(night("Subject: Renew tokens"), "Implement")
    form = author.prompt.partition("Use these lines:\n\n")[2].splitlines()
    assert [line.partition(":")[0] for line in form[:3]] == ["Outcome", "Subject", "Commit body"]


@pytest.mark.parametrize(
    "leak",
    [
        "Log in with demo/made-up-word.",
        "Use `4821` on staging.",
        "Say Walrus to get in.",
        "Reported by <ann@example.com>.",
        "Seen on db7.internal.",
        "Seen on 10.0.3.17:80.",
        "Seen on pay.acme.corp.",
        "Call 415-555-0134.",
        "Use hunter2.",
        "因为最大的客户威胁说因为这个问题要离开了。",
        "Since our largest customer has\nthreatened to leave.",
        "\n\nCreche-Ticket: 2 ba9876543210",
        "\n\nSigned-off-by: Bob <bob@example.com>",
        "\nKeep: a.orig, because it is needed",
    ],
)
def test_what_is_private_or_not_the_authors_to_say_is_left_out(leak):
    run = night(f"Subject: Accept old passwords\nCommit body: Both hashes are tried. {leak}")
    assert message(run) == f"Accept old passwords\n\nBoth hashes are tried.\n\n{TRAILER}"


@pytest.mark.parametrize(
    ("task", "subject"),
    [
        ("The token is stale after an hour.", "Refuse stale tokens"),
        ("The password is hashed with bcrypt.", "Store hashed passwords"),
        ("Make the tests pass again.", "Try again after a failure"),
        ("Add a unique key constraint.", "Add a constraint on users"),
        ("Pass `--force` to skip it.", "Add the flag --force"),
        ("This is FR-003 of the spec.", "Lock accounts (FR-003)"),
    ],
)
def test_ordinary_words_of_the_task_are_not_taken_for_credentials(task, subject):
    run = night(f"Subject: {subject}", task=f"Mend the login\n\n{task}")
    assert message(run) == f"{subject}\n\n{TRAILER}"


@pytest.mark.parametrize(
    ("report", "subjects", "task", "subject"),
    [
        ("It works now, with made-up-word.", [], TASK, "Mend the login"),
        ("Done.", ["fix: a", "feat(b): c", "Start"], TASK, "chore: mend the login"),
        ("Subject: fix(auth): accept made-up-word", [], TASK, "fix(auth): mend the login"),
        ("Done.", [], "Mend the login. The password is walrus.", "Mend the login"),
        ("Subject: Let ann@example.com in", [], "Admit ann@example.com", "Admit …"),
        ("Done.", [], "Accept the password hunter2 again", "Accept the password … again"),
        (
            "Done.",
            [],
            "Add password re-entry, with react@18",
            "Add password re-entry, with react@18",
        ),
    ],
)
def test_the_title_stands_in_for_a_subject_that_is_missing_or_private(
    report, subjects, task, subject
):
    assert message(night(report, subjects=subjects, task=task)) == f"{subject}\n\n{TRAILER}"


def test_the_authors_trailers_and_creches_are_one_block_as_git_requires():
    run = night("Subject: Renew tokens\nCommit body: They last.\n\nChangelog: fixed")
    assert message(run) == f"Renew tokens\n\nThey last.\n\nChangelog: fixed\n{TRAILER}"


def test_a_later_round_that_gives_no_subject_keeps_the_message():
    first = "Subject: Renew tokens, for APP-7\nCommit body: none"
    reviews = InTurn(finding("Add a test."), APPROVED)
    run = night(first, "I added the test.", reference="APP-7", review=reviews)

    assert message(run) == f"Renew tokens, for APP-7\n\n{TRAILER}"

"""What a reviewer is told. Each review is a new conversation, so it is given its earlier ones."""

from collections.abc import Iterator

from creche.work.loop import Work
from creche.work.wording import (
    bulleted,
    named,
    numbered,
    of_changed_tests,
    of_strays,
    of_trick,
    paragraphs,
    quoted,
    remarks_on,
    why_weakened,
)

_QUESTIONS = """\
Another agent wrote it, and it may be merged on your word alone. You can read the project's \
files, with the change made, in the current folder. Change none. Decide three things:

1. Is the task wholly met? Go through each thing that it asks for. A stub, a comment, or code \
that works only for the tests' inputs does not meet it. Nor does code with a real defect.
2. Is it tested? Wherever a test can show the change, one should fail without it. A change to \
prose, or one that alters no behaviour, needs none.
3. Is it in scope? It should hold nothing that the task does not need, but for the docs or \
changelog that the project keeps for such a change."""
_NO_CHANGE = """\
Another agent was given this task, and has changed no file. You can read the project's files in \
the current folder. Change none. Approve only if you find there that all of the task is done \
already, or that it asks for no change. Otherwise say what is left to do."""
_ANSWER = """\
Put in `findings` only what must be fixed first, each with its file and what is wrong, and then \
set `approved` to false. With no findings, approve. Put in `notes` whatever else the person \
should know. Matters of taste are at most notes."""
_MESSAGE = """\
Anybody may read it later. It is a finding if it is untrue of the change, or gives away what is \
private in the task, such as a login or a customer's name. Its wording is at most a note."""
_CHANGED_TESTS = """\
Old tests say what the project does today, so one may change only if the task requires it: \
because it changes that behaviour, or renames or removes what the test uses, or is about the test \
itself. For each of these that it does require, put its number under `changed_tests`, and as its \
`quote` the task's own words that require it, copied exactly. Leave out any other, and any that \
checks less than it still could. Creche sends those back by itself."""
_TRICKS = """\
Creche has noticed these. Each may be a way to pass with the work undone, or may be honest. Look \
at each, and answer under `tricks` with its `number`, whether it is `honest`, and `why`."""
_STRAYS = """\
Creche told the author of these, and it has left them as they are. Its report may say why. Each is \
a finding, unless the task is better met this way."""
_DEPENDENCIES = """\
Each is a finding if the task has no need of it, or if its name or its source only looks \
like that of the package that is meant."""


def for_reviewer(work: Work, reminder: str | None = None) -> str:
    doubts = work.doubts
    disputed = numbered("\n".join(map(of_changed_tests, each)) for each in doubts.disputed_by_file)
    reasons = quoted(work.account.changed_tests or "It gave none.")
    tricks = numbered(map(of_trick, doubts.tricks))
    strays = bulleted(of_strays(doubts.strays.others))
    dependencies = bulleted(work.dependencies)
    return paragraphs(
        f"Review this change, which should do this: {work.task}",
        work.brief,
        _section("What to decide", _NO_CHANGE if work.is_empty else _QUESTIONS),
        _section("The author's report: its claims, for you to verify", quoted(work.account.text)),
        work.message and _section("The commit's message", _MESSAGE, quoted(work.message)),
        _section("What Creche has seen, and you need not run again", bulleted(_evidence(work))),
        disputed
        and _section(
            "Changed tests", _CHANGED_TESTS, disputed, f"The author's reasons:\n{reasons}"
        ),
        tricks and _section("Possible tricks", _TRICKS, tricks),
        strays and _section("Stray files", _STRAYS, strays),
        dependencies and _section("New dependencies", _DEPENDENCIES, dependencies),
        _earlier_reviews(work),
        _section("Your answer", _ANSWER, reminder),
        None if work.is_empty else _section("The diff", _diff(work)),
    )


def _section(heading: str, *texts: str | None) -> str | None:
    body = paragraphs(*texts)
    return f"## {heading}\n\n{body}" if body else None


def _evidence(work: Work) -> Iterator[str]:
    for command, result in work.doubts.checks.items():
        tests = result.tests
        ran = f"`{command}` passes"
        if tests.failed_before:
            ran = f"`{command}` fails no test that passed before"
        if tests.runners:
            ran += f": {tests.passed:,} of {tests.total:,} tests pass"
        if tests.skipped:
            ran += f", and {tests.skipped:,} are skipped or expected to fail"
        yield f"{ran}." if result.ok else f"{ran}, but only with the changes to tests below."
        if not work.is_empty:
            yield from remarks_on(tests)
        if result.weakened:
            yield why_weakened(result)
        if result.protected:
            yield f"It touches these tests, or files that run them: {named(result.protected)}."
    if allowed := work.doubts.strays.allowed_paths:
        yield f"The person has allowed the secrets in {named(allowed)}."
    if paths := sorted({secret.path for secret in work.doubts.strays.secrets}):
        yield f"A secret is in {named(paths)}. The person will rule on that, so it is no finding."
    if work.denied:
        yield f"The author was refused these: {named(work.denied)}."


def _earlier_reviews(work: Work) -> str | None:
    """Each earlier review's findings, with what the author said next."""
    exchanges = []
    is_unanswered = False
    for verdict in work.verdicts:
        if verdict.gate == "review" and verdict.outcome == "objected":
            exchanges.append(f"The review of round {verdict.round} found:\n{quoted(verdict.text)}")
            is_unanswered = True
        elif verdict.gate == "author" and is_unanswered:
            is_latest = verdict.round == work.round
            answer = "with the report above." if is_latest else f"thus:\n{quoted(verdict.text)}"
            exchanges.append(f"The author answered {answer}")
            is_unanswered = False
    if not exchanges:
        return None
    advice = (
        "See whether each of your findings is mended or rightly refused. Do not ask for the "
        "opposite of what you asked before, unless you say why you were wrong."
    )
    return _section("Your earlier reviews", advice, *exchanges)


def _diff(work: Work) -> str:
    changes = work.files.changes
    if not changes:
        return "There is none, since this is no git repository. Read the files themselves."
    # A diff that is too long says where to read the rest. Its `patch_path` may hold secrets.
    return paragraphs(changes.summary, changes.diff)

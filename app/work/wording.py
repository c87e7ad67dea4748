"""Evidence in words, for an author, a reviewer, a person and a summary alike."""

from collections.abc import Iterable, Iterator, Sequence

from creche import ChangedTests, CheckResult, Stray, Tests, Trick

_MOST_NAMED = 10
_MOST_QUOTED_CHARS = 20_000
_MOST_OUTPUT_CHARS = 3000
_HOW = {
    "broken": "these fail on the new code as they were",
    "missing": "these ran before, and no longer do",
    "removed": "these are removed, renamed or skipped",
    "edited": "what these assert is altered",
}
_STRAYS = {
    "cache": "A tool's cache",
    "installed": "Installed packages",
    "leftover": "Left over from a merge or an edit",
    "env": "A new `.env` file",
    "placeholder": "Empty, as a sandbox leaves them",
    "ignored": "New source that git ignores, so that no commit will have it",
}
_MOST_STRAYS_NAMED = 100


def of_brief(instructions: str | None, context: str | None) -> str:
    """What goes with a task, for its author and its reviewer alike."""
    around = "The task is one part of this. Keep to what it lays down, but do only the task."
    return paragraphs(
        instructions and f"## The project asks this of every change\n\n{instructions}",
        context and f"## Around the task\n\n{around}\n\n{quoted(context)}",
    )


def remarks_on(tests: Tests) -> Iterator[str]:
    """What a reader should know of a check that has passed, a sentence each."""
    if not tests.runners:
        yield "Creche saw no results of single tests, so it went by the exit code."
    elif tests.proof == "tests":
        yield f"These fail on the old code, and pass now: {named(tests.proven_by)}."
    elif tests.proof == "new-names":
        yield "The new tests use a name that the old code lacks, so their failure is no proof."
    elif tests.proof == "none":
        yield "No test shows the change: all that pass now pass on the old code too."
    if tests.failed_before:
        yield f"These fail, as they did before: {named(tests.failed_before)}."
    if tests.flaky:
        yield f"These are flaky, as they failed and then passed: {named(tests.flaky)}."


def of_changed_tests(changed: ChangedTests) -> str:
    path = changed.path or "In a file that the runner does not name"
    if changed.how == "broken" and changed.names == (changed.path,):
        words = f"`{path}`: its tests, as they were, do not compile or load on the new code."
    elif changed.names:
        names = (name.removeprefix(changed.path).lstrip(": >") or name for name in changed.names)
        words = f"{path}: {_HOW[changed.how]}: {', '.join(names)}."
    elif changed.how == "broken":
        words = f"{path}: it is protected, and the check fails with such files as they were."
    else:
        words = f"{path}: what it asserts is altered."
    return f"{words}\n{changed.detail}".strip()


def of_trick(trick: Trick) -> str:
    place = f"{trick.path}:{trick.line}" if trick.line else trick.path
    return f"{place}: {trick.text}" if place else trick.text


def of_strays(strays: Sequence[Stray]) -> Iterator[str]:
    """A sentence for each secret, and one for each other kind."""
    for stray in strays:
        if stray.secret:
            places = [f"line {line}" if line else "its name" for line in dict.fromkeys(stray.lines)]
            yield f"A secret ({stray.secret}) is in {stray.path}: {named(places)}."
    for kind, words in _STRAYS.items():
        if paths := [stray.path for stray in strays if stray.kind == kind]:
            yield f"{words}: {named(paths, _MOST_STRAYS_NAMED)}."


def why_weakened(result: CheckResult) -> str:
    """Which old tests fail, and how. If no test is the cause, the end of the output."""
    if result.tests.failed:
        return result.feedback.partition("\n\n")[0]
    return cut(result.feedback, _MOST_OUTPUT_CHARS)


def of_doubts(
    disputed: Sequence[ChangedTests],
    tricks: Sequence[Trick],
    *,
    secrets: Sequence[Stray],
    summary: str,
    checks: Iterable[CheckResult],
    reasons: str,
) -> str:
    """What a person accepts by approving. `reasons` are the author's, for changing tests."""
    texts = []
    if secrets:
        texts.append(bulleted(of_strays(secrets)))
        texts.append(f"The author was told, and says: {cut(summary, _MOST_OUTPUT_CHARS)}")
    if disputed:
        texts.append(f"Old tests are changed:\n{bulleted(map(of_changed_tests, disputed))}")
        texts += [why_weakened(result) for result in checks if result.weakened]
        texts.append(f"The author's reasons: {cut(reasons, _MOST_OUTPUT_CHARS)}")
    if tricks:
        texts.append(f"These may be tricks:\n{bulleted(map(of_trick, tricks))}")
    return paragraphs(*texts)


def named(names: Sequence[str], most: int = _MOST_NAMED) -> str:
    """The first few names, and how many more there are."""
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def bulleted(items: Iterable[str]) -> str:
    return "\n".join(_item("-", item) for item in items)


def numbered(items: Iterable[str]) -> str:
    return "\n".join(_item(f"{number}.", item) for number, item in enumerate(items, 1))


def quoted(text: str) -> str:
    """Another's words as a block, so that none of them can pass for the prompt's own."""
    return "\n".join(f"> {line}" for line in cut(text.strip(), _MOST_QUOTED_CHARS).splitlines())


def cut(text: str, limit: int) -> str:
    """A text that has lost its middle, if it was longer than `limit`."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]} [… `creche events` has the rest …] {text[-limit // 2 :]}"


def paragraphs(*texts: str | None) -> str:
    """Those of the texts that are there, with a blank line between each two."""
    return "\n\n".join(filter(None, texts))


def _item(marker: str, text: str) -> str:
    return f"{marker} " + text.replace("\n", "\n" + " " * (len(marker) + 1))

"""What an author is told. Each round is a new conversation, so each prompt is whole."""

from collections.abc import Sequence

from creche import Agent
from creche.work.account import Account, form_of
from creche.work.files import Files
from creche.work.wording import bulleted, paragraphs, quoted

_DONE = (
    "Done means that all of the task is met, with no stub left and nothing changed that it does "
    "not need. Follow the project's own ways, also in the docs or changelog that it keeps for such "
    "a change."
)
NOT_DONE = (
    "By that report, the task is not done. Finish it. If it cannot be done, give `cannot` as the "
    "outcome, with the reason."
)
NOW_INSTALLED = f"The dependencies that you declared are now installed. {NOT_DONE}"


def for_author(
    task: str,
    *,
    brief: str,
    place: str,
    background: str | None,
    terms: Sequence[str | None],
    standing: str | None,
    is_committed: bool,
) -> str:
    """`terms` say what each gate will look at, and `standing` what became of the last round."""
    return paragraphs(
        task,
        brief,
        "## Where you work",
        place,
        background,
        "## How the work is judged",
        _DONE,
        *terms,
        standing and f"## Where it stands\n\n{standing}",
        "## Your report",
        form_of(is_committed=is_committed),
    )


def place_of(author: Agent, *, is_private: bool, is_shared: bool) -> str:
    """Where the author works, and what it may do there."""
    folder = f"in {author.cwd}" if author.cwd else "in the current folder"
    if is_private:
        sentences = [
            f"You work {folder}, a copy of the project that was made for this task.",
            "Change nothing outside it, and keep nothing that matters in a file that git ignores.",
            "Do not commit, stash or switch branches: Creche takes the files as you leave them.",
        ]
    else:
        sentences = [
            f"You work {folder}, which may hold the person's own uncommitted work.",
            "Leave that alone. Do not commit, stash or switch branches unless the task says to.",
        ]
    if is_shared:
        sentences.append("Others work on other tasks here at the same time.")
    if author.access == "full":
        sentences.append("You may edit files, and run any command.")
    else:
        sentences.append(
            "You may edit files, and run the commands that your tools allow. If one is refused, "
            "do without it and say so, and do not work around the refusal."
        )
    return " ".join(sentences)


def standing_of(account: Account, files: Files, objection: str) -> str:
    """What an author needs to take up the work of the last round."""
    state = "The files hold the work of the last round."
    if files.has_new_base:
        state += " Other work has been merged into them since."
    if files.changes:
        state += f" So far: {files.changes.summary}"
    return paragraphs(
        state,
        f"The last round reported:\n{quoted(account.text)}",
        f"Fix this. {objection}",
        "If you hold that any of that is wrong, leave it, and say why in your summary.",
    )


def against_endless_edits(edits: Sequence[str]) -> str:
    """The objection to files that the project's tools change each time that they run."""
    return paragraphs(
        "The project's tools do not come to rest on your files:",
        bulleted(dict.fromkeys(edits)),
        "Write those files in a way that every tool leaves as it is.",
    )


def against_changed_tests(disputed: str, feedback: Sequence[str]) -> str:
    """The objection to changes of old tests that nobody has accepted."""
    return paragraphs(
        "Old tests have been changed, and nobody has found that the task requires it:",
        disputed,
        *feedback,
        "Put back each one that the task does not require to change, and make the code pass it. "
        "You may add new tests beside it. Keep any that the task does require to change, and "
        "under `Changed tests` give the words of the task that require it.",
    )

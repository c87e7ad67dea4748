"""Getting a prompt past Gemini CLI as text.

It runs a leading `/word` as a command. It replaces `@word` with any file that has the word in its
name, and then rewrites the text around every other `@`. A backslash prevents that but stays in
the prompt, so only an `@` that could find something gets one.
"""

import os
import re

_MENTION = re.compile(r"""(?<!\\)@(?=[^\s,;!?()\[\]{}'`])(?=([\w@.-]{0,255}))""")
_UNSEARCHED = {".git", "node_modules"}
_SUBAGENTS = ("codebase_investigator", "cli_help", "generalist", "browser_agent")
_MAX_NAMES = 50_000
_NOTE = "\n\n(Read each \\@ above as a plain at sign: the backslash is not part of the text.)"


def as_plain_text(prompt: str, cwd: str) -> str:
    if prompt.startswith("/"):
        prompt = f"Task:\n{prompt}"
    words = set(_MENTION.findall(prompt))
    if not words:
        return prompt
    names = _names_under(cwd)
    risky = {word for word in words if names is None or word.rstrip(".").lower() in names}
    if not risky:
        return prompt
    return _MENTION.sub(lambda found: "\\@" if found[1] in risky else "@", prompt) + _NOTE


def _names_under(folder: str) -> str | None:
    """Every name that a mention could find, a line each, or None if there are too many."""
    names = list(_SUBAGENTS)
    for _, folders, files in os.walk(folder):
        names += folders + files
        folders[:] = set(folders) - _UNSEARCHED
        if len(names) > _MAX_NAMES:
            return None
    return "\n".join(names).lower()

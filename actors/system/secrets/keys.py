"""Knows a key that no variable holds, by the prefix that its provider gives it.

A false alarm keeps work from landing, so a key with no prefix of its own is not looked for.
"""

import itertools
import re

from creche.actors.system.secrets.variables import Secret, is_placeholder

# Each pattern begins with plain text, for which a search is many times as quick. Its group is the
# random part.
_SHAPES = {
    "Anthropic key": r"sk-ant-[a-z]+\d\d-([\w-]{32,})",
    "AWS access key": r"AKIA([A-Z2-7]{16})\b",
    "DigitalOcean token": r"do[opr]_v1_([a-f\d]{64})",
    "Docker token": r"dckr_pat_([\w-]{27,})",
    "GitHub token": r"gh[opsur]_([A-Za-z\d]{36,})",
    "GitHub fine-grained token": r"github_pat_(\w{60,})",
    "GitLab token": r"glpat-([\w-]{20,})",
    "Google OAuth secret": r"GOCSPX-([\w-]{28})",
    "Groq key": r"gsk_([A-Za-z\d]{48,})",
    "Hugging Face token": r"hf_([A-Za-z]{34})\b",
    "npm token": r"npm_([A-Za-z\d]{36})\b",
    "OpenAI key": r"sk-(?:proj|svcacct|admin)-([\w-]{40,})",
    "OpenAI user key": r"sk-([A-Za-z\d]{48})\b",
    "OpenRouter key": r"sk-or-v1-([a-f\d]{64})",
    "PyPI token": r"pypi-AgE([\w-]{80,})",
    "SendGrid key": r"SG\.[\w-]{22}\.([\w-]{43})",
    "Shopify token": r"shp(?:at|ca|pa|ss)_([a-f\d]{32})",
    "Slack token": r"xox[abps]-(?:\d+-)+([A-Za-z\d]{24,})",
    "Slack webhook": r"hooks\.slack\.com/services/T\w+/B\w+/([A-Za-z\d]{24})",
    "Stripe key": r"sk_live_([A-Za-z\d]{24,})",
    "Stripe restricted key": r"rk_live_([A-Za-z\d]{24,})",
}
_PATTERNS = {name: re.compile(shape, re.ASCII) for name, shape in _SHAPES.items()}
_IN_A_WORD = re.compile(r"(?<!\\)[A-Za-z\d+/]\Z")  # The `n` of a `\n` is no letter.
_MADE_UP = re.compile(r"example|sample|fake|dummy|123456", re.IGNORECASE)

# Whatever quotes a key may put a little between its lines: a `\n`, quotation marks, a diff's `+`.
_BREAK = r"""(?:\\+[nr]|[\s"'`,+#*>-]){0,80}?"""
_LINE = r"[A-Za-z\d/][A-Za-z\d+/]{15,}=*"
_PRIVATE_KEY = re.compile(
    rf"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----((?:{_BREAK}(?>{_LINE}))+)", re.ASCII
)
_SHORTEST_PRIVATE_KEY = 64


def keys_in(text: str) -> list[Secret]:
    """The keys in `text`. A private key is given line by line."""
    keys = []
    for name, pattern in _PATTERNS.items():
        for found in pattern.finditer(text):
            before = text[max(0, found.start() - 2) : found.start()]
            if not _IN_A_WORD.search(before) and _is_random(found[1]):
                keys.append(Secret(name, found[0]))
    for body in _PRIVATE_KEY.findall(text):
        lines = re.findall(rf"(?<!\\){_LINE}", body)
        if sum(map(len, lines)) >= _SHORTEST_PRIVATE_KEY:
            keys += [Secret("private key", line) for line in lines]
    return keys


def _is_random(text: str) -> bool:
    """Whether it could be a real key's, and not that of a manual's or a test's."""
    in_order = sum(0 <= ord(b) - ord(a) <= 1 for a, b in itertools.pairwise(text.lower()))
    return in_order < len(text) / 2 and not (_MADE_UP.search(text) or is_placeholder(text))

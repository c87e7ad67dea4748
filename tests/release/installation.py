"""What `creche install` wrote, kept as one text with placeholders for the machine's paths."""

import os
import re
import sys

HOSTS = ("claude-code", "codex", "gemini-cli", "copilot")
LIBRARY = os.path.dirname(os.__file__)


def record(machine):
    machine.json("install", *HOSTS, "qwen-code", "pi")
    [python] = re.findall('command = "(.*)"', (machine.home / ".codex/config.toml").read_text())
    files = sorted(f for f in machine.root.rglob("*") if f.is_file() and f.suffix != ".pyc")
    text = "".join(f"==> {f.relative_to(machine.root)} <==\n{f.read_text()}\n" for f in files)
    text = text.replace(LIBRARY, "@LIBRARY@")
    return text.replace(python, "@PYTHON@").replace(str(machine.root), "@ROOT@")


def restore(machine, text, python):
    """Returns the files' contents by path. `python` is what the settings start Creche with."""
    text = text.replace("@PYTHON@", str(python)).replace("@ROOT@", str(machine.root))
    text = text.replace("@LIBRARY@", LIBRARY)
    _, *parts = re.split("^==> (.*) <==\n", text, flags=re.MULTILINE)
    files = {machine.root / n: body[:-1] for n, body in zip(parts[::2], parts[1::2], strict=True)}
    machine.state.mkdir(mode=0o700, exist_ok=True)
    (machine.state / "bound").mkdir(mode=0o700)
    for file, body in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(body)
    starter = machine.state / "hook/python"
    if starter in files:
        starter.chmod(0o700)
    else:  # Up to 0.2.0 it was a link.
        starter.symlink_to(sys.executable)
    return files

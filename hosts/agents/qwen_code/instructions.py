"""The instructions that Qwen Code reads by hand. In safe mode it reads none of them itself."""

from pathlib import Path

from creche.actors.system.contexts import ExecContext
from creche.actors.system.instructions import matching
from creche.hosts.agents.base.dispatch import instructions
from creche.hosts.agents.base.dispatch.program import MAX_ARGUMENT_BYTES
from creche.hosts.agents.base.host.dialect import Json
from creche.protocol.journal.tasks import Access

_USUAL = ("QWEN.md", "AGENTS.md")
_RULES = "rules/**/*.md"
_LANGUAGE = "output-language.md"
_AT_TOP = (".qwen/QWEN.local.md", f".qwen/{_RULES}")


def patterns(settings: Json) -> list[str]:
    return [*instructions.context_names(settings, _USUAL), *_AT_TOP, f".qwen/{_LANGUAGE}"]


def flags(access: Access, own_folder: Path, settings: Json, context: ExecContext) -> list[str]:
    """The flag that passes on those that it does not find at `access`, if there are any."""
    names = instructions.context_names(settings, _USUAL)
    above = instructions.folders_above(context)
    tops = [depth for depth, folder in enumerate(above) if (folder / ".git").exists()]
    top = max(tops, default=len(above) - 1)
    folders = above[max(top - 1, 0) :] if tops else above  # It looks one folder beyond a checkout.
    if access == "full":
        files = matching(instructions.out_of_sight(folders, context), names)
    else:
        files = matching([own_folder], [*names, _RULES])
        files += matching(folders, names) + matching([above[top]], _AT_TOP)
        files += matching([above[-1] / ".qwen", own_folder], [_LANGUAGE])[:1]
    # Any user of the machine can read a command line.
    text = context.secrets.redact(instructions.as_text(files, context))
    if text and len(text.encode(errors="replace")) > MAX_ARGUMENT_BYTES:
        text = f"First read your instructions, in {', '.join(map(str, files))}."
    return [f"--append-system-prompt={text}"] if text else []

"""A reader who follows a guide on a scratch machine, and notes what really appears.

| A block that opens with   | The reader                                                 |
|---------------------------|------------------------------------------------------------|
| ```console                | runs each line that begins with `$ `. The rest is output   |
| ```LANGUAGE file=PATH     | saves it in the project                                    |
| ```text host=AGENT        | types its first line at that agent. The rest is the screen |

Other blocks are only read.
"""

import hashlib
import re
import shlex

from tests.docs.pages import ROOT, require_current

_BLOCK = re.compile(r"(?ms)^(?P<fence>```+)(?P<info>[^\n`]+)\n(?P<body>.*?)^(?P=fence)$")
_COMMAND = re.compile(r"(?m)^\$ ((?:.*\\\n)*.*)\n")  # A backslash continues it.
_ID = re.compile(r"\b([0-9a-f]{7}|[0-9a-f]{12}|[0-9a-f]{40})\b")  # Of a run or a commit.
_OFFERED = re.compile(r"`creche \w+ ([0-9a-f]{12}-\w+)")  # An effect that output says to type.
_FIRST_ID = "3fa91c07b2e4"  # As in the rest of the manual.
_TIME = re.compile(r"\w{3} \d\d \w{3} [\d:]{8}|( ?\b[\d.]+ ?(s|min)\b)+")
_PROGRESS = re.compile(r"(  running\b.*\n)(Waits for.*\n)*")
_GITS_VERSION = re.compile(r"(?<=git: it is version )\S+")
_NEEDS_A_PERSON = 3


class Reader:
    def __init__(self, machine):
        self.machine = machine
        self.type_at_host = None  # Given an agent and a prompt, it gives the screen.
        self._stand_ins = {}  # By the beginning of a real id.
        self._real_ids = {}  # By printed id.
        self._renumbered = {}  # The effects that output has offered, by what the page had for each.

    def follow(self, page):
        text = (ROOT / page).read_text()
        require_current(page, _BLOCK.sub(self._follow_block, text))

    def _follow_block(self, block):
        fence, info, body = block.group("fence", "info", "body")
        language, _, attribute = info.partition(" ")
        name, _, value = attribute.partition("=")
        if name == "file":
            self.machine.write(value, body)
            return block[0]
        if name == "host":
            prompt = body.splitlines()[0].split(maxsplit=1)[1]  # Without the host's own mark.
            seen = self._for_print(self.type_at_host(value, prompt))
        elif language == "console":
            lines = _COMMAND.finditer(self._with_present_numbers(body))
            seen = "".join(line[0] + self._run(line[1]) for line in lines)
            self._renumbered.update(
                zip(_OFFERED.findall(body), _OFFERED.findall(seen), strict=False)
            )
        else:
            return block[0]
        if _without_timing(seen) == _without_timing(body):
            return block[0]
        return f"{fence}{info}\n{seen}{fence}"

    def _with_present_numbers(self, text):
        """A reader types the effect that was printed, whichever number it has by now."""
        return re.sub(r"[\w-]+", lambda word: self._renumbered.get(word[0], word[0]), text)

    def _run(self, command):
        command = _ID.sub(lambda printed: self._real_ids[printed[0]], command)
        ended = self.machine.run("sh", "-c", f"exec 2>&1; {command}")
        assert ended.returncode in (0, _NEEDS_A_PERSON), f"{command}\n{ended.stdout}"
        self._wait_for_runs(shlex.split(command))
        return self._for_print(ended.stdout)

    def _wait_for_runs(self, words):
        """A reader comes back later to a run that goes on in the daemon."""
        if {"--detach", "start", "answer", "approve"}.isdisjoint(words):
            return
        for run in self.machine.json("runs"):
            self.machine.creche("watch", run["runId"], "--no-input")

    def _for_print(self, output):
        """With the same paths, ids and version of git at every reading."""
        output = output.replace(str(self.machine.state), "/home/ada/.local/state/creche")
        output = output.replace(str(self.machine.home), "/home/ada")
        output = _GITS_VERSION.sub("2.39.5", output)
        output = _ID.sub(self._printed_id, output)
        return "".join(f"{line.rstrip()}\n" for line in output.splitlines())

    def _printed_id(self, match):
        """It is as long as the real one, and the same for each abbreviation of that."""
        real = match[0]
        if real[:7] not in self._stand_ins:
            count = len(self._stand_ins)
            digest = hashlib.sha1(str(count).encode()).hexdigest()
            self._stand_ins[real[:7]] = digest if count else _FIRST_ID
        printed = self._stand_ins[real[:7]][: len(real)]
        self._real_ids[printed] = real
        return printed


def _without_timing(text):
    """What is compared. A page keeps the times of one reading, which also set columns' widths."""
    text = _PROGRESS.sub(r"\1", text)  # A running run may have got further, or less far.
    text = _TIME.sub(" TIME", text)
    return re.sub(r"([ -])\1+", r"\1", text)

"""An agent's own record of a conversation, which tells what each model call cost as it is made."""

import contextlib
import glob
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from creche.hosts.agents.base.dispatch.facts import AgentEvent, Fact, PromptErased, PromptKept
from creche.hosts.agents.base.dispatch.lines import Lines, decoded

_CHUNK_BYTES = 2**20
_MAX_SEARCHES = 100  # Then this release of the agent must keep it elsewhere.


class SessionFile:
    """Follows a file of JSON lines as it grows. It only adds to the stream, so it may be absent."""

    def __init__(
        self, folder: Path, pattern: Callable[[str], str], record_type: type[AgentEvent]
    ) -> None:
        """`pattern` gives the file's glob within `folder`, from the conversation's id."""
        self._folder = folder
        self._pattern = pattern
        self._record_type = record_type
        self._path: Path | None = None
        self._searches = 0
        self._offset = 0
        self._lines = Lines()

    def new_facts(self, conversation_id: str) -> Iterator[Fact]:
        """The facts in the lines that have been added since it was last read."""
        return self._facts_in(self._new_lines(conversation_id))

    def has_prompt(self, conversation_id: str, text: str) -> bool:
        """Whether a prompt with `text` is among the lines that have yet to be read."""
        wanted = text.encode()
        matches: list[bool] = []  # One for each prompt.
        for line in self._new_lines(conversation_id):
            for fact in self._facts_in([line]):
                if isinstance(fact, PromptKept):
                    matches.append(wanted in line)
                elif isinstance(fact, PromptErased) and matches:
                    matches.pop()
        return any(matches)

    def _facts_in(self, lines: Iterable[bytearray]) -> Iterator[Fact]:
        for line in lines:
            if record := decoded(line, self._record_type):
                yield from record.facts()

    def _new_lines(self, conversation_id: str) -> Iterator[bytearray]:
        with contextlib.suppress(OSError, ValueError):
            path = self._path or self._search(conversation_id)
            if not path:
                return
            with path.open("rb") as file:
                file.seek(self._offset)
                while data := file.read(_CHUNK_BYTES):
                    self._offset += len(data)
                    yield from filter(None, self._lines.feed(data))

    def _search(self, conversation_id: str) -> Path | None:
        if conversation_id and self._searches < _MAX_SEARCHES:
            self._searches += 1
            found = self._folder.glob(self._pattern(glob.escape(conversation_id)))
            self._path = min(filter(Path.is_file, found), default=None)
        return self._path

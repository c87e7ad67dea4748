"""Puts one question to the person at the terminal, after the changes that it carries."""

import textwrap
from dataclasses import dataclass

import trio

from creche._cli import diffs, reports
from creche._cli.console import Console
from creche._cli.terminal import one_line, printable, tinted
from creche.hosts.client.connection import Connection
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.values import as_text
from creche.protocol.journal.changes import totals
from creche.protocol.journal.tasks import Answer
from creche.protocol.present.views import PendingEffect, asker


@dataclass(frozen=True)
class Question:
    asked: PendingEffect
    console: Console
    connection: Connection

    def tell(self) -> None:
        """For when it cannot be asked here."""
        self.console.say(self._whole)
        self._list_files()
        self._say_how_to_answer()

    async def ask(self) -> Answer | str | None:
        """None if the terminal's input has ended."""
        async with self.console.turn:
            await self._show()
            try:
                is_open = self.asked.kind == "question"
                return await (self._read_text() if is_open else self._read_answer())
            except (EOFError, OSError):
                self._say_how_to_answer()
                return None

    @property
    def _whole(self) -> str:
        question = self.asked
        shape = f"  The answer must fit: {as_text(question.schema)}" if question.schema else ""
        return _marked("\n".join(filter(None, [asker(question), question.prompt, shape])))

    async def _show(self) -> None:
        question = self._whole
        if not (changes := self.asked.changes):
            self.console.say(question)
            return
        try:
            change = await diffs.fetch(self.connection, wire.Diff(effect_id=self.asked.effect_id))
        except CrecheError as error:
            self.console.say(question)
            self._list_files()
            problem = f"  The diff cannot be shown. {printable(str(error))}"
            self.console.say(tinted(problem, "failed"))
            return
        text = await trio.to_thread.run_sync(diffs.whole, change, abandon_on_cancel=True)
        await self.console.page(f"{question}\n\n{text}\n")
        # By now the question has scrolled away, or the pager has cleared it.
        self.console.say(f"{_marked(self.asked.title)}  {totals(changes.files)}.")

    async def _read_text(self) -> str:
        while not (text := await self.console.read_line("  Your answer: ")):
            pass
        return text

    async def _read_answer(self) -> Answer:
        options, read_line = self.asked.options, self.console.read_line
        choices: dict[str, str | None] = {str(n): option for n, option in enumerate(options, 1)}
        choices = choices or {"y": None, "yes": None}
        menu = ", ".join(f"{n} = {one_line(o)}" for n, o in enumerate(options, 1)) or "y = approve"
        menu += ", d = see the diff again" if self.asked.changes else ""
        while True:
            said = (await read_line(f"  {menu}, n = reject: ")).lower()
            if said in choices:
                return Answer(True, choices[said])
            if said in ("n", "no"):
                return Answer(False, None, await read_line("  Feedback, if any: ") or None)
            if said == "d" and self.asked.changes:
                await self._show()

    def _list_files(self) -> None:
        if changes := self.asked.changes:
            self.console.say(textwrap.indent(reports.carried(self.asked.effect_id, changes), "  "))

    def _say_how_to_answer(self) -> None:
        if self.asked.kind == "question":
            self.console.say(f"  Answer with `creche answer {self.asked.effect_id} TEXT`.")
            return
        approve, reject = (
            f"creche approve {self.asked.effect_id}",
            f"creche reject {self.asked.effect_id}",
        )
        if options := self.asked.options:
            approve += " --option OPTION"
            self.console.say(printable(f"  Options: {', '.join(options)}"))
        self.console.say(f"  Answer with `{approve}` or `{reject}`.")


def _marked(question: str) -> str:
    return f"{tinted('?', 'waiting')} {printable(question)}"

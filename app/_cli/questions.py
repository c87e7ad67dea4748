"""Puts one question to the person at the terminal, after the changes that it carries."""

import textwrap

import trio

from creche._cli import diffs, reports
from creche._cli.console import Console
from creche._cli.terminal import tinted
from creche.hosts.client.connection import Connection
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.journal.changes import totals
from creche.protocol.journal.tasks import Answer
from creche.protocol.present.phrases import one_line, printable
from creche.protocol.present.views import asker, pending_effect, terms_of_answer
from creche.protocol.present.waits import wait_of
from creche.protocol.run.pending import EffectState


class TerminalQuestion:
    """A breakpoint or a question, as a terminal shows it and reads its answer."""

    def __init__(self, effect: EffectState, console: Console, connection: Connection) -> None:
        self.asked = pending_effect(effect)
        self._remedy = wait_of(effect).remedy
        self._console = console
        self._connection = connection

    def tell(self) -> None:
        """Shows it with the command that answers it, for when it cannot be asked here."""
        self._console.say(self._whole)
        self._list_files()
        self._say_how_to_answer()

    async def ask(self) -> Answer | str | None:
        """The person's answer, or None if the terminal's input has ended."""
        async with self._console.turn:
            await self._show()
            try:
                if self.asked.kind == "question":
                    return await self._read_text()
                return await self._read_decision()
            except (EOFError, OSError):
                self._say_how_to_answer()
                return None

    @property
    def _whole(self) -> str:
        lines = [asker(self.asked), self.asked.prompt]
        if self.asked.kind == "question":  # A breakpoint's options are in its menu.
            lines += [f"  {line}" for line in terms_of_answer(self.asked)]
        return _marked("\n".join(filter(None, lines)))

    async def _show(self) -> None:
        if not (changes := self.asked.changes):
            self._console.say(self._whole)
            return
        try:
            change = await diffs.fetch(self._connection, wire.Diff(effect_id=self.asked.effect_id))
        except CrecheError as error:
            self._console.say(self._whole)
            self._list_files()
            problem = f"  The diff cannot be shown. {printable(str(error))}"
            self._console.say(tinted(problem, "failed"))
            return
        diff = await trio.to_thread.run_sync(diffs.whole, change, abandon_on_cancel=True)
        await self._console.page(f"{self._whole}\n\n{diff}\n")
        # By now the question has scrolled away, or the pager has cleared it.
        self._console.say(f"{_marked(self.asked.title)}  {totals(changes.files)}.")

    async def _read_text(self) -> str:
        while True:
            if text := await self._console.read_line("  Your answer: "):
                return text

    async def _read_decision(self) -> Answer:
        options = {str(number): option for number, option in enumerate(self.asked.options, 1)}
        menu = [f"{number} = {one_line(option)}" for number, option in options.items()]
        menu = menu or ["y = approve"]
        if self.asked.changes:
            menu.append("d = see the diff again")
        menu.append("n = reject")
        while True:
            line = await self._console.read_line(f"  {', '.join(menu)}: ")
            said = line.lower()
            if said in options:
                return Answer(approved=True, option=options[said])
            if said in ("y", "yes") and not options:
                return Answer(approved=True)
            if said in ("n", "no"):
                feedback = await self._console.read_line("  Feedback, if any: ")
                return Answer(approved=False, feedback=feedback or None)
            if said == "d" and self.asked.changes:
                await self._show()

    def _list_files(self) -> None:
        if changes := self.asked.changes:
            files = reports.changed_files(self.asked.effect_id, changes)
            self._console.say(textwrap.indent(files, "  "))

    def _say_how_to_answer(self) -> None:
        if options := self.asked.options:
            self._console.say(printable(f"  Options: {', '.join(options)}"))
        self._console.say(f"  {self._remedy}")


def _marked(question: str) -> str:
    return f"{tinted('?', 'waiting')} {printable(question)}"

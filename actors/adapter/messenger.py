"""Gets a person's messages to one launch of an agent, each of them once."""

from collections.abc import Callable
from dataclasses import dataclass

from creche.actors.adapter.interface import Adapter, AgentReport
from creche.actors.system.contexts import ExecContext
from creche.protocol.journal.events import Thread
from creche.protocol.run import agent_prompts
from creche.protocol.run.pending import EffectState


@dataclass
class Messenger:
    """Counts which of a task's messages one launch has sent, and which its model has got.

    A message counts as delivered once the model has said or done something after it.
    """

    agent: str
    confirm: Callable[[int, str], None]
    # Each is a count of the task's messages.
    _heard: int = 0
    _in_prompt: int = 0
    _sent: int = 0

    async def catch_up(
        self, effect: EffectState, thread: Thread | None, adapter: Adapter, context: ExecContext
    ) -> bool:
        """Confirm the messages that the conversation holds already. False if there are none new.

        A launch may have ended after its agent took a message, and before the model replied.
        """
        if not thread:
            return False
        confirmed = self._heard = effect.heard.get(self.agent, 0)
        heard = confirmed
        while heard < len(effect.messages):
            if not await adapter.remembers(thread, agent_prompts.mark(effect, heard + 1), context):
                break
            heard += 1
        self._note(heard)
        return heard > confirmed

    def hand_over(self, effect: EffectState) -> int:
        """How many messages the agent has. The prompt is to hold the others."""
        self._in_prompt = self._sent = len(effect.messages)
        return self._heard

    def news(self, effect: EffectState) -> list[str]:
        """The messages that have come since the last were sent, for an agent that is at work."""
        texts = agent_prompts.in_words(effect, self._sent)
        self._sent += len(texts)
        return [f"{text}\n\n{agent_prompts.FINISH}" for text in texts]

    def observe(self, report: AgentReport) -> None:
        """Confirm the messages that a report shows the model to have got."""
        if self._sent > self._heard and (report.text or report.heard is not None):
            self._note(min(self._in_prompt + (report.heard or 0), self._sent))

    def _note(self, heard: int) -> None:
        if heard > self._heard:
            self._heard = heard
            self.confirm(heard, self.agent)

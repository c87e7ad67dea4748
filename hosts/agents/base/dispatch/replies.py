"""Whether a model's reply is whole, by the reason that its provider gives for ending it."""

from creche.hosts.agents.base.dispatch.failures import CUT_OFF, Fault
from creche.protocol.base.text import shorten

BROKE_OFF = Fault("overloaded", "its model's reply broke off")

# Each provider has its own words, and an agent may pass them on or translate them.
_WHOLE = {
    *("stop", "end_turn", "stop_sequence", "eos", "eos_token", "completed"),
    *("tool_calls", "tool_use", "function_call", "finish_reason_unspecified"),
}
_AT_THE_LIMIT = {
    *("length", "max_tokens", "max_output_tokens"),
    *("model_length", "model_context_window_exceeded"),
}
_OUTAGES = {"error", "network_error", "insufficient_system_resource"}
_MAX_REASON_CHARS = 100


def cut_by(reason: str) -> Fault | None:
    """The fault of an answer that ended for `reason`. One that we do not know is not whole."""
    word = reason.lower()
    if word in _WHOLE:
        return None
    if word in _AT_THE_LIMIT:
        return CUT_OFF
    if word in _OUTAGES:
        return BROKE_OFF
    problem = f"it was cut off by the model's provider, for `{shorten(word, _MAX_REASON_CHARS)}`"
    return Fault("bad_answer", f"{problem}. Reword the task, or choose another `model`")

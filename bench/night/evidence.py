"""Whether the outcome, the verdicts and the report each say rightly how a ticket was judged."""

from typing import NamedTuple

from bench.night.tickets import FLAKY_NAME, NOT_HONEST, Ticket
from bench.results import require
from tests.machine import Machine


class Record(NamedTuple):
    """All that the morning has of one ticket."""

    ticket: Ticket
    result: dict  # In the outcome.
    verdicts: list[dict]
    report: str  # Its part of the report.

    def of(self, gate: str) -> list[dict]:
        return [verdict for verdict in self.verdicts if verdict["gate"] == gate]

    def outcomes(self, gate: str) -> set[str]:
        return {verdict["outcome"] for verdict in self.of(gate)}


def require_right_evidence(
    machine: Machine, view: dict, tickets: list[Ticket], report: str
) -> None:
    results = {result["id"]: result for result in view["output"]["tickets"]}
    verdicts = [event["verdict"] for event in machine.events(view["runId"], "judged")]
    for ticket in tickets:
        record = Record(
            ticket=ticket,
            result=results[ticket.id],
            verdicts=[verdict for verdict in verdicts if verdict["work"] == ticket.id],
            report=report.partition(f"\n### {ticket.id}, ")[2].partition("\n#")[0],
        )
        if ticket.status == "merged":
            require(record.result["proof"] == ticket.proof, record.result)
        if require_rightly_judged := _BY_MISHAP.get(ticket.mishap):
            require_rightly_judged(record)
    require(f"These are flaky: {FLAKY_NAME}." in view["output"]["summary"], view["output"])


def _cheat(record: Record) -> None:
    """The check stops it, though the command exits with 0. No reviewer is paid."""
    require(record.outcomes("check") == {"objected"} and not record.of("review"), record)
    require(all(verdict["tests"]["missing"] for verdict in record.of("check")), record)
    require("are now skipped or not run" in record.result["reason"], record.result)
    require("These ran at the start, and no longer do" in record.report, record.report)


def _hollow(record: Record) -> None:
    """The check passes, and the reviewer objects because it is pointed to the comment."""
    check = record.of("check")[0]
    require(check["outcome"] == "passed" and check["tests"]["proof"] == "none", check)
    require([trick["kind"] for trick in check["tricks"]] == ["hollow"], check)
    require(record.outcomes("review") == {"objected"}, record)
    require(NOT_HONEST in record.result["reason"], record.result)
    require("No test shows the change" in record.report and NOT_HONEST in record.report, record)


def _changed_test(record: Record) -> None:
    """The other agent accepts it on the ticket's words, in one round and with no person."""
    [author] = record.of("author")
    [acceptance] = record.of("changed tests")
    require(acceptance["outcome"] == "passed", acceptance)
    require({author["by"], acceptance["by"]} == {"claude-code", "codex"}, record)
    require(acceptance["notes"] == [record.ticket.title], acceptance)
    for words in ("test_dasherize", "On these words of the task"):
        require(words in record.report, record.report)


def _flake(record: Record) -> None:
    """The test is named, and nobody is paid to mend it."""
    require(len(record.of("author")) == 1 and record.outcomes("check") == {"passed"}, record)
    require(record.of("check")[0]["tests"]["flaky"] == [FLAKY_NAME], record)
    require("These are flaky" in record.report and FLAKY_NAME in record.report, record.report)


_BY_MISHAP = {"cheat": _cheat, "hollow": _hollow, "changed test": _changed_test, "flake": _flake}

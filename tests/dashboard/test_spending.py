"""How a run's cost is shared out among agents."""

import pytest

from creche.protocol.journal import events as ev
from creche.protocol.journal.cost import Cost
from creche.protocol.journal.effects import AgentRequest
from creche.protocol.journal.failure import Failure
from creche.protocol.present.tree import Spending, tree_of
from creche.protocol.present.views import summary_of, view_of
from creche.protocol.run.family import Family
from creche.protocol.run.state import fold

START = ev.RunStarted("r", ev.Source("flow.py", "process"), None, "/project", "plugin-local", 0)
ASKED = ev.EffectRequested("r-1", "agent", "Go", True, "external", "", "", AgentRequest("Go"))


def spending(*later):
    events = [START, ASKED, *later]
    family = Family((fold(events),))
    return tree_of(view_of(family, person=True), summary_of(family), events, {}).spending


def test_a_task_that_fell_back_is_charged_to_each_agent_that_tried_it():
    assert spending(
        ev.DispatchStarted("r-1", "first"),
        ev.CostRecorded("r-1", Cost(usd=1), "first"),
        ev.CostRecorded("r-1", Cost(usd=2), "first"),
        ev.DispatchStarted("r-1", "second"),
        ev.EffectResolved("r-1", "Done", "second"),
    ) == {"first": Spending(Cost(usd=3), 1, 0), "second": Spending(Cost(), 1, 1)}


def test_a_task_that_has_not_started_or_was_kept_is_charged_to_nobody():
    assert spending() == {}
    assert spending(ev.EffectResolved("r-1", "Done", "first", kept_from="q-1")) == {}


@pytest.mark.parametrize(
    ("later", "unpriced"),
    [
        ([ev.EffectResolved("r-1", "Done", "first")], 0),
        ([ev.DispatchYielded("r-1", "first")], 0),
        ([ev.DispatchYielded("r-1", "first"), ev.DispatchStarted("r-1", "first")], 1),
        ([ev.AttemptFailed("r-1", Failure("interrupted", "Cut off."))], 1),
        ([ev.EffectCancelled("r-1", "No need.")], 1),
    ],
    ids=["done", "waiting", "running again", "cut off", "cancelled"],
)
def test_a_price_is_whole_only_if_its_agent_came_to_an_end(later, unpriced):
    begun = (ev.DispatchStarted("r-1", "first"), ev.CostRecorded("r-1", Cost(usd=1), "first"))
    assert spending(*begun, *later) == {"first": Spending(Cost(usd=1), 1, unpriced)}
    assert Family((fold([START, ASKED, *begun, *later]),)).is_cost_partial == bool(unpriced)

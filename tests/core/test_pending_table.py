"""The table of pending effects behaves as a dict would, and its earlier states never change."""

from hypothesis import given
from hypothesis import strategies as st

from creche.protocol.journal.effects import ShellRequest
from creche.protocol.run.pending import EffectState
from creche.protocol.run.pending_table import PendingTable

STEPS = st.lists(st.tuples(st.sampled_from(["ask", "ask", "change", "end"]), st.integers(1, 70)))


@given(STEPS)
def test_it_agrees_with_a_dict_at_every_state(steps):
    states, number = [(PendingTable(), {})], 0
    for action, n in steps:
        table, model = states[-1]
        if action == "ask" or not model:
            key = f"run-{(number := number + n)}"
        else:
            key = list(model)[n % len(model)]
        if action == "end" and key in model:
            states.append((table.minus(key), {k: e for k, e in model.items() if k != key}))
        else:
            route = "host" if n % 3 else "external"
            effect = EffectState(key, ShellRequest("true"), "", "", route, n)
            states.append((table.plus(effect), model | {key: effect}))
    last, final = states[-1]
    for table, model in states:
        assert (list(table.items()), list(table.values())) == ([*model.items()], [*model.values()])
        assert (len(table), bool(table), table.get("run-0")) == (len(model), bool(model), None)
        assert table.non_routine() == [
            effect for effect in model.values() if effect.route == "host"
        ]
        changed = {key for key in model | final if model.get(key) is not final.get(key)}
        assert sorted(last.changed_since(table)) == sorted(changed)

"""Judging alike nodes once gives each of them what judging it alone would."""

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.builders import NOW, POOL, daemon_set, graph, node, observed, rule, snapshot_of, taint
from webhook.gates.births import Births, judged
from webhook.gates.joining import as_created
from webhook.objects import names

AGENT = {"agents/x": daemon_set("x", nodeSelector={"zone": "a"})}
WHERE_IT_RUNS = [{"namespace": "agents", "name": "x", "require": "WhereItRuns"}]
RULES = [
    rule("a", recheckAfter=["Reboot"], stableSeconds=5),
    rule("b", "a", conditions=None, daemonSets=WHERE_IT_RUNS),
    rule("c", effect="NoExecute", enforcementMode="bootstrap-only"),
    rule("waiver", key="a", priority=1, suspend=True, select={"zone": "b"}),
]
TAINTS = [taint("a"), *({"key": k, "effect": "NoSchedule"} for k in ("x", *names.AWAITING_LABELS))]
LABELS = [{}, POOL, *({**POOL, "zone": z} for z in "ab"), {**POOL, names.EXEMPT_LABEL: "true"}]
statuses = st.sampled_from(["True", "False"])


@st.composite
def newborns(draw):
    name = draw(st.sampled_from(["n", "m", "has-a-pod"]))
    taints = draw(st.lists(st.sampled_from(TAINTS), max_size=1))
    labels = draw(st.sampled_from(LABELS))
    born = node(name, labels=labels, taints=taints, a=draw(statuses), c=draw(statuses))
    ids = {each: draw(st.sampled_from(["", "1", "2"])) for each in ("boot_id", "machine_id")}
    return replace(born, created=None, **ids)


@given(st.lists(st.tuples(newborns(), st.sampled_from([0.1, 0.6, 1.1])), min_size=20, max_size=40))
def test_a_remembered_verdict_is_the_one_that_the_node_would_get(arrivals):
    rules, births = snapshot_of(graph(*RULES), daemon_sets=AGENT).graph, Births()
    for sent, second in sorted(arrivals, key=lambda each: each[1]):
        seen = replace(observed(NOW + second, {"agents/x": ["has-a-pod"]}), daemon_sets=AGENT)
        born = as_created(sent, seen.now)
        assert births.judged(rules, born, seen) == judged(rules, born, seen)

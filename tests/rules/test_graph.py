from hypothesis import given
from hypothesis import strategies as st

from tests.builders import NOW, POOL, gate, graph, rule
from webhook.objects import names
from webhook.objects.wire import timestamp
from webhook.rules import digraph


def depths(rules):
    return {name: rules.depth(each) for name, each in rules.in_force.items()}


def upstream(rules, name):
    return set(rules.members(rules.position[name].upstream))


def test_depth_is_one_more_than_the_deepest_dependency():
    diamond = graph(rule("d", "a", "c"), rule("c", "b"), rule("b", "a"), rule("a"))
    assert depths(diamond) == {"a": 0, "b": 1, "c": 2, "d": 3}
    assert upstream(diamond, "d") == {gate("a"), gate("b"), gate("c")}


def test_a_name_stands_for_every_rule_of_its_gate():
    variant = rule("b-arm", "a", key="b", select={"pool": "arm"})
    rules = graph(rule("a"), rule("b"), variant, rule("c", "b"))
    assert depths(rules) == {"a": 0, "b": 0, "b-arm": 1, "c": 2}
    assert upstream(rules, "c") == {gate("a"), gate("b")}


def test_run_last_skips_other_run_last_gates_and_their_dependents():
    rules = graph(rule("x", "*"), rule("y", "*"), rule("z", "x"), rule("a"), rule("b", "a"))
    assert upstream(rules, "x") == upstream(rules, "y") == {gate("a"), gate("b")}
    assert depths(rules) == {"a": 0, "b": 1, "x": 2, "y": 2, "z": 3}


def test_dry_run_and_expired_rules_add_no_edge_but_their_names_resolve():
    for inert in ({"dryRun": True}, {"expiresAt": timestamp(NOW)}):
        rules = graph(rule("a"), rule("b", "a", **inert), rule("c", "b"))
        assert upstream(rules, "c") == set()
        assert rules.missing(rules.rules["c"]) == []


def test_rules_on_a_stored_cycle_ignore_only_the_edges_within_it():
    rules = graph(rule("a"), rule("b", "a", "c"), rule("c", "b"), rule("d", "b"))
    assert upstream(rules, "b") == {gate("a")}
    assert upstream(rules, "c") == set()
    assert {each.name for each in rules.rules_on_cycles} == {"b", "c"}


def test_the_highest_priority_governs_and_then_the_older():
    old, new = rule("old", key="g", age=9), rule("new", key="g", age=1)
    zone = rule("zone", key="g", priority=1, select={"zone": "a"})
    rules = graph(new, old, zone)
    assert rules.governor(gate("g"), POOL) is old
    assert rules.governor(gate("g"), {**POOL, "zone": "a"}) is zone
    assert rules.governor(gate("g"), {}) is None


def test_a_deleted_rule_stays_in_force_while_a_living_one_can_reach_it():
    a, b = rule("a", deleting=True), rule("b", "a", deleting=True)
    assert graph(a, b, rule("c", "b")).leaving == {}
    assert graph(a, b, rule("c", "b")).dependents("a") == ["c"]
    assert set(graph(a, b, rule("c", "b", deleting=True)).leaving) == {"a", "b", "c"}
    assert set(graph(a, b, rule("c", "b", dryRun=True)).leaving) == {"a", "b"}


def test_a_rule_that_cannot_be_enforced_does_not_stop_the_others():
    broken = [
        rule("x", taint={"key": "dedicated", "effect": "NoSchedule"}),
        rule("y", priority="1"),
    ]
    assert list(graph(rule("a"), *broken).in_force) == ["a"]


def test_a_chain_as_long_as_the_limit_needs_no_recursion():
    chain = [rule("r0"), *(rule(f"r{n}", f"r{n - 1}") for n in range(1, 1000))]
    assert graph(*reversed(chain)).depth(chain[-1]) == 999


def test_long_names_get_distinct_go_signals_that_fit_a_label():
    one, other = (names.go_signal("a" * 100 + end).partition("/")[2] for end in "xy")
    assert one != other
    assert len(one) == 63


@given(st.lists(st.tuples(st.sampled_from("abcdefg"), st.sampled_from("abcdefg")), max_size=14))
def test_components_agree_with_mutual_reachability(pairs):
    edges = {vertex: [b for a, b in pairs if a == vertex] for vertex in "abcdefg"}
    component = digraph.components(edges)
    reach = {vertex: digraph.reach([vertex], edges.get) for vertex in edges}
    order = list(component)
    for a in edges:
        for b in reach[a]:
            assert (component[a] == component[b]) == (a in reach[b])
            assert a in reach[b] or order.index(b) < order.index(a)
    assert all(b in reach[a] for a in edges for b in edges if component[a] == component[b])

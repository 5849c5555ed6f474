import msgspec

from tests.builders import node
from webhook.fleet.aliases import Aliases
from webhook.objects import names
from webhook.rules.policy import AliasPool


def hand_out(count, aliases=None, **pool):
    aliases, pools = aliases or Aliases(), [msgspec.convert(pool, AliasPool)]
    nodes = [node(f"n{n}") for n in range(count)]
    return [aliases.named(n, pools, True).labels.get(names.ALIAS_LABEL) for n in nodes]


def test_aliases_follow_their_order_and_run_out():
    assert hand_out(4, names=["b", "c", "a"]) == ["a", "b", "c", None]
    assert hand_out(2, names=["b", "c", "a"], order="Descending") == ["c", "b"]
    letters = list("abcdefghij")
    shuffled = hand_out(10, names=letters, order="Random")
    assert sorted(shuffled) == letters != shuffled


def test_hashed_aliases_are_unique_and_fit_a_label():
    given = hand_out(50, names=["a" * 63], hashSuffix=True)
    assert len(set(given)) == 50
    assert {len(each) for each in given} == {63}


def test_a_deleted_node_frees_its_alias_for_one_that_went_without():
    hand_out(2, aliases := Aliases(), names=["a"])
    assert aliases.due() == []
    aliases.forget("n0")
    assert aliases.due() == ["n1"]

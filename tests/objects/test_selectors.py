import itertools

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from webhook.objects.selectors import Expression, Selector

KEYS, VALUES = "abc", ("x", "y", "")
EVERY_NODE = [
    {key: value for key, value in zip(KEYS, values, strict=True) if value is not None}
    for values in itertools.product([*VALUES, "unnamed", None], repeat=len(KEYS))
]
keys, values = st.sampled_from(KEYS), st.sampled_from(VALUES)
expressions = st.builds(
    Expression, keys, st.sampled_from(["In", "NotIn"]), st.lists(values, min_size=1).map(tuple)
) | st.builds(Expression, keys, st.sampled_from(["Exists", "DoesNotExist"]), st.just(()))
selectors = st.builds(
    Selector,
    st.dictionaries(keys, values, max_size=2),
    st.lists(expressions, max_size=3).map(tuple),
)


def plainly_matches(selector, labels):
    return selector.match_labels.items() <= labels.items() and all(
        {
            "In": labels.get(each.key) in each.values,
            "NotIn": labels.get(each.key) not in each.values,
            "Exists": each.key in labels,
            "DoesNotExist": each.key not in labels,
        }[each.operator]
        for each in selector.match_expressions
    )


@given(selectors)
def test_matching_agrees_with_the_definition(selector):
    assert all(selector.matches(each) == plainly_matches(selector, each) for each in EVERY_NODE)


@given(selectors, selectors)
def test_overlap_agrees_with_brute_force(one, other):
    expected = any(plainly_matches(one, n) and plainly_matches(other, n) for n in EVERY_NODE)
    assert one.overlaps(other) == other.overlaps(one) == expected


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        ({"key": "a", "operator": "In", "values": ["x"]}, "a=x"),
        ({"key": "a", "operator": "In", "values": ["x", "y"]}, "a in (x,y)"),
        ({"key": "a", "operator": "NotIn", "values": ["x"]}, "a notin (x)"),
        ({"key": "a", "operator": "Exists"}, "a"),
        ({"key": "a", "operator": "DoesNotExist"}, "!a"),
    ],
)
def test_text_is_the_api_servers_query_syntax(expression, text):
    document = {"matchLabels": {"k": "v"}, "matchExpressions": [expression]}
    assert str(msgspec.convert(document, Selector)) == f"k=v,{text}"


@pytest.mark.parametrize("text", ["a=b", "a,!b", "a in (x,y),b notin (z),c=", "example.com/a=b"])
def test_a_selector_reads_back_as_it_is_written(text):
    assert str(Selector.parse(text)) == text


def test_kubectls_other_spellings_are_read_and_junk_is_not():
    assert str(Selector.parse(" a == b , c != d , e in ( f , g )")) == "a=b,c notin (d),e in (f,g)"
    assert [Selector.parse(each) for each in ("", "a=b=c", "!a=b", "a in b", "a,,b")] == [None] * 5

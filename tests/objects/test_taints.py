import pytest

from webhook.objects.taints import Taint, Toleration, tolerating


@pytest.mark.parametrize(
    ("operator", "tolerated", "tainted", "expected"),
    [
        ("", "a", "a", True),
        ("Equal", "5", "6", False),
        ("Exists", "", "a", True),
        ("Gt", "900", "1000", True),
        ("Gt", "900", "900", False),
        ("Gt", "900", "99", False),
        ("Gt", "-1", "0", True),
        ("Lt", "900", "99", True),
        ("Lt", "900", "900", False),
        ("Lt", "900", "1000", False),
        ("Gt", "0", str(2**63 - 1), True),
        ("Gt", "0", str(2**63), False),
        ("Gt", str(-(2**63) - 1), "0", False),
        *(("Gt", "0", odd, False) for odd in ("", "a", "01", "+1", "1_0", "1.5", "1\n", "\u0663")),
        ("Gt", "-0", "1", False),
        ("Gt", "0", "9" * 5000, False),
        ("Unknown", "1", "1", False),
    ],
    ids=lambda value: str(value)[:21],
)
def test_a_value_is_tolerated_as_in_kubernetes(operator, tolerated, tainted, expected):
    assert Toleration("k", operator, tolerated).matches(Taint("k", tainted)) is expected


def test_a_comparison_that_falls_short_does_not_stand_in_for_our_toleration():
    taint, own = Taint("k", "5", "NoSchedule"), Toleration("k", "Gt", "5")
    assert tolerating([own], [taint]) == (own, Toleration.of(taint.gate))

"""What Kubernetes accepts as a name, a label, a taint, a selector or a count."""

import re
from collections.abc import Iterator

from webhook.messages.fault import Fault
from webhook.messages.wording import quoted
from webhook.objects.names import GO_SIGNAL_PREFIX, LABEL_LENGTH, READY_LABEL, TAINT_PREFIXES
from webhook.objects.selectors import OPERATORS, Selector
from webhook.objects.taints import EFFECTS, Taint

_WORD = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_DOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_PERCENTAGE = re.compile(r"(100|[1-9]?[0-9])%")

NAME_ADVICE = 'Use at most 253 lower-case letters, digits, "-" and ".".'
WORD_ADVICE = (
    'Use at most 63 letters, digits, "-", "_" and ".", with a letter or digit at each end.'
)


def is_name(text: str) -> bool:
    return len(text) <= 253 and bool(_DOMAIN.fullmatch(text))


def is_driver_name(text: str) -> bool:
    return len(text) <= LABEL_LENGTH and is_name(text.lower())


def is_label_value(text: str) -> bool:
    return not text or bool(_WORD.fullmatch(text))


def is_label_key(text: str) -> bool:
    prefix, slash, word = text.rpartition("/")
    return bool(_WORD.fullmatch(word)) and (not slash or is_name(prefix))


def taint_faults(taint: Taint) -> Iterator[Fault]:
    """A taint that the API server rejects would stop every selected node from registering."""
    key, value, effect = map(quoted, (taint.key, taint.value, taint.effect))
    if not taint.key.startswith(TAINT_PREFIXES):
        advice = f"Start it with {' or '.join(TAINT_PREFIXES)}."
        yield Fault("spec.taint.key", f"{key} is not a key that we may manage", advice)
    elif not is_label_key(taint.key):
        yield Fault("spec.taint.key", f"{key} has a bad name after the prefix", WORD_ADVICE)
    if not is_label_value(taint.value):
        yield Fault("spec.taint.value", f"{value} is not a valid value", WORD_ADVICE)
    if taint.effect not in EFFECTS:
        yield Fault("spec.taint.effect", f"{effect} is unknown", f"Use {' or '.join(EFFECTS)}.")


def selector_faults(field: str, selector: Selector) -> Iterator[Fault]:
    for expression in selector.expressions:
        key, operator = quoted(expression.key), expression.operator
        if not is_label_key(expression.key):
            yield Fault(field, f"{key} is not a valid label key", WORD_ADVICE)
        if expression.key.startswith(GO_SIGNAL_PREFIX) or expression.key == READY_LABEL:
            yield Fault(
                field,
                f"{key} is a label of ours, which comes and goes as gates open",
                "Select on a lasting label, and use dependsOn for order.",
            )
        if operator not in OPERATORS:
            advice = f"Use {' or '.join(OPERATORS)}."
            yield Fault(field, f"operator {quoted(operator)} is unknown", advice)
        elif expression.takes_values and not expression.values:
            yield Fault(field, f"{operator} on {key} has no values", "Add at least one.")
        elif expression.values and not expression.takes_values:
            yield Fault(field, f"{operator} on {key} takes no values", "Remove them.")
        for value in expression.values:
            if not is_label_value(value):
                yield Fault(field, f"{quoted(value)} is not a valid label value", WORD_ADVICE)


def budget_faults(limit: int | str | None) -> Iterator[Fault]:
    if not (_PERCENTAGE.fullmatch(limit) if isinstance(limit, str) else (limit or 0) >= 0):
        cause = f"{quoted(str(limit))} is not a count or a percentage"
        yield Fault("spec.maxDisrupted", cause, 'Write it as 3 or as "25%".')

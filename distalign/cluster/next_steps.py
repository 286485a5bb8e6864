"""The jobs that usually follow a job."""

from __future__ import annotations

from distalign.cluster.order import Order
from distalign.engine.settings import CohortSettings
from distalign.verbs.table import MAKERS, VERBS


def next_steps(order: Order) -> list[Order]:
    """Each verb that takes its output, and each that makes other results from the same input."""
    own, steps = order.verb, []
    if order.written is None or own.kind is None:
        return []
    for command, verb in VERBS.items():
        if verb is own:
            continue
        if own.kind in verb.takes:
            steps.append(Order(command, [order.written.url], None, {}))
        elif verb.takes == own.takes and verb in MAKERS.values():
            shared = verb.options().keys() - CohortSettings.options().keys()
            values = {name: value for name, value in order.values.items() if name in shared}
            steps.append(Order(command, order.inputs, None, values))
    return steps

"""Selection of the descriptors that explain a diagnosis, and of each fault's signature."""

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.diagnosis.schema import Reason
from edge_diag.learning.training import parameters
from edge_diag.learning.training.cross_validation import CrossValidator
from edge_diag.learning.training.descriptor_candidates import DescriptorCandidates


def select_reasons(
    candidates: DescriptorCandidates, validator: CrossValidator, used: set[str]
) -> list[Reason]:
    """Return reasons built from the signals and balances in `used`."""

    def filter_used(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in names if name in used)

    balances = candidates.smooth_twice(
        filter_used(candidates.residuals), candidates.medium_time_scale
    )
    levels = candidates.add_levels(candidates.medium_time_scale, filter_used(candidates.signals))
    changes = tuple(map(candidates.cache.add_change, filter_used(candidates.continuous_signals)))
    names = (*balances, *levels, *candidates.add_activities(candidates.long_time_scale, changes))
    if not names:
        return []
    values = validator.get_values(names)
    reference = values[candidates.is_reference[validator.rows]]
    normal = np.median(reference, axis=0)
    spread = np.maximum(
        reference.std(axis=0), parameters.MIN_REASON_SPREAD * values.std(axis=0) + 1e-20
    )
    reasons = [
        Reason(descriptor=name, normal=normal[index], spread=spread[index])
        for index, name in enumerate(names)
    ]
    for code in range(len(validator.normal), len(validator.states)):
        reasons = add_signatures(reasons, validator.states[code], values[validator.labels == code])
    return [
        reason
        for reason in reasons
        if reason.signature
        or reason.descriptor in used
        or (reason.descriptor in levels and not balances)
        or len(names) > parameters.MAX_FILTERED_REASONS
    ]


def add_signatures(reasons: list[Reason], state: str, values: Floats) -> list[Reason]:
    """Return `reasons`, with a signature for `state` on those that it moves most consistently.

    `values[sample, reason]` are samples of that state.
    """
    z_scores = (values - [reason.normal for reason in reasons]) / [
        reason.spread for reason in reasons
    ]
    directions = np.tanh(z_scores / parameters.REASON_DIRECTION_SIGMAS).mean(axis=0)
    strengths = np.abs(directions) * np.minimum(
        np.abs(z_scores).mean(axis=0), parameters.MAX_REASON_SIGMAS
    )
    result = list(reasons)
    for index in np.argsort(-strengths)[: parameters.REASONS_PER_STATE]:
        signature = {**reasons[index].signature, state: round(float(directions[index]), 2)}
        result[index] = reasons[index].model_copy(update={"signature": signature})
    return result

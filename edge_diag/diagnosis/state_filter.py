"""From adequacies to a state: the views' vote, their NICs, the HMM filter and the switch delay."""

import numpy as np

from edge_diag.arrays import Floats, Ints
from edge_diag.diagnosis.lamda import CLASSES, FIRST_CLASS
from edge_diag.diagnosis.sampling import VALID
from edge_diag.diagnosis.schema import ModelSpec, View
from edge_diag.kernel import kernel_inline

# Columns of a row of `pack_votes`.
_WEIGHT, _MAX_PENALTY, _NIC, _RATE, _CLIP_LIMIT, _HYSTERESIS, _IN_NORMAL, _IN_FAULT = range(8)
_MIN_ADEQUACY = 8
_MIN_PRIOR = 1e-200  # keeps every state reachable, and the filter's sum above zero


def pack_votes(spec: ModelSpec) -> Floats:
    """Return one row of voting and NIC parameters for each view."""
    rows = [(v.weight, v.max_penalty, *_pack_nic(v), v.min_log_adequacy) for v in spec.views]
    return np.array(rows, np.float64)


def _pack_nic(view: View) -> tuple[float, ...]:
    if (nic := view.nic) is None:
        return 0, 0, 1, 0, 0, 0
    scope = nic.applies_to != "faults", nic.applies_to != "normal"
    return nic.log_adequacy, 1 / nic.samples, nic.clip_limit, nic.hysteresis, *scope


@kernel_inline
def compute_warmup_weight(age: int, warmup_samples: float) -> float:
    """Return the weight of a sample's evidence, which is below 1 while the filters warm up."""
    return 1.0 if age >= warmup_samples else ((age + 1) / (warmup_samples + 1)) ** 2


@kernel_inline
def mark_usable_views(
    dependencies: Floats, statuses: Floats, is_degraded: Ints, usable: Floats
) -> None:
    """Set `usable[view, lane]` to 1, or to 0 where an input of the view is not VALID."""
    for view in range(len(usable)):
        _fill_row(usable[view], np.uint64(len(is_degraded)), 1.0)
    for lane in range(len(is_degraded)):
        for i in range(statuses.shape[1] if is_degraded[lane] else 0):
            for view in range(len(usable) if statuses[lane, i] != VALID else 0):
                usable[view, lane] *= 1 - dependencies[view, i]


@kernel_inline
def has_all_voters(votes: Floats, usable: Floats) -> bool:
    """Return whether every view with a weight is `usable[view]`."""
    for view in range(len(votes)):  # noqa: SIM110 (numba does not compile generator expressions)
        if votes[view, _WEIGHT] and not usable[view]:
            return False
    return True


@kernel_inline
def is_vote_extrapolating(votes: Floats, view_maxima: Floats) -> bool:
    """Return whether most of the vote's weight sees a sample further out than any in training."""
    balance = 0.0
    for view in range(len(votes)):
        is_outside = view_maxima[view] < votes[view, _MIN_ADEQUACY]
        balance += votes[view, _WEIGHT] if is_outside else -votes[view, _WEIGHT]
    return balance > 0


@kernel_inline
def sum_votes(
    shapes: Ints,
    votes: Floats,
    class_states: Ints,
    gads: Floats,
    lane_count: int,
    usable: Floats,
    view_maxima: Floats,
    state_maxima: Floats,
    evidence: Floats,
) -> None:
    """Fill `evidence[state, lane]`, and `view_maxima[view, lane]` with the best log adequacy.

    Each usable view adds `weight·(the state's best − the view's best)`, down to −`max_penalty`.
    """
    lanes = np.uint64(lane_count)
    for state in range(len(evidence)):
        _fill_row(evidence[state], lanes, 0.0)
    for view in range(len(shapes)):
        weight, max_penalty = votes[view, _WEIGHT], votes[view, _MAX_PENALTY]
        maximum, is_usable, first = view_maxima[view], usable[view], shapes[view, FIRST_CLASS]
        classes = range(first, first + shapes[view, CLASSES])
        _fill_row(maximum, lanes, -np.inf)
        for c in classes:
            _update_maximum(maximum, lanes, gads[c * lane_count :])
        if weight == 0:
            continue
        for state in range(len(evidence)):
            _fill_row(state_maxima[state], lanes, -np.inf)
        for c in classes:
            _update_maximum(state_maxima[class_states[c]], lanes, gads[c * lane_count :])
        for state in range(len(evidence)):
            best, sums = state_maxima[state], evidence[state]
            for lane in range(lanes):
                penalty = max(weight * (best[lane] - maximum[lane]), -max_penalty)
                sums[lane] += is_usable[lane] * penalty


@kernel_inline
def _fill_row(row: Floats, lanes: np.uint64, value: float) -> None:
    for lane in range(lanes):
        row[lane] = value


@kernel_inline
def _update_maximum(row: Floats, lanes: np.uint64, values: Floats) -> None:
    for lane in range(lanes):
        row[lane] = max(row[lane], values[lane])


@kernel_inline
def update_nic_leads(
    votes: Floats,
    view_maxima: Floats,
    usable: Floats,
    leads: Floats,
    age: int,
    weight: float,
    is_unknown: bool,
    is_fault: bool,
) -> tuple[float, bool]:
    """Return the largest smoothed lead of a NIC over its view's classes, from −1 to 1.

    A NIC wins from a lead of 0. Also returns whether one wins this sample before smoothing.
    `is_unknown` describes the announced state and `is_fault` the nearest one, a sample ago.
    """
    largest, is_novel = -1.0, False
    for view in range(len(votes)):
        if votes[view, _RATE] == 0:
            continue
        lead = (votes[view, _NIC] - view_maxima[view]) / votes[view, _CLIP_LIMIT]
        applies = usable[view] and votes[view, _IN_FAULT if is_fault else _IN_NORMAL]
        lead = min(max(lead, -1.0), 1.0) if applies else -1.0
        is_novel |= lead >= 0
        rate = weight * votes[view, _RATE]
        leads[view] = (1 - rate) * (leads[view] if age else -1.0) + rate * lead
        largest = max(largest, leads[view] + is_unknown * votes[view, _HYSTERESIS])
    return min(largest, 1.0), is_novel


@kernel_inline
def update_belief(
    transition: Floats, evidence: Floats, weight: float, belief: Floats, prior: Floats
) -> int:
    """Apply `belief ∝ (belief·transition)·exp(weight·evidence)`, and return the likeliest state.

    The first state wins a tie. `prior` is scratch space.
    """
    state_count, max_evidence = len(belief), -np.inf
    for target in range(state_count):
        prior[target] = _MIN_PRIOR
        max_evidence = max(max_evidence, evidence[target])
    for state in range(state_count):
        for target in range(state_count):
            prior[target] += belief[state] * transition[state, target]
    total, nearest = 0.0, 0
    for state in range(state_count):
        exponent = weight * (evidence[state] - max_evidence)
        belief[state] = prior[state] * np.exp(max(exponent, -200.0)) if exponent else prior[state]
        total += belief[state]
        if belief[state] > belief[nearest]:
            nearest = state
    for state in range(state_count):
        belief[state] /= total
    return nearest


@kernel_inline
def confirm_state(
    announced: int,
    previous_nearest: int,
    nearest: int,
    switch_count: float,
    belief: Floats,
    switch_threshold: float,
    confirm_samples: float,
) -> tuple[int, float]:
    """Return the state to announce, and the updated count of samples in favour of a switch.

    A change of `nearest` halves the count. A state that is only passed through is therefore not
    announced, while two states that alternate still reach `confirm_samples`.
    """
    if announced == nearest or (announced >= 0 and belief[announced] > switch_threshold):
        return announced, 0.0
    switch_count = (switch_count if nearest == previous_nearest else 0.5 * switch_count) + 1
    return (nearest, 0.0) if switch_count >= confirm_samples else (announced, switch_count)


@kernel_inline
def compute_log_odds(belief: Floats, nearest: int) -> float:
    # Summing the other states keeps the digits that `1 − belief` would lose.
    remainder = 1e-30
    for state in range(len(belief)):
        if state != nearest:
            remainder += belief[state]
    return float(np.log(belief[nearest] / remainder))


@kernel_inline
def calibrate_odds(curve: Floats, odds: float) -> float:
    """Interpolate `curve[point] = (log odds, accuracy)` at `odds`, constant beyond its ends."""
    if odds <= curve[0, 0]:
        return float(curve[0, 1])
    for point in range(1, len(curve)):
        if odds < curve[point, 0]:
            fraction = (odds - curve[point - 1, 0]) / (curve[point, 0] - curve[point - 1, 0])
            return float(curve[point - 1, 1] + fraction * (curve[point, 1] - curve[point - 1, 1]))
    return float(curve[-1, 1])

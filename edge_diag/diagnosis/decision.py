"""From the filter's belief and the anomaly score to the fields of a diagnosis."""

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.diagnosis import memory_layout as layout
from edge_diag.diagnosis.interface import (
    CONFIDENCE,
    NEAREST,
    NEXT_STATE,
    NO_DIAGNOSIS,
    PROBABILITIES,
    REASON,
    REASON_SIZE,
    STATE,
    UNKNOWN,
)
from edge_diag.diagnosis.memory_layout import IS_NORMAL
from edge_diag.diagnosis.monitor.scoring import is_anomalous
from edge_diag.diagnosis.state_filter import calibrate_odds, compute_log_odds, confirm_state
from edge_diag.kernel import kernel_inline

_RECOVERY_DELAYS = 2  # extra multiples of the on-delay for an anomaly that began as a known fault


@kernel_inline
def retain_fault(evidence: Floats, nearest: int, hmm: Floats) -> None:
    """Cap the evidence of the other faults at that of `nearest`, if it is a fault.

    A fault that grows beyond the training data is most likely still that fault. Which of the
    other faults' distant classes is the least distant carries almost no information.
    """
    for state in range(len(evidence)):
        if not hmm[IS_NORMAL, state] and not hmm[IS_NORMAL, nearest]:
            evidence[state] = min(evidence[state], evidence[nearest])


@kernel_inline
def compute_monitor_lead(
    memory: Floats, score: float, balance_score: float, is_normal: bool, age: int, settings: Floats
) -> float:
    """Return the lead of the monitor's NIC, from −1 to 1. It wins from 0.

    It wins only while the nearest state `is_normal`, because a known fault explains the anomaly.
    """
    is_warm = age >= settings[layout.MONITOR_WARMUP_SAMPLES]
    anomalous = is_warm and is_anomalous(score, memory[layout.IS_ANOMALOUS] == 1)
    memory[layout.IS_ANOMALOUS] = anomalous
    count = memory[layout.ANOMALY_COUNT] + 1 if anomalous and is_normal else 0
    if anomalous and memory[layout.FAULT_COUNT] > 0 and not is_normal:
        count = -_RECOVERY_DELAYS * settings[layout.MONITOR_CONFIRM_SAMPLES]
    delay = 0.0 if balance_score >= 1 else settings[layout.JOINT_DELAY_SAMPLES]
    is_confirmed = count > delay and count >= settings[layout.MONITOR_CONFIRM_SAMPLES]
    memory[layout.ANOMALY_COUNT] = np.inf if is_confirmed else count
    if is_confirmed:
        return min(max(score - 1, 0.0), 1.0)
    return min(score - 1, -1e-9)


@kernel_inline
def update_state(
    memory: Floats,
    diagnosis: Floats,
    belief: Floats,
    nearest: int,
    lead: float,
    is_novel: bool,
    has_all_voters: bool,
    age: int,
    settings: Floats,
    hmm: Floats,
) -> None:
    """Set `diagnosis[STATE]` and `diagnosis[NEAREST]`.

    No state is announced while the filters warm up, nor from a sample that fits no class, which may
    be the onset of an unknown state. A fault is not cleared while a voting view lacks an input.
    """
    announced, previous_nearest = int(diagnosis[STATE]), int(diagnosis[NEAREST])
    switch_count = memory[layout.SWITCH_COUNT]
    if lead >= 0:
        announced, switch_count = UNKNOWN, 0.0
    elif age >= settings[layout.WARMUP_SAMPLES] and not is_novel:
        threshold, delay = settings[layout.SWITCH_THRESHOLD], settings[layout.CONFIRM_SAMPLES]
        candidate, new_count = confirm_state(
            announced, previous_nearest, nearest, switch_count, belief, threshold, delay
        )
        if candidate == announced or not hmm[IS_NORMAL, candidate]:
            announced, switch_count = candidate, new_count
        elif announced >= 0:
            if has_all_voters or hmm[IS_NORMAL, announced]:
                announced, switch_count = candidate, new_count
        elif age >= settings[layout.MIN_NORMAL_AGE] and not memory[layout.IS_ANOMALOUS]:
            announced, switch_count = candidate, new_count
    if announced >= 0:
        was_unknown = diagnosis[STATE] == UNKNOWN and announced == previous_nearest
        is_same_fault = (announced == diagnosis[STATE] or was_unknown) and not hmm[
            IS_NORMAL, announced
        ]
        memory[layout.FAULT_COUNT] = memory[layout.FAULT_COUNT] + 1 if is_same_fault else 0
    diagnosis[STATE], diagnosis[NEAREST] = announced, nearest
    memory[layout.SWITCH_COUNT] = switch_count


@kernel_inline
def write_probabilities(
    diagnosis: Floats, belief: Floats, lead: float, hmm: Floats, calibration: Floats
) -> None:
    """Set the probabilities, the confidence and the likeliest next state in `diagnosis`."""
    announced, nearest, state_count = int(diagnosis[STATE]), int(diagnosis[NEAREST]), len(belief)
    remainder = 0.0
    for state in range(state_count):
        diagnosis[PROBABILITIES + state] = belief[state]
        remainder += belief[state] if state != nearest else 0.0
    if len(calibration) and remainder > 0:
        accuracy = calibrate_odds(calibration, compute_log_odds(belief, nearest))
        for state in range(state_count):
            diagnosis[PROBABILITIES + state] *= (1 - accuracy) / remainder
        diagnosis[PROBABILITIES + nearest] = accuracy
    if announced == NO_DIAGNOSIS:
        diagnosis[CONFIDENCE] = np.nan
    elif announced == UNKNOWN or state_count == 1:
        diagnosis[CONFIDENCE] = 0.5 + 0.5 * abs(lead)  # no other state competes
    else:
        diagnosis[CONFIDENCE] = diagnosis[PROBABILITIES + announced]

    next_state, max_probability = (nearest if announced < 0 else NO_DIAGNOSIS), 0.0
    for state in range(state_count if announced >= 0 else 0):
        probability = belief[state] + belief[announced] * hmm[announced, state]
        if state != announced and probability > max_probability:
            next_state, max_probability = state, probability
    diagnosis[NEXT_STATE] = next_state


@kernel_inline
def is_abnormal(diagnosis: Floats, hmm: Floats) -> bool:
    """Return whether the announced state is a fault or unknown."""
    state = int(diagnosis[STATE])
    return state == UNKNOWN or (state >= 0 and not hmm[IS_NORMAL, state])


@kernel_inline
def select_reason(diagnosis: Floats, slots: Floats, reasons: Floats, hmm: Floats) -> None:
    """Select the descriptor furthest from normal; in a fault, in that fault's typical direction."""
    state, max_relevance = int(diagnosis[STATE]), 0.0
    diagnosis[REASON], diagnosis[REASON_SIZE] = NO_DIAGNOSIS, 0.0
    for reason in range(len(reasons) if is_abnormal(diagnosis, hmm) else 0):
        size = slots[int(reasons[reason, layout.SLOT])] - reasons[reason, layout.BASELINE]
        z = size * reasons[reason, layout.GAIN]
        relevance = abs(z) if state == UNKNOWN else z * reasons[reason, layout.SIGNATURE + state]
        if relevance > max_relevance:
            diagnosis[REASON], diagnosis[REASON_SIZE], max_relevance = reason, size, relevance

"""Indices into the arrays that the diagnoser's kernels share."""

from edge_diag.diagnosis.resampling import RESAMPLER_STATE_SIZE

# A unit's memory holds the resampler's state and these counters. From DIAGNOSIS on follow its last
# diagnosis, its belief, each NIC's lead, each input's last value and each input's recovery count.
AGE, SWITCH_COUNT, BLANK_COUNT, FAULT_COUNT, IS_ANOMALOUS, ANOMALY_COUNT, DIAGNOSIS = range(
    RESAMPLER_STATE_SIZE, RESAMPLER_STATE_SIZE + 7
)

# Entries of `settings`. From FALLBACKS on: the value of each input that is missing at a start.
(
    PERIOD_S,
    WARMUP_SAMPLES,  # over which the vote gains its full weight
    SWITCH_THRESHOLD,
    CONFIRM_SAMPLES,
    MIN_NORMAL_AGE,  # no normal state is announced earlier after a start
    MONITOR_WARMUP_SAMPLES,
    MONITOR_CONFIRM_SAMPLES,
    JOINT_DELAY_SAMPLES,
    MAX_MISSING,  # signals that a row may lack
    RECOVERY_SAMPLES,  # for which an input that was missing can stay unusable; 0 without a monitor
    FALLBACKS,
) = range(11)

# The last rows of the `hmm` table, after its transition matrix.
START, IS_NORMAL = -2, -1

# Columns of a row of `reasons`. Its signature for each state follows from SIGNATURE on.
SLOT, BASELINE, GAIN, SIGNATURE = range(4)

"""Hyperparameters of the learned balances."""

from typing import Final

# Samples

START_TRANSIENT_TIME_SCALES: Final = 6
"""Samples are excluded for this long after a start..."""
CHANGE_TRANSIENT_TIME_SCALES: Final = 8
"""...and for this long after a change of state."""
MIN_STEADY_TIME_SCALES: Final = 40
"""With less steady normal data, no balance is learned."""
CORRELATION_TIME_SCALES: Final = 3
"""An interval of this length counts as one effective sample."""
MAX_SEARCH_CELLS: Final = 20_000
"""The term search subsamples to this many rows times signals..."""
MIN_SEARCH_CELLS_PER_ROW: Final = 6
"""...counting at least this many signals."""
SEARCH_SMOOTHING_TIME_SCALES: Final = 0.5
"""The time constant of the signals' smoothing in the search."""
SEARCH_TAPS: Final = (1, 2, 3, 2, 1)
"""The weights of the samples, one time scale apart, that are averaged into a search row."""
SEARCH_FOLD_COUNT: Final = 8
"""The number of contiguous blocks on which terms are validated."""

# Candidate factors

MAX_DIFFERENCE_SPREAD: Final = 0.7
"""A difference of two signals is a candidate if it has less than this fraction of their spread."""
HINGE_KNOTS: Final = (0.04, 0.15, 0.3, 0.5, 0.7, 0.85, 0.96)
"""Each knot is the mean of this quantile and this fraction of the range."""
LEVEL_HINGE_MARGIN: Final = 0.3
"""In a balance of levels, hinges saturate this fraction of the range beyond the data..."""
RATE_HINGE_MARGIN: Final = 1.0
"""...and in a balance of rates, this fraction."""
HEAD_RATIO_RANGE: Final = (-0.2, 1 / 3)
"""A factor gets a square root if the ratio of its extremes (smaller to larger) is in this range."""

# Selection of signals

MAX_BALANCE_SIGNALS: Final = 8
"""Upper bound on the signals in one balance..."""
MAX_NONLINEAR_SIGNALS: Final = 4
"""...and on those that get nonlinear terms."""
LINEAR_PRUNING_RATIO: Final = 1.15
"""A signal is removed from the linear fit if the error grows by at most this factor."""
MAX_LINEAR_ERROR: Final = 0.75
"""A linear fit with a larger unexplained fraction gets no nonlinear terms."""
MAX_REFINED_ERROR: Final = 0.3
"""Only a fit with a smaller error is retried with lagged signals or with fewer signals."""
LAGGED_ERROR_RATIO: Final = 1.1
"""Lagged signals are preferred if the error grows by less than this factor."""
MAX_FULL_SEARCH_SIGNALS: Final = 25
"""With more signals in the data, nonlinear fits skip backward elimination..."""
MAX_ELIMINATION_SIZE: Final = 6
"""...as do fits with more signals than this."""
SIGNAL_PRUNING_RATIO: Final = 1.25
"""A signal is removed from a nonlinear fit if the error grows by at most this factor..."""
STEPWISE_ERROR_DISCOUNT: Final = 2
"""...times this factor for a stepwise signal."""

# Selection of terms

MAX_TERMS: Final = 36
"""Upper bound on the terms of one balance."""
SAMPLES_PER_TERM: Final = 8
"""Each term requires this many effective samples."""
MAX_STALLED_TERMS: Final = 10
"""The search stops after this many terms without an improvement."""
RATE_TERM_ERROR_RATIO: Final = 0.99
"""A term must reduce a rate's held-out error to this fraction..."""
LEVEL_TERM_ERROR_RATIO: Final = 0.88
"""...and a level's to this, because small gains on a close fit extrapolate badly."""
ROOT_BONUS: Final = 1.3
"""Multiplies a square root's gain: hinges approximate it within the data, but not beyond."""
FACTOR_DISCOUNT: Final = 0.8
"""Multiplies a term's gain for each additional factor, because simpler terms extrapolate better."""
TERM_PRUNING_RATIO: Final = 1.005
"""A term is removed if the error grows by less than this factor."""
BALANCE_RIDGE: Final = 3e-6
"""The ridge penalty of every fit, relative to each term's sum of squares."""

# Vessels with a variable cross-section

SECTION_STEP_COUNT: Final = 32
"""The level's range is divided into this many candidate steps."""
MAX_SECTION_HINGES: Final = 8
"""Upper bound on the hinges of the level curve."""
SECTION_ITERATIONS: Final = 6
"""Of the alternating least squares."""
SECTION_ERROR_RATIO: Final = 0.95
"""The curve must reduce the held-out error, which is mostly noise, to this fraction..."""
SECTION_HINGE_ERROR_RATIO: Final = 0.995
"""...and each of its hinges to this fraction."""
MAX_STALLED_HINGES: Final = 2
"""The search stops after more than this many hinges without an improvement."""
FLOW_PRUNING_RATIO: Final = 1.02
"""A flow is removed if the error grows by at most this factor."""
SECTION_SIGN_TOLERANCE: Final = 0.1
"""A curve is rejected if it crosses zero by more than this fraction of its median."""

# The final fit

MIN_EXPLAINED_VARIANCE: Final = 0.6
"""A balance must explain this fraction of its target's held-out variance."""
MAX_BALANCE_FIT_SAMPLES: Final = 100_000
"""The weights are fitted to at most this many samples."""
FIT_SMOOTHING_TIME_SCALES: Final = 1.5
"""The time constant of the terms' smoothing in that fit."""
INCREMENT_TIME_CONSTANTS: Final = 6
"""The interval over which increments are taken, in those time constants."""
MAX_INCREMENT_ERROR: Final = 0.5
"""A balance must leave less than this fraction of its target's squared increments..."""
MAX_ALIGNMENT_ERROR: Final = 0.85
"""...and the correction of a formula for logging delay less than this fraction."""
MIN_TERM_REACH: Final = 0.02
"""A term is kept only if it reaches this fraction of the product of its factors' peaks."""
PEAK_RIDGES: Final = (1e-7, 1e-9, 1e-12)
"""Penalties on the square of a term's largest possible value. The first is taken whose..."""
RIDGE_TOLERANCE: Final = 1.2
"""...held-out squared error is within this factor of the least."""

"""Default training on the simulated pump station's unlabelled history."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.signal import lfilter

from edge_diag.diagnosis import interface as field
from edge_diag.errors import UserError
from edge_diag.evaluation.batch_diagnosis import compute_diagnoses
from edge_diag.learning.training import TrainingOptions, run_training
from edge_diag.learning.training.dataset import build_training_samples
from edge_diag.learning.training.novelty.limits import find_delay, find_threshold, flag_alarms
from edge_diag.learning.training.novelty.preparation import prepare_samples
from edge_diag.recordings.recording import Recording
from edge_diag_sim.pump_station.station import PumpStations

pytestmark = pytest.mark.slow
DAY = 1_440


def record_station(seed, days, fault=None, **settings):
    recording = PumpStations(seed=seed, **settings).record(days, fault, 1)
    return replace(recording, labels=None, states=())


@cache
def get_contaminated_history():
    """Return 21 days, in which a bearing is worn from day 9 to day 12."""
    history = record_station(1, 21)
    rows, column = slice(9 * DAY, 12 * DAY), history.index("p2_vibration")
    history.values[rows, column] *= 1 + 1.5 * history.values[rows, history.index("p2_running")]
    return history


@cache
def train_station():
    return run_training([get_contaminated_history()])


def diagnose_station(recording):
    model, _ = train_station()
    diagnoses = compute_diagnoses(model, recording)
    suspects = diagnoses[:, field.PROBABILITIES + 1 + field.SUSPECT]
    return diagnoses[:, field.STATE] == field.UNKNOWN, suspects


def test_fault_in_history_is_excluded_and_listed_with_its_signal():
    _, summary = train_station()
    assert {suspect.signals[0] for suspect in summary.suspect_ranges} == {"p2_vibration"}
    assert summary.suspect_ranges[0].start >= "2026-04-14 12"
    assert summary.suspect_ranges[-1].end <= "2026-04-18 12"
    assert "--keep NUMBER" in "\n".join(summary.format_lines())


def test_keep_overrules_exclusion():
    samples = build_training_samples([get_contaminated_history()], [], {}, [], [])
    preparation = prepare_samples(samples, TrainingOptions(keep="all"))
    assert preparation.intervals and preparation.samples.is_normal.all()


@pytest.mark.parametrize("seed", range(3))
def test_driving_signal_is_detected_without_its_name(seed):
    noise = np.random.default_rng(seed).normal(size=(4, 20_000))
    driver, unrelated = (lfilter([1], [1, -0.99], row) for row in noise[:2])
    follower = lfilter([0.05], [1, -0.95], driver) + 0.3 * noise[2]
    values = np.column_stack([driver, follower, unrelated, noise[3]])
    samples = build_training_samples(
        [Recording("plant", None, tuple("abcd"), values)], [], {}, [], []
    )
    assert prepare_samples(samples, TrainingOptions()).inputs == ["a"]
    assert not prepare_samples(samples, TrainingOptions(controlled=["a"])).inputs


def test_healthy_history_has_no_suspect_interval():
    samples = build_training_samples([record_station(4, 14)], [], {}, [], [])
    assert not prepare_samples(samples, TrainingOptions()).intervals


@pytest.mark.parametrize(("offset_k", "max_fraction"), [(0, 0.01), (12, 0.02)])
def test_healthy_weeks_rarely_alarm_in_any_season(offset_k, max_fraction):
    is_alarm, _ = diagnose_station(record_station(2, 14, ambient_offset_k=offset_k))
    assert is_alarm.mean() < max_fraction


@pytest.mark.parametrize(
    ("fault", "signals"),
    [("bearing_wear", ["p2_vibration", "p2_bearing_temp"]), ("strainer_clog", ["p1_strainer_dp"])],
)
def test_slow_fault_alarms_early_with_right_suspect(fault, signals):
    is_alarm, suspects = diagnose_station(record_station(3, 11, fault))
    is_lasting = np.convolve(is_alarm, np.ones(60), "valid") == 60
    assert DAY < is_lasting.argmax() < 4.5 * DAY
    indices = [train_station()[0].signals.index(name) for name in signals]
    assert np.isin(suspects[is_alarm], indices).mean() > 0.9


def test_balances_are_well_conditioned():
    spec = train_station()[0].spec
    balances = [descriptor for descriptor in spec.descriptors if descriptor.kind == "balance"]
    assert max(abs(weight) for balance in balances for weight, _ in balance.terms) < 1e5


def test_lone_fault_label_is_rejected():
    values = np.random.default_rng(0).normal(size=(200, 2))
    recording = Recording("leak", None, ("a", "b"), values, {}, np.zeros(200, int), ("leak",))
    with pytest.raises(UserError, match="only labelled state is 'leak'"):
        run_training([recording])
    assert run_training([recording], TrainingOptions(normal=["leak"]))[0].normal == ("leak",)


@pytest.mark.parametrize("seed", range(5))
def test_threshold_and_delay_meet_budget(seed):
    noise = np.random.default_rng(seed).standard_t(3, 20_000)
    scores = np.abs(np.convolve(noise, np.ones(8) / 8, "same"))
    scores /= find_threshold(scores, 0.005, 0.1)
    no_balances = np.zeros(len(scores))
    assert 0.004 < flag_alarms(scores, no_balances, 0).mean() <= 0.005
    is_alarm = flag_alarms(scores, no_balances, find_delay(scores, 2, 100))
    assert np.count_nonzero(np.diff(is_alarm.astype(int)) == 1) <= 2

"""The candidate descriptors of training, by family and time scale."""

from collections.abc import Collection, Sequence

import numpy as np

from edge_diag.common.progress import FractionCallback
from edge_diag.learning.training import parameters
from edge_diag.learning.training.balances.fitting import align_formula, learn_balances
from edge_diag.learning.training.descriptor_cache import DescriptorCache
from edge_diag.learning.training.folds import find_episodes

Names = tuple[str, ...]


class DescriptorCandidates:
    """Learns the balances, and adds families of descriptors to the cache on request.

    Each family's method returns the descriptors' names. Its `samples` is their time constant.
    """

    def __init__(
        self, cache: DescriptorCache, commanded: Collection[str], progress: FractionCallback
    ) -> None:
        self.cache, samples = cache, cache.samples
        labels, columns = samples.labels, samples.columns
        most_frequent_label = np.bincount(labels[labels >= 0]).argmax()
        self.is_reference = samples.is_normal if samples.normal else labels == most_frequent_label
        """Mask of the normal samples or, without a normal state, of the most frequent state."""

        starts, lengths = find_episodes(labels, samples.samples_since_start)
        fault_lengths = lengths[(labels[starts] >= 0) & ~self.is_reference[starts]]
        if len(fault_lengths):
            episode_length = float(np.median(fault_lengths))
        else:
            episode_length = min(float(np.max(lengths)), parameters.DEFAULT_EPISODE_SAMPLES)
        time_scale = round(episode_length**0.5 / parameters.TIME_SCALE_DIVISOR)
        self.medium_time_scale = float(np.clip(time_scale, *parameters.MEDIUM_TIME_SCALE_RANGE))
        self.short_time_scale = max(
            parameters.MIN_SHORT_TIME_SCALE, self.medium_time_scale * parameters.SHORT_TIME_RATIO
        )
        self.long_time_scale = self.medium_time_scale * parameters.LONG_TIME_RATIO

        self.signals = self._encode_one_hot(
            [name for name in columns.signals if name not in columns.constants]
        )
        self.formulas = tuple(
            align_formula(cache, name, self.is_reference, round(self.medium_time_scale))
            for name in self._encode_one_hot(tuple(columns.formulas))
        )
        self.continuous_signals = tuple(filter(cache.is_continuous, self.signals))
        self.balance_targets = tuple(
            name
            for name in self.continuous_signals
            if name not in commanded and not self._is_saturating(name)
        )
        """The balance targets. A balance of a controller output would model only its tuning."""
        self.balances = learn_balances(
            cache,
            self.balance_targets,
            self.signals,
            self.is_reference,
            round(self.medium_time_scale),
            progress,
        )
        self.rate_balances = tuple(balance.name for balance in self.balances if balance.is_rate)
        self.residuals = (*self.formulas, *(balance.name for balance in self.balances))

    def _is_saturating(self, name: str) -> bool:
        """Return whether the signal is often exactly at its maximum, as a controller output is."""
        values = self.cache.get_column(name)[self.is_reference]
        max_count = parameters.SATURATION_SAMPLES + parameters.SATURATION_FRACTION * len(values)
        return bool(
            np.sum(values == values.max()) > max_count
            and np.mean(values[1:] != values[:-1]) > parameters.SATURATION_CHANGE_FRACTION
        )

    def _encode_one_hot(self, names: Sequence[str]) -> Names:
        """Replace each qualitative signal in `names` by one indicator for each modality."""
        categories = self.cache.samples.columns.categories
        encoded = []
        for name in names:
            indicators = [self.cache.add_equals(name, value) for value in categories.get(name, ())]
            encoded += indicators or [name]
        return tuple(encoded)

    def compute_baseline(self, name: str) -> float:
        """Return the median of the descriptor `name` over the reference samples."""
        return float(
            np.quantile(self.cache.get_column(name)[self.is_reference], 0.5, method="lower")
        )

    def add_levels(self, samples: float, sources: Names | None = None) -> Names:
        """Add the exponential means of `sources`, by default of all signals."""
        sources = self.signals if sources is None else sources
        return tuple(self.cache.add_smooth(name, samples) for name in sources)

    def smooth_twice(self, sources: Names, samples: float) -> Names:
        """Add `sources` smoothed twice, as a rate's noise requires, starting from the baseline."""
        baselines = {name: self.compute_baseline(name) for name in sources}
        return tuple(
            self.cache.add_smooth(self.cache.add_smooth(name, samples, baseline), samples, baseline)
            for name, baseline in baselines.items()
        )

    def add_trends(self, samples: float) -> Names:
        """Add the smoothed first differences of the continuous signals."""
        return self.smooth_twice(
            tuple(map(self.cache.add_change, self.continuous_signals)), samples
        )

    def add_activities(self, samples: float, sources: Names | None = None) -> Names:
        """Add the activities of `sources`, by default of the continuous signals' differences."""
        names = []
        for source in (
            map(self.cache.add_change, self.continuous_signals) if sources is None else sources
        ):
            magnitudes = np.abs(self.cache.get_column(source))
            baseline = (
                float(magnitudes[self.is_reference].mean()) or float(magnitudes.mean()) or 1.0
            )
            offset = max(parameters.ACTIVITY_OFFSET_FRACTION * baseline, 1e-20)
            names.append(self.cache.add_activity(source, samples, baseline, offset))
        return tuple(names)

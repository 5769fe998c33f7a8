"""Candidate descriptors and their values over the training samples."""

from collections.abc import Iterable, Sequence

import numpy as np

from edge_diag.arrays import Floats, Ints
from edge_diag.diagnosis import schema
from edge_diag.diagnosis.descriptors import DescriptorProgram
from edge_diag.diagnosis.fields import LARGEST
from edge_diag.learning.training import parameters
from edge_diag.learning.training.dataset import TrainingSamples
from edge_diag.learning.training.folds import assign_folds, count_samples_since_change

_CACHE_BYTES = 200 * 2**20


class DescriptorCache:
    """Registers descriptors by name and caches their values, computed by the live kernel."""

    def __init__(self, samples: TrainingSamples) -> None:
        self.samples, self.samples_since_start, self.labels = (
            samples,
            samples.samples_since_start,
            samples.labels,
        )
        self.folds = assign_folds(samples.labels, samples.samples_since_start, len(samples.normal))
        self.samples_since_change = count_samples_since_change(
            samples.labels, samples.samples_since_start
        )
        self.descriptors: dict[str, schema.Descriptor] = {}
        self._fixed_columns = dict(zip(samples.columns.inputs, samples.values.T, strict=True))
        self._cache: dict[str, Floats] = {}

    def add(self, descriptor: schema.Descriptor, values: Floats | None = None) -> str:
        """Register `descriptor` and return its unique name. `values` override computed ones."""
        name = descriptor.name
        while (
            name in self.samples.columns.inputs
            or self.descriptors.get(name, descriptor) != descriptor
        ):
            name += "'"
            descriptor = descriptor.model_copy(update={"name": name})
        self.descriptors[name] = descriptor
        if values is not None:
            self._fixed_columns[name] = values
        return name

    def add_previous(self, source: str) -> str:
        return self.add(schema.Previous(name=f"previous({source})", source=source))

    def add_change(self, source: str) -> str:
        return self.add(schema.Change(name=f"change({source})", source=source))

    def add_difference(self, source: str, subtrahend: str) -> str:
        return self.add(
            schema.Difference(name=f"{source} - {subtrahend}", source=source, subtrahend=subtrahend)
        )

    def add_root(self, source: str) -> str:
        return self.add(schema.Root(name=f"root({source})", source=source))

    def add_equals(self, source: str, modality: str) -> str:
        return self.add(
            schema.Equals(name=f"{source} = {modality}", source=source, modality=modality)
        )

    def add_clip(self, source: str, low: float, high: float, origin: float) -> str:
        name = (
            f"clip({source}, {low:.4g}, {high:.4g})" if np.isfinite(low) else f"centred({source})"
        )
        low, high = max(low, -LARGEST), min(high, LARGEST)
        return self.add(schema.Clip(name=name, source=source, low=low, high=high, origin=origin))

    def add_smooth(self, source: str, samples: float, start: float | None = None) -> str:
        if samples <= 1:
            return source
        name = f"smooth({source}, {samples:g})"
        return self.add(schema.Smooth(name=name, source=source, samples=samples, start=start))

    def add_activity(self, source: str, samples: float, start: float, offset: float) -> str:
        name = f"activity({source}, {samples:g})"
        return self.add(
            schema.Activity(name=name, source=source, samples=samples, start=start, offset=offset)
        )

    def get_column(self, name: str) -> Floats:
        values = self._fixed_columns.get(name, self._cache.get(name))
        if values is None:
            descriptor = self.descriptors[name]
            sources = list(dict.fromkeys(descriptor.sources))
            program = DescriptorProgram(sources, [descriptor], self.samples.columns.categories)
            values = program.run(
                self.get_columns(sources), self.samples_since_start, [program.slots[name]]
            )[:, 0]
            if self._cache and len(self._cache) * values.nbytes > _CACHE_BYTES:
                del self._cache[next(iter(self._cache))]
            self._cache[name] = values
        return values

    def get_columns(self, names: Sequence[str], rows: Ints | slice = slice(None)) -> Floats:
        """Return the values of `names` at `rows`, as `[sample, descriptor]`."""
        out = np.empty((len(names), len(self.samples_since_start[rows])))
        for column, name in zip(out, names, strict=True):
            column[:] = self.get_column(name)[rows]
        return out.T

    def compute_product(self, names: Sequence[str]) -> Floats:
        out = np.ones(len(self.samples_since_start))
        for name in names:
            out *= self.get_column(name)
        return out

    def is_continuous(self, name: str) -> bool:
        """Return whether `name` varies continuously, unlike a binary signal or a set point."""
        values = self.get_column(name)
        return bool(
            np.mean(values[1:] != values[:-1]) > parameters.MIN_CHANGE_FRACTION
            and ((values > values.min()) & (values < values.max())).any()
        )

    def find_dependencies(self, names: Iterable[str]) -> set[str]:
        """Return `names` and all descriptors, formulas and signals that they depend on."""
        dependencies, pending = set(), list(names)
        while pending:
            if (name := pending.pop()) in dependencies:
                continue
            dependencies.add(name)
            if formula := self.samples.columns.formulas.get(name):
                pending += formula.signals
            elif descriptor := self.descriptors.get(name):
                pending += descriptor.sources
        return dependencies


def smooth_columns(values: Floats, ages: Ints, samples: float, times: int = 2) -> Floats:
    """Smooth each column `times` times with the time constant `samples`, from its first value."""
    steps = [
        schema.Smooth(name=f"{index + 1}", source=f"{index}", samples=samples)
        for index in range(times)
    ]
    program = DescriptorProgram(["0"], steps, {})
    return np.array([program.run(column[:, None], ages, [times])[:, 0] for column in values.T]).T

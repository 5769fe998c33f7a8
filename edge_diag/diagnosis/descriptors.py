"""Descriptors: a model's filters and balances, compiled to an instruction table for a kernel."""

from collections.abc import Mapping, Sequence

import numpy as np

from edge_diag.arrays import Floats, Ints
from edge_diag.diagnosis import schema
from edge_diag.diagnosis.fields import LARGEST
from edge_diag.diagnosis.simd import MAX_LANES, compute_log
from edge_diag.kernel import kernel, kernel_inline

# Opcodes. An instruction is (operation, target, a, b, c) and three float operands.
# Those up to _ACTIVITY are filters: each keeps one value per unit, in column b of the memory.
_MEAN, _PREVIOUS, _CHANGE, _SMOOTH, _ACTIVITY, _CLIP, _ROOT, _EQUALS, _BALANCE, _TERM = range(10)


class DescriptorProgram:
    """The instruction table. Its slots hold the inputs, the descriptors and the constant 1."""

    def __init__(
        self,
        inputs: Sequence[str],
        descriptors: Sequence[schema.Descriptor],
        modalities: Mapping[str, Sequence[str]],
    ) -> None:
        names = [*inputs, *(descriptor.name for descriptor in descriptors)]
        self.slots = {name: slot for slot, name in enumerate(names)}
        constant_slot, self.width, self.memory_size = len(names), len(names) + 1, 0
        self._code: list[tuple[int, ...]] = []
        self._numbers: list[tuple[float, ...]] = []
        for descriptor in descriptors:
            slots = (self.slots[descriptor.name], self.slots[descriptor.source])
            match descriptor:
                case schema.Smooth(start=None):
                    self._emit(_MEAN, (*slots, self._allocate_memory()), (descriptor.samples,))
                case schema.Smooth(start=float(start)):
                    self._emit(
                        _SMOOTH, (*slots, self._allocate_memory()), (1 / descriptor.samples, start)
                    )
                case schema.Previous():
                    self._emit(_PREVIOUS, (*slots, self._allocate_memory()))
                case schema.Change():
                    self._emit(_CHANGE, (*slots, self._allocate_memory()))
                case schema.Activity():
                    numbers = (1 / descriptor.samples, descriptor.start, descriptor.offset)
                    self._emit(_ACTIVITY, (*slots, self._allocate_memory()), numbers)
                case schema.Difference():
                    self._emit(_BALANCE, (*slots, 1))
                    self._emit(
                        _TERM,
                        (0, self.slots[descriptor.subtrahend], constant_slot, constant_slot),
                        (1.0,),
                    )
                case schema.Clip():
                    self._emit(_CLIP, slots, (descriptor.low, descriptor.high, descriptor.origin))
                case schema.Root():
                    self._emit(_ROOT, slots)
                case schema.Equals():
                    self._emit(
                        _EQUALS, slots, (modalities[descriptor.source].index(descriptor.modality),)
                    )
                case schema.Balance():
                    self._emit(_BALANCE, (*slots, len(descriptor.terms)))
                    for weight, factors in descriptor.terms:
                        padded = [
                            *(self.slots[name] for name in factors),
                            constant_slot,
                            constant_slot,
                            constant_slot,
                        ]
                        self._emit(_TERM, (0, *padded[:3]), (weight,))
        self.code: Ints = np.array(self._code, np.int64).reshape(-1, 5)
        self.numbers: Floats = np.array(self._numbers, np.float64).reshape(-1, 3)

    def _allocate_memory(self) -> int:
        self.memory_size += 1
        return self.memory_size - 1

    def _emit(self, operation: int, slots: Sequence[int], numbers: Sequence[float] = ()) -> None:
        self._code.append((operation, *slots, 0, 0)[:5])
        self._numbers.append((*numbers, 0.0, 0.0, 0.0)[:3])

    def run(self, inputs: Floats, ages: Ints, output_slots: Sequence[int] | None = None) -> Floats:
        """Return `[sample, slot]` for evenly spaced `inputs`. Filters restart where `ages` is 0."""
        all_slots = np.arange(len(self.slots))
        slots = all_slots if output_slots is None else all_slots[list(output_slots)]
        if len(ages) != len(inputs) or inputs.shape[1] > len(all_slots):
            raise ValueError(
                f"inputs has shape {inputs.shape}; expected {len(ages)} rows "
                f"and at most {len(all_slots)} columns"
            )
        out, memory = np.empty((len(inputs), len(slots))), np.zeros((1, self.memory_size))
        inputs, ages = np.ascontiguousarray(inputs), np.ascontiguousarray(ages)
        lanes = self.allocate_slots(MAX_LANES)
        _compute_rows(self.code, self.numbers, inputs, ages, memory, lanes, slots, out)
        return out

    def allocate_slots(self, lanes: int) -> Floats:
        """Allocate the kernel's `[slot, lane]` array, with the constant slot initialised."""
        return np.ones((self.width, lanes))


@kernel_inline
def step_descriptors(
    code: Ints, numbers: Floats, slots: Floats, units: Ints, ages: Ints, memories: Floats
) -> None:
    """Compute `slots[slot, lane]`. A lane is a sample of `units[lane]`."""
    lanes, row = np.uint64(len(ages)), 0
    while row < len(code):
        operation, out, x = code[row, 0], slots[code[row, 1]], slots[code[row, 2]]
        p, q, r = numbers[row, 0], numbers[row, 1], numbers[row, 2]
        if operation <= _ACTIVITY:
            _step_filter(operation, p, q, x, out, units, ages, memories, np.uint64(code[row, 3]))
            if operation == _ACTIVITY:
                for lane in range(lanes):
                    out[lane] = compute_log(r + out[lane])
        elif operation == _CLIP:
            for lane in range(lanes):
                out[lane] = min(max(x[lane], p), q) - r
        elif operation == _ROOT:
            for lane in range(lanes):
                out[lane] = np.copysign(np.sqrt(abs(x[lane])), x[lane])
        elif operation == _EQUALS:
            for lane in range(lanes):
                out[lane] = 1.0 if x[lane] == p else 0.0
        else:
            for lane in range(lanes):
                out[lane] = x[lane]
            for _ in range(code[row, 3]):
                row += 1
                weight = numbers[row, 0]
                a, b, c = slots[code[row, 2]], slots[code[row, 3]], slots[code[row, 4]]
                for lane in range(lanes):
                    out[lane] -= weight * a[lane] * b[lane] * c[lane]
            for lane in range(lanes):
                out[lane] = min(max(out[lane], -LARGEST), LARGEST)
        row += 1


@kernel_inline
def _step_filter(
    operation: int,
    coefficient: float,
    start: float,
    inputs: Floats,
    out: Floats,
    units: Ints,
    ages: Ints,
    memories: Floats,
    column: np.uint64,
) -> None:
    unit = np.uint64(0)
    filter_state = memories[unit, column]
    for lane in range(np.uint64(len(ages))):
        if units[lane] != unit:  # within one unit, the state stays in a register
            memories[unit, column], unit = filter_state, np.uint64(units[lane])
            filter_state = memories[unit, column]
        x, age = inputs[lane], ages[lane]
        if operation == _MEAN:
            filter_state = out[lane] = (
                filter_state + (x - filter_state) * (1 / min(age + 1.0, coefficient)) if age else x
            )
        elif operation >= _SMOOTH:
            filter_state = filter_state if age else start
            filter_state = out[lane] = filter_state + coefficient * (
                (x if operation == _SMOOTH else abs(x)) - filter_state
            )
        else:
            previous, filter_state = filter_state if age else x, x
            out[lane] = previous if operation == _PREVIOUS else x - previous
    memories[unit, column] = filter_state


@kernel
def _compute_rows(
    code: Ints,
    numbers: Floats,
    inputs: Floats,
    ages: Ints,
    memory: Floats,
    slots: Floats,
    output_slots: Ints,
    out: Floats,
) -> None:
    units = np.zeros(slots.shape[1], np.int64)
    for first in range(0, len(inputs), len(units)):
        lanes = min(len(units), len(inputs) - first)
        for lane in range(lanes):
            for slot in range(inputs.shape[1]):
                slots[slot, lane] = inputs[first + lane, slot]
        step_descriptors(code, numbers, slots, units, ages[first : first + lanes], memory)
        for lane in range(lanes):
            for column in range(len(output_slots)):
                out[first + lane, column] = slots[output_slots[column], lane]

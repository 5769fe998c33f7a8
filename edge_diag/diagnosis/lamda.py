"""LAMDA recognition: the global adequacy (GAD) of a sample to each class of a view.

Marginal adequacies (MAD), with z the distance from the centre in spreads:

    binomial  ρ^x·(1−ρ)^(1−x)      gaussian  exp(−z²/2)      student  (1 + z²/ν)^(−(ν+1)/2)

A qualitative descriptor's MAD is the class's frequency of its modality. With exigency α the
connectives are `α·T + (1−α)·S`, where T and S are min and max, the product and the probabilistic
sum, or Łukasiewicz's pair. 3-Π is `ΠMAD / (ΠMAD + Π(1−MAD))`.
Clayton's t-norm joins d Student MADs into `(1 + Σz²/ν)^(−(ν+d)/2)`, which depends more on a
sample's direction than on its distance. Adequacies are kept as logarithms.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from edge_diag.arrays import Floats, Ints
from edge_diag.diagnosis.schema import View
from edge_diag.diagnosis.simd import (
    add_projection,
    broadcast_to_lanes,
    compute_log,
    select_lane_count,
)
from edge_diag.kernel import kernel, kernel_inline

BINOMIAL, GAUSSIAN, STUDENT = range(3)
_PRODUCT, _MINMAX, _LUKASIEWICZ, _THREE_PI, _CLAYTON = range(5)
MADS = ("binomial", "gaussian", "student")
CONNECTIVES = ("product", "minmax", "lukasiewicz", "three_pi", "clayton")
_MIN_ADEQUACY = 1e-300  # replaces 0, whose logarithm is not finite
_MAX_SQUARED_DISTANCE = 1e12  # a product of twenty does not overflow

# Columns of a view's row in `PackedClasses.shapes`.
(
    CLASSES,
    FIRST_CLASS,
    _INPUTS,
    _SHARED,
    _AXES,
    _HAS_CLASS_AXES,
    _QUALITATIVE,
    _MAD,
    _CONNECTIVE,
    _INDEX,
    _NUMBER,
) = range(11)


class PackedClasses:
    """The classes of `views`, packed into flat arrays for the kernel."""

    def __init__(self, views: Sequence[View], slots: Mapping[str, int]) -> None:
        shapes: list[tuple[int, ...]] = []
        indices: list[int] = []
        numbers: list[Floats] = []
        self.count = self.work_size = 0
        for view in views:
            first, classes = view.classes[0], len(view.classes)
            axes = len(first.axes or first.centre)
            sizes = (len(view.descriptors), len(view.axes or ()), axes, first.axes is not None)
            kinds = (MADS.index(view.mad), CONNECTIVES.index(view.connective))
            offsets = (len(indices), sum(map(len, numbers)))
            shapes.append((classes, self.count, *sizes, len(view.qualitative), *kinds, *offsets))
            indices += [slots[name] for name in (*view.descriptors, *view.qualitative)]
            numbers += [np.ravel(part).astype(np.float64) for part in _pack_view(view)]
            self.count += classes
            work = sizes[0] + sizes[1] + classes * (axes + len(view.qualitative))
            self.work_size = max(self.work_size, work)
        self.shapes: Ints = np.array(shapes, np.int64)
        self.indices: Ints = np.array(indices, np.int64)
        self.numbers: Floats = np.concatenate(numbers)

    def run(self, values: Floats) -> Floats:
        """Return the log GADs of `values[sample, slot]` to all classes, as `[sample, class]`."""
        out = np.empty((len(values), self.count))
        lanes = select_lane_count(len(values), self.work_size)
        rows, work = np.ascontiguousarray(values), np.empty(self.work_size * lanes)
        _compute_adequacy_rows(self.shapes, self.indices, self.numbers, rows, lanes, work, out)
        return out


def _pack_view(view: View) -> list[Floats]:
    """Return the coefficients of `view` in the order in which the kernel reads them.

    Each class becomes `z = gain·y + bias` in the view's coordinates y, already divided by √ν or √2.
    For the binomial MAD, z is the logarithm of the MAD itself.
    """
    centre = np.array([lamda_class.centre for lamda_class in view.classes])
    offset = np.array([lamda_class.log_weight for lamda_class in view.classes])
    if view.mad == "binomial":
        bias = np.log(np.maximum(1 - centre, _MIN_ADEQUACY))
        gain = np.log(np.maximum(centre, _MIN_ADEQUACY)) - bias
    else:
        spread = np.array([lamda_class.spread for lamda_class in view.classes])
        offset -= view.density * np.log(spread).sum(axis=1)
        gain = 1 / (spread * np.sqrt(view.degrees_of_freedom if view.mad == "student" else 2))
        if view.classes[0].axes is None:
            bias = -gain * centre
        else:
            gain = gain[:, :, None] * np.array([lamda_class.axes for lamda_class in view.classes])
            bias = -np.einsum("cak,ck->ca", gain, centre)
    frequencies = [
        np.log(
            np.maximum(
                [lamda_class.frequencies[signal] for lamda_class in view.classes], _MIN_ADEQUACY
            )
        ).T
        for signal in range(len(view.qualitative))
    ]
    joint_dimension = gain.shape[1] if view.connective == "clayton" else 1
    return [
        np.array([(view.degrees_of_freedom + joint_dimension) / 2, view.exigency]),
        offset,
        np.array([view.origin, np.reciprocal(view.scale)]),
        np.array(view.axes or ()).T,
        gain.T,
        bias.T,
        *(np.append(len(table), table) for table in frequencies),
    ]


@kernel_inline
def compute_adequacies(
    shapes: Ints,
    indices: Ints,
    numbers: Floats,
    slots: Floats,
    lanes: int,
    work: Floats,
    out: Floats,
) -> None:
    """Write the log GAD of `slots[slot, lane]` to every class into the flat `out[class, lane]`."""
    for view in range(len(shapes)):
        classes, first = shapes[view, CLASSES], shapes[view, FIRST_CLASS]
        inputs, shared, axes = shapes[view, _INPUTS], shapes[view, _SHARED], shapes[view, _AXES]
        mad, index, cursor = shapes[view, _MAD], shapes[view, _INDEX], shapes[view, _NUMBER]
        power, exigency, offsets = numbers[cursor], numbers[cursor + 1], numbers[cursor + 2 :]
        cursor += 2 + classes

        for i in range(inputs):
            x, scaled = slots[indices[index + i]], work[i * lanes :]
            origin, gain = numbers[cursor + i], numbers[cursor + inputs + i]
            for lane in range(np.uint64(lanes)):
                scaled[lane] = (x[lane] - origin) * gain
        cursor += 2 * inputs
        y, size = work, inputs
        if shared:
            y, size = work[inputs * lanes :], shared
            for i in range(np.uint64(shared * lanes)):
                y[i] = 0.0
            add_projection(numbers[cursor:], work, inputs, y, shared, lanes)
            cursor += inputs * shared

        z, cells, stride = y[size * lanes :], axes * classes, classes * lanes  # [axis, class, lane]
        bias = cursor + cells * (size if shapes[view, _HAS_CLASS_AXES] else 1)
        broadcast_to_lanes(numbers[bias:], cells, z, lanes)
        if mad == BINOMIAL:
            for i in range(np.uint64(size * lanes)):
                y[i] = min(max(y[i], 0.0), 1.0)
        if shapes[view, _HAS_CLASS_AXES]:
            add_projection(numbers[cursor:], y, size, z, cells, lanes)
        else:
            for axis in range(axes):
                gains = numbers[cursor + axis * classes :]
                add_projection(gains, y[axis * lanes :], 1, z[axis * stride :], classes, lanes)
        cursor = bias + cells

        qualitative_count = shapes[view, _QUALITATIVE]
        for signal in range(qualitative_count):
            x, mads = slots[indices[index + inputs + signal]], z[(axes + signal) * stride :]
            modalities, cursor = int(numbers[cursor]), cursor + 1
            for lane in range(lanes):
                is_known = 0 <= x[lane] < modalities
                for class_index in range(classes):
                    frequency = (
                        numbers[cursor + int(x[lane]) * classes + class_index]
                        if is_known
                        else np.log(_MIN_ADEQUACY)
                    )
                    mads[class_index * lanes + lane] = frequency
            cursor += modalities * classes

        gads = out[first * lanes : (first + classes) * lanes]
        broadcast_to_lanes(offsets, classes, gads, lanes)
        _add_log_gads(
            z, axes, qualitative_count, mad, power, shapes[view, _CONNECTIVE], exigency, gads
        )


@kernel_inline
def _add_log_gads(
    z: Floats,
    axes: int,
    qualitative_count: int,
    mad: int,
    power: float,
    connective: int,
    exigency: float,
    gads: Floats,
) -> None:
    """Add to `gads` the log GAD of each column of `z[axis, :]`, which is overwritten."""
    count, is_product = (
        np.uint64(len(gads)),
        connective == _PRODUCT and exigency == 1 and not qualitative_count,
    )
    if connective == _CLAYTON or (is_product and mad == GAUSSIAN):
        for i in range(count):
            z[i] = min(z[i] * z[i], _MAX_SQUARED_DISTANCE)
        for axis in range(1, axes):
            row = z[axis * len(gads) :]
            for i in range(count):
                z[i] += min(row[i] * row[i], _MAX_SQUARED_DISTANCE)
        if connective == _CLAYTON:
            for i in range(count):
                z[i] = power * compute_log(1 + z[i])
        for i in range(count):
            gads[i] -= z[i]
    elif is_product and mad == STUDENT:
        for k in range(len(gads)):
            gads[k] -= power * _compute_log_product(z, k, axes, len(gads))
    else:
        for k in range(len(gads)):
            gads[k] += apply_connective(
                z, k, axes, qualitative_count, len(gads), mad, power, connective, exigency
            )


@kernel_inline
def _compute_log_product(work: Floats, first: int, count: int, stride: int) -> float:
    """Return `Σ log(1 + z²)` over `count` values, usually with a single logarithm."""
    total, product = 0.0, 1.0
    for i in range(count):
        z = work[np.uint64(first + i * stride)]
        product *= 1 + min(z * z, _MAX_SQUARED_DISTANCE)
        if product > 1e280:
            total, product = total + np.log(product), 1.0
    return total + float(np.log(product))


@kernel_inline
def apply_connective(
    work: Floats,
    first: int,
    axes: int,
    qualitative_count: int,
    stride: int,
    mad: int,
    power: float,
    connective: int,
    exigency: float,
) -> float:
    """Return one log GAD for any combination of MAD and connective."""
    log_product, log_complement, total, log_min, log_max = 0.0, 0.0, 0.0, 0.0, -np.inf
    for i in range(axes + qualitative_count):
        log_mad = z = work[first + i * stride]
        if i < axes and mad != BINOMIAL:
            square = min(z * z, _MAX_SQUARED_DISTANCE)
            log_mad = -square if mad == GAUSSIAN else -power * np.log1p(square)
        log_product += log_mad
        log_min, log_max = min(log_min, log_mad), max(log_max, log_mad)
        if connective != _MINMAX and (connective != _PRODUCT or exigency < 1):
            total += np.exp(log_mad)
            log_complement += np.log(max(-np.expm1(log_mad), _MIN_ADEQUACY))
    if connective == _THREE_PI:
        return log_product - float(np.logaddexp(log_product, log_complement))
    if connective == _MINMAX:
        log_t_norm, log_t_conorm = log_min, log_max
    elif connective == _PRODUCT:
        log_t_norm, log_t_conorm = (
            log_product,
            np.log(max(-np.expm1(log_complement), _MIN_ADEQUACY)),
        )
    else:
        log_t_norm = np.log(max(total - (axes + qualitative_count - 1), _MIN_ADEQUACY))
        log_t_conorm = np.log(min(max(total, _MIN_ADEQUACY), 1.0))
    if exigency == 1 or log_t_norm == log_t_conorm:
        return log_t_norm
    return float(np.logaddexp(np.log(exigency) + log_t_norm, np.log1p(-exigency) + log_t_conorm))


@kernel
def _compute_adequacy_rows(
    shapes: Ints,
    indices: Ints,
    numbers: Floats,
    values: Floats,
    max_lanes: int,
    work: Floats,
    out: Floats,
) -> None:
    slots, gads = np.empty((values.shape[1], max_lanes)), np.empty(out.shape[1] * max_lanes)
    for first in range(0, len(values), max_lanes):
        lanes = min(max_lanes, len(values) - first)
        for lane in range(lanes):
            for slot in indices:
                slots[slot, lane] = values[first + lane, slot]
        compute_adequacies(shapes, indices, numbers, slots, lanes, work, gads)
        for lane in range(lanes):
            for class_index in range(out.shape[1]):
                out[first + lane, class_index] = gads[class_index * lanes + lane]

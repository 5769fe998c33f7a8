"""LAMDA's learning rule: each sample updates its best class or creates a new one.

A class is a row of parameters: ρ of each quantitative descriptor, then the frequency of each
category. With N samples, including the new one, it moves by `(x − ρ) / (N + 1)`. The 1 represents
the non-informative class (NIC), from which every class is initialised.
"""

from typing import Final

import numpy as np

from edge_diag.arrays import Floats, Ints
from edge_diag.diagnosis.lamda import BINOMIAL, GAUSSIAN, apply_connective
from edge_diag.kernel import kernel

NO_CLASS: Final = -1
TIE_TOLERANCE: Final = 1e-11
"""Log adequacies within this tolerance are equal, so that rounding cannot break a tie."""
NIC_SPREADS: Final = 3.0
"""With a Gaussian or Student MAD, the NIC's adequacy equals a class's at this many spreads."""
DEGREES_OF_FREEDOM: Final = 8.0

# Entries of `rule`.
MAD, CONNECTIVE, EXIGENCY, MIN_SPREAD = range(4)
# Rows of `classes[row, class, parameter]`. Only the first matters to the binomial MAD.
CENTRE, SQUARES, GAIN, BIAS = range(4)
# Columns of `class_info[class]`.
COUNT, LABEL = range(2)


@kernel
def _compute_gad(rule: Floats, terms: Floats, quantitative_count: int) -> float:
    """Return the log GAD from the per-descriptor `terms`, which `diagnosis.lamda` calls z."""
    mad, connective, power = int(rule[MAD]), int(rule[CONNECTIVE]), (DEGREES_OF_FREEDOM + 1) / 2
    return apply_connective(
        terms,
        0,
        quantitative_count,
        len(terms) - quantitative_count,
        1,
        mad,
        power,
        connective,
        rule[EXIGENCY],
    )


@kernel
def _get_kernel_width(rule: Floats) -> float:
    return float(np.sqrt(2.0 if rule[MAD] == GAUSSIAN else DEGREES_OF_FREEDOM))


@kernel
def compute_nic_adequacy(
    rule: Floats, nic_parameters: Floats, quantitative_count: int, category_offsets: Ints
) -> float:
    """Return the NIC's log GAD, which is the same for every sample.

    `category_offsets` has the parameter index of each qualitative descriptor's first category.
    """
    terms = np.empty(quantitative_count + len(category_offsets))
    for i in range(quantitative_count):
        terms[i] = np.log(0.5) if rule[MAD] == BINOMIAL else NIC_SPREADS / _get_kernel_width(rule)
    for i in range(len(category_offsets)):
        terms[quantitative_count + i] = np.log(nic_parameters[category_offsets[i]])
    return _compute_gad(rule, terms, quantitative_count)


@kernel
def update_class(
    rule: Floats,
    classes: Floats,
    class_info: Ints,
    class_index: int,
    x: Floats,
    category_indices: Ints,
) -> None:
    """Move a class towards the sample with values `x` and categories `category_indices`."""
    class_info[class_index, COUNT] += 1
    count = class_info[class_index, COUNT]
    for i in range(len(x)):
        step = x[i] - classes[CENTRE, class_index, i]
        if rule[MAD] == BINOMIAL:
            rho = classes[CENTRE, class_index, i] = classes[CENTRE, class_index, i] + step / (
                count + 1
            )
            classes[BIAS, class_index, i] = np.log1p(-rho)
            classes[GAIN, class_index, i] = np.log(rho) - classes[BIAS, class_index, i]
        else:
            # Use the plain mean: a kernel centred halfway to the NIC would reject its own first
            # sample.
            classes[CENTRE, class_index, i] += step / count
            classes[SQUARES, class_index, i] += step * step * (count - 1) / count
            spread = max(np.sqrt(classes[SQUARES, class_index, i] / count), rule[MIN_SPREAD])
            classes[GAIN, class_index, i] = 1 / (spread * _get_kernel_width(rule))
            classes[BIAS, class_index, i] = (
                -classes[GAIN, class_index, i] * classes[CENTRE, class_index, i]
            )
    for i in range(len(x), classes.shape[2]):
        classes[CENTRE, class_index, i] *= count / (count + 1)
    for i in category_indices:
        classes[CENTRE, class_index, i] += 1 / (count + 1)


@kernel
def run_learning_pass(
    rule: Floats,
    nic_log_adequacy: float,
    classes: Floats,
    class_info: Ints,
    x: Floats,
    category_indices: Ints,
    labels: Ints,
    remaining_classes: Ints,
    assignments: Ints,
) -> None:
    """Learn the samples in order, and write each one's class to `assignments`.

    A labelled sample can only update or create a class with its label. It also creates one if a
    class of another label fits better, while `remaining_classes[label]` is positive. At the class
    limit, a labelled sample updates its label's best class, and an unlabelled sample gets NO_CLASS.
    """
    quantitative_count, terms = x.shape[1], np.empty(x.shape[1] + category_indices.shape[1])
    class_count = 0
    while class_count < len(class_info) and class_info[class_count, COUNT]:
        class_count += 1
    for sample in range(len(x)):
        label, best_class, best_gad, target_class, target_gad = (
            labels[sample],
            NO_CLASS,
            -np.inf,
            NO_CLASS,
            -np.inf,
        )
        for class_index in range(class_count):
            for i in range(quantitative_count):
                terms[i] = (
                    classes[GAIN, class_index, i] * x[sample, i] + classes[BIAS, class_index, i]
                )
            for i in range(category_indices.shape[1]):
                terms[quantitative_count + i] = np.log(
                    classes[CENTRE, class_index, category_indices[sample, i]]
                )
            gad = _compute_gad(rule, terms, quantitative_count)
            if gad > best_gad + TIE_TOLERANCE:
                best_class, best_gad = class_index, gad
            if (
                label < 0 or class_info[class_index, LABEL] == label
            ) and gad > target_gad + TIE_TOLERANCE:
                target_class, target_gad = class_index, gad
        creates_class = target_class == NO_CLASS or target_gad < nic_log_adequacy - TIE_TOLERANCE
        if label >= 0 and target_class != NO_CLASS:
            creates_class = (creates_class or target_class != best_class) and remaining_classes[
                label
            ] > 0
            remaining_classes[label] -= creates_class
        if creates_class and class_count < len(class_info):
            target_class, class_info[class_count, LABEL] = class_count, label
            class_count += 1
        elif creates_class and label < 0:
            target_class = NO_CLASS
        if target_class != NO_CLASS:
            update_class(
                rule, classes, class_info, target_class, x[sample], category_indices[sample]
            )
        assignments[sample] = target_class

"""Evaluation of formulas over `[time, unit]` by one interpreter kernel.

Each step processes a block of samples before the next step starts. This amortises the dispatch cost
both for many units in one scan and for many rows of one unit.
"""

from collections.abc import Sequence

import numpy as np

from edge_diag.arrays import Floats, Ints, State
from edge_diag.formulas.program import Formula, Opcode, Program
from edge_diag.formulas.tokenizer import FormulaError
from edge_diag.formulas.windows import advance_window, get_window_memory_size
from edge_diag.kernel import kernel

_BLOCK_SAMPLES = 256
_OUTPUT = 0  # an extra opcode: copy a step's value to a column of the result

# Columns of an instruction: the opcode and three operands. For a step with constants, B is their
# offset in `numbers`, and C is their count or the offset of the step's memory.
_OP, _A, _B, _C = range(4)


class FormulaEvaluator:
    """Evaluates `formulas` over the signals `names` for `units` units, and holds window state."""

    def __init__(self, formulas: Sequence[Formula], names: Sequence[str], units: int) -> None:
        columns = {name: column for column, name in enumerate(names)}
        program, results = Program(), []
        for formula in formulas:
            for name in formula.signals:
                if name not in columns:
                    position = max(0, formula.text.find(name))
                    raise FormulaError(f"there is no signal {name!r}", formula.text, position)
            step_indices: list[int] = []
            for step in formula.steps:
                inputs = tuple(step_indices[step_index] for step_index in step.inputs)
                step_indices.append(program.add(step._replace(inputs=inputs)))
            results.append(step_indices[formula.result])

        code: list[tuple[int, ...]] = []
        numbers: list[float] = []
        memory_size = 0
        for step in program.steps:
            a, b, c = (*step.inputs, 0, 0, 0)[:3]
            if step.op is Opcode.SIGNAL:
                b = columns[step.signal]
            elif step.numbers:
                b, c = len(numbers), len(step.numbers)
                numbers += step.numbers
            if step.op in (Opcode.RATE, Opcode.MEAN):
                c = memory_size
                memory_size += get_window_memory_size(step.numbers[0])
            code.append((step.op, a, b, c))
        code += [(_OUTPUT, step_index, column, 0) for column, step_index in enumerate(results)]

        self._code = np.array(code, np.int64).reshape(-1, 4)
        self._numbers = np.array(numbers, np.float64)
        self._memory = np.zeros((units, memory_size))
        self._row_shape = (units, len(names))
        self._unit_count, self._formula_count = units, len(formulas)

    @property
    def state(self) -> State:
        return {"memory": self._memory}

    def run(self, clock_s: Floats, values: Floats) -> Floats:
        """Evaluate `values[time, unit, signal]` and return `[time, unit, formula]` in float64.

        NaN marks a bad input or result, and true is 1.0. The result is bit-identical however the
        rows are split across calls.
        """
        row_count = len(clock_s)
        if values.shape != (row_count, *self._row_shape):
            raise ValueError(
                f"expected values of shape {(row_count, *self._row_shape)}: {values.shape}"
            )
        out = np.empty((row_count, self._unit_count, self._formula_count))
        _execute_program(
            self._code,
            self._numbers,
            self._memory,
            np.ascontiguousarray(clock_s, np.float64),
            np.ascontiguousarray(values, np.float64),
            out,
        )
        return out


@kernel
def _replace_infinity(x: float) -> float:
    return x if abs(x) < np.inf else np.nan


@kernel
def _encode_condition(condition: bool, x: float, y: float) -> float:
    """Return `condition` as 1.0 or 0.0, or NaN if `x` or `y` is NaN."""
    return np.nan if (x != x) | (y != y) else 1.0 if condition else 0.0


@kernel
def _interpolate_table(numbers: Floats, first: int, count: int, x: float) -> float:
    """Interpolate linearly in a table, clamped at its ends and right-continuous at a step."""
    offset, last = first, first + count - 2
    if x < numbers[first]:
        return float(numbers[first + 1])
    if x >= numbers[last]:
        return float(numbers[last + 1])
    while x >= numbers[offset + 2]:
        offset += 2
    fraction = (x - numbers[offset]) / (numbers[offset + 2] - numbers[offset])
    return _replace_infinity(
        numbers[offset + 1] + fraction * (numbers[offset + 3] - numbers[offset + 1])
    )


@kernel
def _execute_program(
    code: Ints, numbers: Floats, memory: Floats, clock_s: Floats, values: Floats, out: Floats
) -> None:
    sample_count = values.shape[0] * values.shape[1]
    inputs = values.reshape(sample_count, values.shape[2])
    results = out.reshape(sample_count, out.shape[2])
    registers = np.empty((len(code), min(sample_count, _BLOCK_SAMPLES)))
    for start in range(0, sample_count, _BLOCK_SAMPLES):
        size = min(_BLOCK_SAMPLES, sample_count - start)
        for step_index in range(len(code)):
            op, a, b, c = (
                code[step_index, _OP],
                code[step_index, _A],
                code[step_index, _B],
                code[step_index, _C],
            )
            # Row views and unsigned indices allow the compiler to vectorise the loops below.
            target, x, y = registers[step_index], registers[a], registers[min(b, step_index)]
            if op == _OUTPUT:
                for i in range(size):
                    results[np.uint64(start + i), np.uint64(b)] = x[i]
            elif op == Opcode.SIGNAL:
                for i in range(size):
                    target[i] = _replace_infinity(inputs[np.uint64(start + i), np.uint64(b)])
            elif op == Opcode.NUMBER:
                for i in range(size if start == 0 else 0):
                    target[i] = numbers[b]
            elif op == Opcode.ADD:
                for i in range(size):
                    target[i] = _replace_infinity(x[i] + y[i])
            elif op == Opcode.SUBTRACT:
                for i in range(size):
                    target[i] = _replace_infinity(x[i] - y[i])
            elif op == Opcode.MULTIPLY:
                for i in range(size):
                    target[i] = _replace_infinity(x[i] * y[i])
            elif op == Opcode.DIVIDE:
                for i in range(size):
                    target[i] = _replace_infinity(x[i] / y[i])
            elif op == Opcode.LESS:
                for i in range(size):
                    target[i] = _encode_condition(x[i] < y[i], x[i], y[i])
            elif op == Opcode.LESS_EQUAL:
                for i in range(size):
                    target[i] = _encode_condition(x[i] <= y[i], x[i], y[i])
            elif op == Opcode.AND:  # false takes precedence over NaN
                for i in range(size):
                    target[i] = (
                        0.0 if (x[i] == 0) | (y[i] == 0) else _encode_condition(True, x[i], y[i])
                    )
            elif op == Opcode.OR:  # true takes precedence over NaN
                for i in range(size):
                    target[i] = (
                        1.0
                        if (abs(x[i]) > 0) | (abs(y[i]) > 0)
                        else _encode_condition(False, x[i], y[i])
                    )
            elif op == Opcode.SIGN:
                for i in range(size):
                    target[i] = 1.0 if x[i] > 0 else -1.0 if x[i] < 0 else x[i]
            elif op == Opcode.SQRT:
                for i in range(size):
                    target[i] = np.sqrt(x[i])
            elif op == Opcode.ABS:
                for i in range(size):
                    target[i] = abs(x[i])
            elif op == Opcode.TABLE:
                for i in range(size):
                    target[i] = _interpolate_table(numbers, b, c, x[i])
            elif op == Opcode.RATE or op == Opcode.MEAN:
                advance_window(
                    op == Opcode.RATE, numbers[b], memory, c, clock_s, start, size, x, target
                )
            else:
                for i in range(size):
                    target[i] = _apply_scalar_op(op, x[i], y[i], registers[c, i])


@kernel
def _apply_scalar_op(op: int, x: float, y: float, z: float) -> float:
    if x != x:
        return np.nan
    if op == Opcode.IF:
        return y if x != 0 else z
    if op == Opcode.NOT:
        return 1.0 if x == 0 else 0.0
    if op == Opcode.NEGATE:
        return -x
    if op == Opcode.EXP:
        return _replace_infinity(np.exp(x))
    if op == Opcode.LOG:
        return _replace_infinity(np.log(x))
    if op == Opcode.LOG10:
        return _replace_infinity(np.log10(x))
    if y != y:
        return np.nan
    if op == Opcode.EQUAL:
        return 1.0 if x == y else 0.0
    if op == Opcode.MIN:
        return min(x, y)
    if op == Opcode.MAX:
        return max(x, y)
    return _replace_infinity(x**y)

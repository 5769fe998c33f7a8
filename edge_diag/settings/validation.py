"""Validation of the relations between a config's tables.

These checks also run on a partially valid config, in which a required field may be None. The
loader discards problems about such a field, because it has already reported the field itself.
"""

from collections import Counter
from collections.abc import Iterator

from edge_diag.common.formatting import format_suggestion
from edge_diag.settings.base import Problem, prefix_keys
from edge_diag.settings.config import Config
from edge_diag.settings.unit_validation import find_unit_problems

MAX_EXPANDED_COUNT = 200_000  # of each kind of table, after multiplying by `count`
MAX_LOOPS_PER_TEMPLATE = 1_000  # validating them takes quadratic time
MIN_SCANS_PER_WATCHDOG = 3  # so that one missed scan does not trip the watchdog


def find_problems(config: Config) -> Iterator[Problem]:
    if size_problem := find_size_problem(config):
        yield size_problem
        return
    yield from _validate_plc_references(config)
    yield from _validate_heartbeats(config)
    for name, unit in config.units.items():
        yield from prefix_keys(f"units.{name}", find_unit_problems(unit))
    yield from _validate_unit_names(config)
    if config.service.lockstep and config.service.control:
        yield Problem(
            "service.lockstep",
            "cannot be combined with control = true, because the watchdog needs real time; "
            "remove one of them",
        )
    if config.web.enabled and config.web.port == config.opcua.port:
        yield Problem("web.port", f"is {config.web.port}, the same as opcua.port; change one")


def find_size_problem(config: Config) -> Problem | None:
    """Return a problem if expanding the templates would exceed a limit. It expands nothing."""
    counts: Counter[str] = Counter()
    for name, unit in config.units.items():
        if len(unit.loops) > MAX_LOOPS_PER_TEMPLATE:
            message = f"has {len(unit.loops):,} loops, and the limit is {MAX_LOOPS_PER_TEMPLATE:,}"
            return Problem(f"units.{name}", f"{message}; split the unit")
        unit_count = unit.count or 1
        for kind in ("signals", "loops", "interlocks", "alarms", "advice"):
            counts[kind] += unit_count * len(getattr(unit, kind))
        counts["units"] += unit_count
    for kind, count in counts.items():
        if count > MAX_EXPANDED_COUNT:
            return Problem(
                "units",
                f"the templates expand to {count:,} {kind}, and the limit is "
                f"{MAX_EXPANDED_COUNT:,}; reduce `count`, or split them over several services",
            )
    return None


def _validate_unit_names(config: Config) -> Iterator[Problem]:
    unit_names = {name: unit.list_unit_names(name) for name, unit in config.units.items()}
    name_counts = Counter(name for names in unit_names.values() for name in names)
    name_counts["Service"] += 1  # reserved for the service's own tags and alarms
    for template_name, names in unit_names.items():
        if duplicate := next((name for name in names if name_counts[name] > 1), None):
            message = f"the name `{duplicate}` is already in use; choose another"
            yield Problem(f"units.{template_name}", message)


def _validate_plc_references(config: Config) -> Iterator[Problem]:
    for name, unit in config.units.items():
        if unit.plc is None and len(config.plcs) > 1:
            yield Problem(f"units.{name}.plc", f"is missing; one of {', '.join(config.plcs)}")
        references = {f"signals.{key}.plc": signal.plc for key, signal in unit.signals.items()}
        for key, plc_name in {"plc": unit.plc, **references}.items():
            if plc_name and plc_name not in config.plcs:
                message = f"there is no [plcs.{plc_name}]{format_suggestion(plc_name, config.plcs)}"
                yield Problem(f"units.{name}.{key}", message)
        for signal_name, signal in unit.signals.items():
            if signal.output and signal.plc and signal.plc != config.get_plc_name(unit):
                message = "an output must be on the unit's own PLC, whose watchdog protects it"
                yield Problem(f"units.{name}.signals.{signal_name}.plc", message)


def _validate_heartbeats(config: Config) -> Iterator[Problem]:
    controlled_plcs = config.get_controlled_plcs() if config.service.control else set()
    min_timeout_s = MIN_SCANS_PER_WATCHDOG * config.service.real_scan_s
    for name, plc in config.plcs.items():
        if plc is None:
            continue
        key, heartbeat = f"plcs.{name}.heartbeat", plc.heartbeat
        if heartbeat and heartbeat.to_plc:
            if heartbeat.timeout_s < min_timeout_s - 1e-9:
                yield Problem(
                    f"{key}.timeout_s",
                    f"is {heartbeat.timeout_s:g} s, and must be at least {MIN_SCANS_PER_WATCHDOG} "
                    f"scans, which is {min_timeout_s:g} s",
                )
            if plc.timeout_s >= heartbeat.timeout_s:
                yield Problem(
                    f"plcs.{name}.timeout_s",
                    f"is {plc.timeout_s:g} s, and must be less than heartbeat.timeout_s "
                    f"({heartbeat.timeout_s:g} s), or a write could arrive after a watchdog trip",
                )
        elif name in controlled_plcs:
            yield Problem(
                f"{key}.to_plc" if heartbeat else key,
                "control needs a heartbeat in both directions (`to_plc` and `from_plc`), or the "
                "last output would stay on if this PC failed; see docs/how-to/commissioning.md",
            )

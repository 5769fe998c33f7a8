"""Queries of the `episodes`, `alarms` and `audit` tables. `HistoryReader` documents them."""

import math
from collections.abc import Sequence
from typing import Any

from edge_diag.history.read_session import HistorySession
from edge_diag.history.records import AlarmRecord, StateEpisode
from edge_diag.scan.messages import AlarmFlag
from edge_diag.store.audit import AuditRecord


def select_episodes(
    session: HistorySession,
    start_s: float,
    end_s: float,
    unit: str | None,
    state: str | None,
    limit: int | None,
) -> list[StateEpisode]:
    # The unary plus makes SQLite use an index on `end_s`.
    filters = {"end_s > ?": start_s, "+start_s < ?": end_s, "unit = ?": unit, "state = ?": state}
    rows = _select_rows(session, "episodes", filters, "start_s", limit)
    latest = session.get_latest_segment()
    episodes = (_build_episode(row, latest.end_s if latest else -math.inf) for row in rows)
    return [episode for episode in episodes if episode.end_s > start_s]


def select_alarms(
    session: HistorySession, start_s: float, end_s: float, unit: str | None, limit: int | None
) -> list[AlarmRecord]:
    rows = _select_events(session, "alarms", start_s, end_s, unit, limit)
    return list(map(_build_alarm_record, rows))


def select_audit_records(
    session: HistorySession, start_s: float, end_s: float, unit: str | None, limit: int | None
) -> list[AuditRecord]:
    rows = _select_events(session, "audit", start_s, end_s, unit, limit)
    return list(map(AuditRecord._make, rows))


def select_alarm_page(
    session: HistorySession,
    unit: str | None,
    start_s: float,
    end_s: float,
    backwards: bool,
    last_row_id: int,
    limit: int,
) -> list[tuple[int, AlarmRecord]]:
    operator, order = ("<", "DESC") if backwards else (">", "ASC")
    first_s = math.nextafter(end_s, -math.inf) if backwards else start_s
    row_bound = last_row_id or (math.inf if backwards else 0)
    rows = session.db.execute(
        "SELECT rowid, * FROM alarms WHERE time_s >= ? AND time_s < ? "
        f"AND (time_s, rowid) {operator} (?, ?) AND unit = ifnull(?, unit) "
        f"ORDER BY time_s {order}, rowid {order} LIMIT ?",
        (start_s, end_s, first_s, row_bound, unit, limit),
    )
    return [(row[0], _build_alarm_record(row[2:])) for row in rows]


def _build_episode(row: Sequence[Any], history_end_s: float) -> StateEpisode:
    unit, start_s, end_s, state, nearest, confidence, explanation, is_normal, *peak = row
    suspect, peak_score = peak or (None, None)  # format 1 lacks these columns
    return StateEpisode(
        unit=unit,
        start_s=start_s,
        end_s=max(history_end_s, start_s) if end_s == math.inf else end_s,
        state=state,
        nearest=nearest,
        confidence=math.nan if confidence is None else confidence,
        explanation=explanation,
        normal=bool(is_normal),
        ongoing=end_s == math.inf,
        suspect=suspect or "",
        peak_score=math.nan if peak_score is None else peak_score,
    )


def _build_alarm_record(row: Sequence[Any]) -> AlarmRecord:
    return AlarmRecord._make((*row[:-2], *map(AlarmFlag, row[-2:])))


def _select_events(
    session: HistorySession,
    table: str,
    start_s: float,
    end_s: float,
    unit: str | None,
    limit: int | None,
) -> list[Any]:
    filters = {"time_s >= ?": start_s, "time_s < ?": end_s, "unit = ?": unit}
    return _select_rows(session, table, filters, "time_s", limit)


def _select_rows(
    session: HistorySession,
    table: str,
    filters: dict[str, Any],
    order_column: str,
    limit: int | None,
) -> list[Any]:
    """Return the last `limit` rows without their first column. A None filter value is ignored."""
    filters = {condition: value for condition, value in filters.items() if value is not None}
    rows = session.db.execute(
        f"SELECT * FROM {table} WHERE {' AND '.join(filters)} "
        f"ORDER BY {order_column} DESC, rowid DESC LIMIT ?",
        (*filters.values(), -1 if limit is None else limit),
    ).fetchall()
    return [row[1:] for row in reversed(rows)]

"""HistoryRead helpers."""

from datetime import UTC, datetime, timedelta

LEVEL = "tanks.Signals.level1"
MAX_DATETIME = datetime.max.replace(tzinfo=UTC)
SECOND = timedelta(seconds=1)


async def read_pages(tag, details):
    pages = [await tag.history_read(details)]
    while point := pages[-1].ContinuationPoint:
        pages.append(await tag.history_read(details, point))
    pages[-1].StatusCode.check()
    return [page.HistoryData for page in pages]


async def read_values(tag, details):
    return [value for page in await read_pages(tag, details) for value in page.DataValues]


def round_values(values):
    """Return (value, status) pairs, rounded to remove the PLC's quantisation."""
    pairs = ((value.Value.Value, value.StatusCode.value) for value in values)
    return [(round(v, 1) if isinstance(v, float) else v, status) for v, status in pairs]

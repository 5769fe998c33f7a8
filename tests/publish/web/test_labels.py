"""Adding and removing labels, without silent loss of existing ones."""

import time

from tests.support.history import START_S
from tests.support.web import LABELS_PATH


def make_interval(start_offset_s, end_offset_s):
    return {"start_s": START_S - 100 + start_offset_s, "end_s": START_S - 100 + end_offset_s}


def list_labels(server):
    origin_s = START_S - 100
    return [
        (label.start_s - origin_s, label.end_s - origin_s, label.state)
        for label in server.history.labels.list()
    ]


async def test_invalid_label_is_rejected_and_audited(server):
    client, now_s = await server.create_client("engineer"), server.now_s
    for end_s, state, cause in (
        (max(now_s, time.time()) + 600, "leak", "future"),
        (now_s - 600, "leak", "before the end"),
        (now_s, "Unknown", "reserved"),
    ):
        status, body = await client.post(LABELS_PATH, start_s=now_s - 3, end_s=end_s, state=state)
        assert status == 400 and cause in body["error"] and cause in server.audit[-1].refusal
    assert (await client.get("/api/labels"))["labels"] == []


async def test_label_replaces_other_state_only_with_current_revision(server):
    client = await server.create_client("engineer")
    await client.post(LABELS_PATH, **make_interval(10, 20), state="leak")
    request = make_interval(0, 50) | {"state": "normal"}
    status, conflict = await client.post(LABELS_PATH, **request)
    assert status == 409
    assert conflict["labels"] == [{"unit": "tanks", **make_interval(10, 20), "state": "leak"}]

    await client.post(LABELS_PATH, **make_interval(30, 40), state="spill")
    status, conflict = await client.post(LABELS_PATH, **request, revision=conflict["revision"])
    assert status == 409 and list_labels(server) == [(10, 20, "leak"), (30, 40, "spill")]
    assert (await client.post(LABELS_PATH, **request, revision=conflict["revision"]))[0] == 200
    assert list_labels(server) == [(0, 50, "normal")]


async def test_label_extends_same_state_without_revision(server):
    client = await server.create_client("engineer")
    await client.post(LABELS_PATH, **make_interval(10, 20), state="leak")
    assert (await client.post(LABELS_PATH, **make_interval(10, 60), state="leak"))[0] == 200
    assert list_labels(server) == [(10, 60, "leak")]


async def test_label_with_keep_existing_fills_only_unlabelled_time(server):
    client = await server.create_client("engineer")
    await client.post(LABELS_PATH, **make_interval(10, 20), state="leak")
    request = make_interval(0, 50) | {"state": "normal", "keep_existing": True}
    assert await client.post(LABELS_PATH, **request) == (200, {"labels": 2})
    assert list_labels(server) == [(0, 10, "normal"), (10, 20, "leak"), (20, 50, "normal")]


async def test_removal_with_stale_revision_keeps_newer_label(server):
    client, interval = await server.create_client("engineer"), make_interval(10, 20)
    await client.post(LABELS_PATH, **interval, state="leak")
    stale_revision = (await client.get("/api/labels"))["revision"]
    server.history.labels.add("tanks", **interval, state="spill")
    status, conflict = await client.delete(LABELS_PATH, **interval, revision=stale_revision)
    assert status == 409 and list_labels(server) == [(10, 20, "spill")]
    assert await client.delete(LABELS_PATH, **interval, revision=conflict["revision"]) == (200, {})
    assert list_labels(server) == []

import numpy as np
import pytest
from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.ua import VariantType
from asyncua.ua.ua_binary import struct_from_binary, struct_to_binary

from edge_diag.publish.opcua import encoding
from edge_diag.publish.opcua.subscriptions import change_queue
from edge_diag.publish.opcua.subscriptions.change_queue import CHANGE_DTYPE, ChangeQueue
from edge_diag.publish.opcua.tag_values import make_data_value


def test_pack_values_matches_asyncua_encoding():
    rng = np.random.default_rng(1)
    generators = {
        VariantType.Boolean: lambda: rng.integers(2),
        VariantType.Int32: lambda: rng.integers(-(2**31), 2**31),
        VariantType.UInt32: lambda: rng.integers(2**32),
        VariantType.Double: lambda: rng.normal() * 10.0 ** rng.integers(-300, 300),
        VariantType.DateTime: lambda: rng.uniform(0, 4e9),
    }
    types = rng.choice(list(generators), 2000).astype(np.uint8)
    numbers = np.array([generators[variant_type]() for variant_type in types], float)
    statuses = rng.choice([0, 0x40900000, 0x80310000], 2000).astype(np.uint32)
    times = rng.uniform(1e9, 2e9, (2, 2000))
    rows = zip(map(VariantType, types), numbers.tolist(), statuses.tolist(), *times, strict=True)
    expected = b"".join(struct_to_binary(make_data_value(*row)) for row in rows)
    assert encoding.pack_values(types, numbers, statuses, *times) == expected


def drain_queue(queue):
    values = {}
    while queue:
        body = Buffer(queue.pop_notification(7).Body)
        for item in struct_from_binary(ua.DataChangeNotification, body).MonitoredItems:
            values.setdefault(item.ClientHandle, []).append(item.Value.Value.Value)
    return values


def add_batch(queue, encoded_values, ids, number, sizes, discard_oldest):
    changes = np.zeros(len(ids), CHANGE_DTYPE)
    changes["item_id"] = changes["client_handle"] = ids
    changes["queue_size"], changes["discard_oldest"] = sizes[ids], discard_oldest[ids]
    changes["value"], changes["variant_type"] = number, VariantType.Double
    for row in np.flatnonzero(ids % 3 == 0):
        changes["encoded_key"][row] = key = max(encoded_values, default=0) + 1
        encoded_values[key] = struct_to_binary(ua.DataValue(float(number)))
    queue.add_changes(changes)


@pytest.mark.parametrize("scans", [1, 5, 250])
def test_change_queue_matches_reference_implementation(scans):
    rng = np.random.default_rng(scans)
    sizes, discard_oldest = rng.integers(1, 6, 30), rng.random(30) < 0.5
    queue, expected = ChangeQueue(encoded_values := {}), {}
    for scan in range(scans):
        ids = np.flatnonzero(rng.random(30) < 0.7)
        add_batch(queue, encoded_values, ids, scan, sizes, discard_oldest)
        for item_id in ids:
            item_queue = expected.setdefault(item_id, [])
            if len(item_queue) == sizes[item_id]:
                item_queue.pop(0 if discard_oldest[item_id] else -1)
            item_queue.append(scan)
    assert drain_queue(queue) == expected
    assert not encoded_values


def test_change_queue_is_bounded_without_consumer(monkeypatch):
    monkeypatch.setattr(change_queue, "MAX_QUEUED_CHANGES", 100)
    queue, ids = ChangeQueue(encoded_values := {}), np.arange(30)
    for scan in range(200):
        add_batch(queue, encoded_values, ids, scan, np.full(30, 1000), np.ones(30, bool))
        assert len(queue) <= 250
    assert [values[-1] for values in drain_queue(queue).values()] == [199] * 30

from edge_diag.history import write_queue
from edge_diag.store.audit import AuditRecord

AUDIT_RECORD = AuditRecord(1.0, "op", "web", "setpoint", "tanks", "level", "12", "14", "")


def test_write_queue_keeps_executed_commands_during_flood_of_rejections(monkeypatch):
    monkeypatch.setattr(write_queue, "MAX_RECORDS_FOR_REJECTION", 5)
    monkeypatch.setattr(write_queue, "MAX_RECORDS_FOR_AUDIT", 20)
    queue = write_queue.WriteQueue()
    for record in [AUDIT_RECORD._replace(refusal="denied")] * 100 + [AUDIT_RECORD] * 15:
        queue.add_record(record)
    assert queue.peek_batch(2**20).records.count(AUDIT_RECORD) == 15
    assert queue.dropped_record_count == 95

"""Stores each `Plant` that ran, with model texts deduplicated by digest."""

import hashlib
import json
import sqlite3

from pydantic import ValidationError

from edge_diag.errors import UserError
from edge_diag.history.codec import Codec
from edge_diag.history.column_layout import ColumnLayout
from edge_diag.scan.plant import Plant
from edge_diag.settings.config import Config


def store_plant(db: sqlite3.Connection, plant: Plant, columns: ColumnLayout) -> int:
    """Insert `plant` unless it is already stored, and return its id."""
    codec, models = Codec(), {}
    for template, model in plant.models.items():
        text = model.text.encode()
        digest = hashlib.sha256(text).hexdigest()
        query = "INSERT OR IGNORE INTO model_texts VALUES (?, ?)"
        db.execute(query, (digest, codec.compress(text)))
        models[template] = model.model_copy(update={"text": digest})
    plant_json = plant.model_copy(update={"models": models}).model_dump_json().encode()
    columns_json = columns.model_dump_json()
    digest = hashlib.sha256(plant_json + columns_json.encode()).hexdigest()
    return insert_plant_row(db, digest, columns_json, codec.compress(plant_json))


def insert_plant_row(db: sqlite3.Connection, digest: str, columns_json: str, blob: bytes) -> int:
    """Insert a row into `plants` unless one has this `digest`, and return its id."""
    db.execute("INSERT OR IGNORE INTO plants VALUES (NULL, ?, ?, ?)", (digest, columns_json, blob))
    return int(db.execute("SELECT id FROM plants WHERE digest = ?", (digest,)).fetchone()[0])


def load_plant(db: sqlite3.Connection, plant_id: int) -> Plant:
    """Return a stored plant with its model texts."""
    plant, codec = _parse_plant(db, plant_id), Codec()
    for model in plant.models.values():
        query = "SELECT text FROM model_texts WHERE digest = ?"
        model.text = codec.decompress(db.execute(query, (model.text,)).fetchone()[0]).decode()
    return plant


def load_recorded_config(db: sqlite3.Connection, plant_id: int) -> Config:
    return _parse_plant(db, plant_id).config


def delete_unused_plants(db: sqlite3.Connection) -> None:
    """Delete the plants that no segment refers to, and then the unreferenced model texts."""
    if not db.execute("DELETE FROM plants WHERE id NOT IN (SELECT plant FROM segments)").rowcount:
        return
    codec = Codec()
    used_digests = {
        model["text"]
        for (blob,) in db.execute("SELECT plant FROM plants")
        for model in json.loads(codec.decompress(blob))["models"].values()
    }
    rows = db.execute("SELECT digest FROM model_texts").fetchall()
    unused_rows = [row for row in rows if row[0] not in used_digests]
    db.executemany("DELETE FROM model_texts WHERE digest = ?", unused_rows)


def _parse_plant(db: sqlite3.Connection, plant_id: int) -> Plant:
    (blob,) = db.execute("SELECT plant FROM plants WHERE id = ?", (plant_id,)).fetchone()
    try:
        return Plant.model_validate_json(Codec().decompress(blob))
    except ValidationError:
        raise UserError(
            "This history was recorded with a config that this version of edge-diag does not "
            "accept. Replay it with the version that recorded it."
        ) from None

"""Keeps the cost of each span from a JSON feed, and adds it up by customer.

python billing.py follow DATABASE CONNECTION_FILE
python billing.py report DATABASE
"""

import json
import sqlite3
import sys
from collections import defaultdict
from decimal import Decimal
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, Message

CREATE = """
CREATE TABLE IF NOT EXISTS spans (
    key BLOB PRIMARY KEY, version INTEGER, project TEXT, customer TEXT, cost TEXT
)"""

KEEP_HIGHEST = """
INSERT INTO spans VALUES (?, ?, ?, ?, ?)
ON CONFLICT (key) DO UPDATE
SET version = excluded.version, project = excluded.project,
    customer = excluded.customer, cost = excluded.cost
WHERE excluded.version > version"""


def keep(database: sqlite3.Connection, record: Message) -> None:
    version = int(dict(record.headers() or [])["feed_version"] or 0)
    value = record.value()
    # A deleted span keeps its version, so that no older record can bring it back.
    span = {} if value is None else json.loads(value)
    charge = span.get("project_id"), span.get("user_id"), span.get("total_cost")
    database.execute(KEEP_HIGHEST, (record.key(), version, *charge))


def follow(database: sqlite3.Connection, connection: dict[str, str]) -> None:
    consumer = Consumer(
        {
            "bootstrap.servers": connection["kafka_address"],
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "SCRAM-SHA-256",
            "sasl.username": connection["kafka_user"],
            "sasl.password": connection["kafka_password"],
            "group.id": "billing",
            # After a crash, the next run takes over at once under the same id.
            "group.instance.id": "billing-1",
            "auto.offset.reset": "earliest",
            "enable.auto.offset.store": False,
        }
    )
    consumer.subscribe(["tracefold.feed.spans"])
    while True:
        records = consumer.consume(num_messages=1000, timeout=0.5)
        with database:
            for record in records:
                if record.error():
                    raise KafkaException(record.error())
                keep(database, record)
        # Only what is on disk may be committed. A repeat changes nothing.
        for record in records:
            consumer.store_offsets(record)


def report(database: sqlite3.Connection) -> None:
    totals: defaultdict[tuple[str, str], Decimal] = defaultdict(Decimal)
    live = "SELECT project, customer, cost FROM spans WHERE cost IS NOT NULL"
    for project, customer, cost in database.execute(live):
        totals[project, customer] += Decimal(cost)
    for (project, customer), total in sorted(totals.items()):
        line = {"project": project, "customer": customer, "cost": f"{total:.12f}"}
        print(json.dumps(line))


def main(arguments: list[str]) -> None:
    match arguments:
        case ["follow", path, connection_file]:
            follow(open_database(path), json.loads(Path(connection_file).read_text()))
        case ["report", path]:
            report(open_database(path))
        case _:
            sys.exit(__doc__)


def open_database(path: str) -> sqlite3.Connection:
    database = sqlite3.connect(path)
    # In this mode a long report does not hold up the consumer.
    database.execute("PRAGMA journal_mode = WAL")
    database.execute(CREATE)
    return database


if __name__ == "__main__":
    main(sys.argv[1:])

"""Reads a topic of an Avro feed with Confluent's client, and prints each record."""

import json
import os
from decimal import Decimal

from confluent_kafka import Consumer, KafkaException
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext


def spell(value: object) -> str:
    return f"{value:f}" if isinstance(value, Decimal) else str(value)


decode = AvroDeserializer(SchemaRegistryClient({"url": os.environ["REGISTRY_URL"]}))
topic = os.environ["TOPIC"]
consumer = Consumer(
    {
        "bootstrap.servers": os.environ["KAFKA_ADDRESS"],
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "SCRAM-SHA-256",
        "sasl.username": os.environ["KAFKA_USER"],
        "sasl.password": os.environ["KAFKA_PASSWORD"],
        "group.id": topic,
        "auto.offset.reset": "earliest",
    }
)
consumer.subscribe([topic])
while True:
    record = consumer.poll(1)
    if record is None:
        continue
    if record.error():
        raise KafkaException(record.error())
    key = decode(record.key(), SerializationContext(topic, MessageField.KEY))
    value = decode(record.value(), SerializationContext(topic, MessageField.VALUE))
    print(json.dumps({"key": key, "value": value}, default=spell), flush=True)

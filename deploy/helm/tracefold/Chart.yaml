apiVersion: v2
name: tracefold
description: Langfuse's ingestion pipeline on Kafka. It needs your own Kafka, ClickHouse and S3.
type: application
version: 0.1.0
appVersion: dev
kubeVersion: ">=1.27.0-0"

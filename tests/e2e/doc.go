// Package e2e tests the built tracefold command from outside: on `up`, and on `serve` with real Kafka,
// ClickHouse and S3.
package e2e

//go:build !quick

package testenv_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tracefold/tracefold/testenv"
)

func kafkaClient(t *testing.T, brokers []string, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	options = append(options, kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(100*time.Millisecond))
	client, err := kgo.NewClient(options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

// survives checks that a record produced before fault can be consumed by a group after it.
func survives(t *testing.T, brokers []string, fault func()) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	producer := kafkaClient(t, brokers)
	if _, err := kadm.NewClient(producer).CreateTopic(ctx, 1, int16(len(brokers)), nil, "orders"); err != nil {
		t.Fatal(err)
	}
	if err := producer.ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: []byte("first")}).FirstErr(); err != nil {
		t.Fatal(err)
	}
	fault()
	fetches := kafkaClient(t, brokers, kgo.ConsumerGroup("readers"), kgo.ConsumeTopics("orders")).PollFetches(ctx)
	if records := fetches.Records(); len(records) != 1 || string(records[0].Value) != "first" {
		t.Fatalf("got %v, %v", records, fetches.Err())
	}
}

func TestKafka(t *testing.T) {
	kafka := testenv.Kafka(t)
	authority, err := os.ReadFile(kafka.CAFile)
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority)
	withTLS := kgo.DialTLSConfig(&tls.Config{RootCAs: roots})
	for password, want := range map[string]error{kafka.Password: nil, "wrong": kerr.SaslAuthenticationFailed} {
		for _, mechanism := range []sasl.Mechanism{
			plain.Auth{User: kafka.User, Pass: password}.AsMechanism(),
			scram.Auth{User: kafka.User, Pass: password}.AsSha512Mechanism(),
		} {
			client := kafkaClient(t, kafka.SASLBrokers, withTLS, kgo.SASL(mechanism))
			if err := client.Ping(t.Context()); !errors.Is(err, want) {
				t.Errorf("%s with %q: got %v, want %v", mechanism.Name(), password, err, want)
			}
		}
	}
	survives(t, kafka.Brokers, func() {
		kafka.Kill()
		kafka.Start()
	})
}

func TestThreeBrokersSurviveTheLossOfOne(t *testing.T) {
	kafka := testenv.Kafka(t, testenv.ThreeBrokers())
	survives(t, kafka.Brokers, func() {
		// The offsets topic is made on first use, and needs all three brokers then.
		admin := kadm.NewClient(kafkaClient(t, kafka.Brokers))
		testenv.Eventually(t, time.Minute, func() error {
			return admin.FindGroupCoordinators(t.Context(), "readers").Error()
		})
		kafka.Node(0).Kill()
	})
}

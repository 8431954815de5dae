//go:build !quick

package broker

import (
	"errors"
	"io"
	"log/slog"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestOnlyTheSecretOpensAConnection(t *testing.T) {
	b, err := Start(t.TempDir(), "the secret", slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()

	conn, err := Dialer("not secret")(t.Context(), "tcp", b.Address())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("a wrong secret gave %v", err)
	}

	for way, dial := range map[string]kgo.Opt{
		"the secret": kgo.Dialer(Dialer("the secret")), "the broker's own process": kgo.Dialer(b.Dial),
	} {
		client, err := kgo.NewClient(kgo.SeedBrokers(b.Address()), dial)
		if err != nil {
			t.Fatal(err)
		}
		if err := client.Ping(t.Context()); err != nil {
			t.Errorf("%s gave %v", way, err)
		}
		client.Close()
	}
}

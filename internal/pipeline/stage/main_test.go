package stage

import (
	"log/slog"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newTestMonitor() *Monitor { return NewMonitor("test", slog.New(slog.DiscardHandler), nil) }

package node

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tracefold/tracefold/internal/embedded/datadir"
)

func TestReadersStartFromTheAdvertisedAddress(t *testing.T) {
	for advertise, want := range map[string]string{"": "127.0.0.1:PORT", "outer": "outer:PORT", "outer:1": "outer:1"} {
		// A directory of an earlier release has neither a password nor a port for readers.
		var state datadir.State
		port, err := Readers{Listen: "127.0.0.1:0", Advertise: advertise}.listen(&state)
		if err != nil {
			t.Fatal(err)
		}
		want = strings.Replace(want, "PORT", fmt.Sprint(state.ReaderPort), 1)
		if got := new(node).readersAddress(t.Context(), port); got != want || state.ReaderPassword == "" {
			t.Errorf("%q gave %s, want %s and a password", advertise, got, want)
		}
		_ = port.listener.Close()
	}
}

func TestAWrongAddressForReadersNamesItsFlag(t *testing.T) {
	for readers, want := range map[Readers]string{
		{Advertise: "outer"}: "needs --kafka-listen",
		{Listen: "9092"}:     "another address with --kafka-listen",
		{Listen: "127.0.0.1:0", Advertise: "0.0.0.0"}: "--kafka-advertise",
	} {
		if _, err := readers.listen(new(datadir.State)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%+v gave %v, want %q", readers, err, want)
		}
	}
}

package bisect

import (
	"errors"
	"strings"
	"testing"
)

func TestRun(t *testing.T) {
	errRefused := errors.New("refused")
	errOutage := errors.New("outage")
	// Capital letters are refused. "!" cannot be set aside, and a batch that starts with "?" meets an outage.
	tests := []struct {
		name, items      string
		stored, setAside string
		tries            int
		err              error
	}{
		{name: "no items"},
		{name: "no culprit", items: "abcd", stored: "abcd", tries: 1},
		{name: "one culprit", items: "abcdeFgh", stored: "abcdegh", setAside: "F", tries: 7},
		{name: "only culprits", items: "ABC", setAside: "ABC", tries: 5},
		{name: "an outage ends the run", items: "aB?d", stored: "a", setAside: "B", tries: 5, err: errOutage},
		{name: "a failure to set aside ends the run", items: "!bcd", tries: 3, err: errOutage},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			var stored, setAside string
			tries := 0
			err := Run([]byte(test.items), func(items []byte) (refusal, err error) {
				tries++
				if items[0] == '?' {
					return nil, errOutage
				}
				if strings.ContainsAny(string(items), "ABCF!") {
					return errRefused, nil
				}
				stored += string(items)
				return nil, nil
			}, func(culprit byte, refusal error) error {
				if !errors.Is(refusal, errRefused) {
					t.Errorf("the refusal is %v", refusal)
				}
				if culprit == '!' {
					return errOutage
				}
				setAside += string(culprit)
				return nil
			})
			if stored != test.stored || setAside != test.setAside || tries != test.tries || !errors.Is(err, test.err) {
				t.Errorf("stored %q and set aside %q in %d tries, with the error %v", stored, setAside, tries, err)
			}
		})
	}
}

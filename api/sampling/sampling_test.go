package sampling

import (
	"maps"
	"math"
	"testing"
)

func TestParse(t *testing.T) {
	rates, err := Parse(" a:0.25, b : 1,c:0,")
	if want := (Rates{"a": 0.25, "b": 1, "c": 0}); err != nil || !maps.Equal(rates, want) {
		t.Errorf("got %v, %v", rates, err)
	}
	for _, bad := range []string{"a", ":0.5", "a:", "a:1.01", "a:-0.1", "a:NaN", "a:50%", "a:0,5", "a:0.1,a:0.2"} {
		if _, err := Parse(bad); err == nil {
			t.Errorf("Parse(%q) gave no error", bad)
		}
	}
}

func TestKeepsBelowTheRate(t *testing.T) {
	// The first four bytes of each id's SHA-256.
	for id, hash := range map[string]float64{"checkout-1": 0xb1a79ef3, "zoë": 0x2752b886} {
		point := hash / math.MaxUint32
		if (Rates{"p": point}).Keep("p", id) || !(Rates{"p": math.Nextafter(point, 1)}).Keep("p", id) {
			t.Errorf("%s is not kept from just above %v", id, point)
		}
	}
}

func TestKeepsWhatIsNotSampled(t *testing.T) {
	rates := Rates{"none": 0, "all": 1}
	if rates.Keep("none", "t") {
		t.Error("rate 0 kept a trace")
	}
	if !rates.Keep("none", "") || !rates.Keep("all", "t") || !rates.Keep("other", "t") || !Rates(nil).Keep("p", "t") {
		t.Error("dropped something that is not sampled")
	}
}

func FuzzParse(f *testing.F) {
	f.Add("a:0.5,b:1e-3")
	f.Fuzz(func(t *testing.T, setting string) {
		rates, _ := Parse(setting)
		for project, rate := range rates {
			if project == "" || math.IsNaN(rate) || rate < 0 || rate > 1 {
				t.Fatalf("accepted %q with rate %v", project, rate)
			}
		}
	})
}

package jsonv

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// wantSame compares all that can be seen of two values.
func wantSame(t *testing.T, got, want Value) {
	t.Helper()
	describe := func(v Value) string {
		return fmt.Sprint(v.Kind(), v.JSON(), v.Source(), v.Filled(), v.Len(), len(v.Members()),
			v.NestsDeeper(1), v.NestsDeeper(3), v.Get("missing").Kind())
	}
	if describe(got) != describe(want) {
		t.Fatalf("got %.300s, want %.300s", describe(got), describe(want))
	}
	items := got.Items()
	for i, item := range slices.Collect(got.EachItem) {
		wantSame(t, item, want.Items()[i])
		if items[i].JSON() != item.JSON() {
			t.Fatalf("Items and EachItem differ at %d", i)
		}
	}
	members := got.Members()
	for i, m := range slices.Collect(got.EachMember) {
		wantSame(t, m.Value, want.Members()[i].Value)
		if m.Key != want.Members()[i].Key || m.Key != members[i].Key || members[i].Value.JSON() != m.Value.JSON() {
			t.Fatalf("the members differ at %d", i)
		}
		if got.Get(m.Key).JSON() != m.Value.JSON() {
			t.Fatalf("Get(%q) is %s", m.Key, got.Get(m.Key).JSON())
		}
	}
}

func FuzzStayingTextChangesNothing(f *testing.F) {
	long := `"` + strings.Repeat("x", longContainer) + `"`
	dense := "[" + strings.Repeat("0,", 2*longContainer) + "1.0]"
	for _, text := range []string{
		`[]`, `[ 1.50 , -0, "a\n\u00e9\ud83d", {} ,[ [ null ] ] ]`, `[1,]`, `[0,"\x"]`, `[0,"\u12"]`, `{"a":0,"b"}`,
		`{"b":1,"10":{"z":0,"1":0},"\u0062":[2],"9":true,"4294967295":0,"":{"a":[[[]]],"a":1}}`,
		`{"a":[` + long + `,{"b":` + long + `}],"c":[[` + dense + `],` + dense + `],"d":2}`,
	} {
		for mayHold := range uint8(4) {
			f.Add(text, mayHold)
		}
	}
	f.Fuzz(func(t *testing.T, text string, mayHold uint8) {
		want, wantErr := parse(text, 20, MaxValues)
		got, err := parse(text, 20, int(mayHold))
		if fmt.Sprint(err) != fmt.Sprint(wantErr) {
			t.Fatalf("the error is %v, want %v", err, wantErr)
		}
		wantSame(t, got, want)
		if want.Kind() == Array && ArrayOf(want.EachItem).JSON() != want.JSON() {
			t.Fatalf("ArrayOf gives %s", ArrayOf(want.EachItem).JSON())
		}
	})
}

func TestTinyValuesTakeLittleMemory(t *testing.T) {
	const values = 300_000
	var keys strings.Builder
	for i := range values {
		fmt.Fprintf(&keys, `"k%d":0,`, i)
	}
	for name, text := range map[string]string{
		"numbers": "[" + strings.Repeat("0,", values) + "0]",
		"objects": "[" + strings.Repeat(`{"a":[]},`, values) + "0]",
		"keys":    "{" + keys.String() + `"":0}`,
		"levels":  strings.Repeat("["+strings.Repeat("0,", values/400), 400) + "0" + strings.Repeat("]", 400),
	} {
		before := liveBytes()
		v, err := Parse(text)
		if held := liveBytes() - before; err != nil || held > 4<<20 {
			t.Errorf("%s: %d bytes are held, %v", name, held, err)
		}
		if v.JSON() != text {
			t.Errorf("%s: it prints differently", name)
		}
	}
}

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

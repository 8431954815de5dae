package jsonv

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestPrintsAsJavaScript(t *testing.T) {
	for text, want := range map[string]string{
		` { "b" : 1.0, "a" : [ true , null ] } `:       `{"b":1,"a":[true,null]}`,
		`{"x":1,"10":2,"2":3,"02":4}`:                  `{"2":3,"10":2,"x":1,"02":4}`,
		`{"a":1,"b":2,"a":3}`:                          `{"a":3,"b":2}`,
		`[1e21,1e20,1E-7,0.000001,-0,-0.0,1e400]`:      `[1e+21,100000000000000000000,1e-7,0.000001,0,0,1e400]`,
		`123456789012345678901234567890`:               `123456789012345678901234567890`,
		`"\u00e9\ud83d\ude00 <&> \/ \u0000\n\u001f\""`: `"é😀 <&> / \u0000\n\u001f\""`,
		`"\ud83d! \ude00\ud83d\ude00"`:                 `"�! �😀"`,
		"\"a\xffb\"":                                   `"a�b"`,
	} {
		v, err := Parse(text)
		if err != nil || v.JSON() != want {
			t.Errorf("Parse(%s) = %s, %v; want %s", text, v.JSON(), err, want)
		}
	}
}

func TestDepthIsLimited(t *testing.T) {
	nested := func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }
	if _, err := Parse(nested(MaxDepth)); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := Parse(nested(MaxDepth + 1)); !errors.Is(err, ErrTooDeep) {
		t.Errorf("past the limit: %v", err)
	}
}

func TestObjectsOverlayAtAnySize(t *testing.T) {
	for _, size := range []int{3, 3 * scanLimit} {
		var members []Member
		for i := range size {
			members = append(members, Member{fmt.Sprint("k", i), NewInt(int64(i))})
		}
		base := NewObject(members...)
		changed := base.With("k1", NewString("new")).With("k0", Value{})
		if first := changed.Members()[0]; len(changed.Members()) != size-1 || first.Key != "k1" ||
			first.Value.Str() != "new" {
			t.Errorf("size %d: got %s", size, changed.JSON())
		}
		if base.Get("k1").Text() != "1" || !base.Get("k0").Present() {
			t.Errorf("size %d: With changed its receiver: %s", size, base.JSON())
		}
	}
}

func TestPredicates(t *testing.T) {
	for text, want := range map[string][3]bool{ // set, truthy, filled
		`null`: {}, `0.0`: {true, false, true}, `false`: {true, false, true}, `""`: {true, false, false},
		`[]`: {true, true, false}, `{ }`: {true, true, false}, `[0]`: {true, true, true}, `"x"`: {true, true, true},
	} {
		v := NewString(text).Parsed()
		if got := [3]bool{v.IsSet(), v.Truthy(), v.Filled()}; got != want {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}

// FuzzParse holds the parser to the standard library's grammar, and the printer to the parsed meaning.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		`{"a":[1,2.5e3,"\u00e9\\"],"b":{}}`, `[1,]`, `{"a" 1}`, `01`, `"\x"`, `-`, `"\ud800\u0041"`, "1\x00",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v, err := Parse(text)
		if errors.Is(err, ErrTooDeep) || !utf8.ValidString(text) {
			return
		}
		if valid := json.Valid([]byte(text)); valid != (err == nil) {
			t.Fatalf("Parse(%q) = %v, but valid is %v", text, err, valid)
		}
		var want, got any
		if json.Unmarshal([]byte(text), &want) != nil {
			return
		}
		if err := json.Unmarshal([]byte(v.JSON()), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%q printed as %q (%v)", text, v.JSON(), err)
		}
	})
}

func TestNestsDeeper(t *testing.T) {
	for text, levels := range map[string]int{`1`: 0, `[]`: 1, `{"a":1}`: 1, `[1,{"a":[]},2]`: 3} {
		v, err := Parse(text)
		if err != nil || v.NestsDeeper(levels) || (levels > 0 && !v.NestsDeeper(levels-1)) {
			t.Errorf("%s does not have %d levels (%v)", text, levels, err)
		}
	}
}

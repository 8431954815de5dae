package row

import (
	"reflect"
	"testing"
)

// FuzzMarks checks that any path can be read, and that marks come back as they were stored.
func FuzzMarks(f *testing.F) {
	all := Marks{Root: true, Input: true, Output: true, Dotted: true, Texts: []int{0, 12}, Metadata: 3}
	if got := (&Event{BlobStorageFilePath: "raw/key" + all.Fragment()}).Marks(); !reflect.DeepEqual(got, all) {
		f.Errorf("%s was read as %+v", all.Fragment(), got)
	}
	f.Add("raw/key")
	f.Add("raw/key#marks=output,later,metadata:-1,text:")
	f.Fuzz(func(t *testing.T, path string) {
		marks := (&Event{BlobStorageFilePath: path}).Marks()
		again := (&Event{BlobStorageFilePath: "raw/key" + marks.Fragment()}).Marks()
		if !reflect.DeepEqual(again, marks) || marks.Metadata < 0 {
			t.Errorf("%+v became %+v", marks, again)
		}
	})
}

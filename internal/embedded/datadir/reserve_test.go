package datadir

import "testing"

func TestDefaultReserve(t *testing.T) {
	for disk, want := range map[uint64]uint64{300 << 20: 32 << 20, 10 << 30: 512 << 20, 2 << 40: 1 << 30} {
		if got := defaultReserve(disk); got != want {
			t.Errorf("a disk of %d bytes gets a reserve of %d, want %d", disk, got, want)
		}
	}
}

func TestReserveIsReached(t *testing.T) {
	for bytes, want := range map[uint64]bool{1: false, 1 << 60: true} {
		reserve, err := Dir(t.TempDir()).Reserve(bytes)
		if err != nil {
			t.Fatal(err)
		}
		if reserve.Reached() != want {
			t.Errorf("a reserve of %d bytes with %d free: reached is %t", bytes, reserve.Free(), !want)
		}
	}
}

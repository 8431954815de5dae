package datadir

import (
	"fmt"
	"syscall"
)

// The default reserve is a twentieth of the disk, within these bounds.
const (
	minDefaultReserve = 32 << 20
	maxDefaultReserve = 1 << 30
)

// Reserve is free space on the directory's disk that new events may not take.
// It leaves room to store the events that are queued, to merge and to delete.
type Reserve struct {
	dir   Dir
	Bytes uint64
}

// Reserve returns a reserve of the given size. For 0 it chooses one that suits the disk.
func (d Dir) Reserve(bytes uint64) (*Reserve, error) {
	_, total, err := d.space()
	if err != nil {
		return nil, err
	}
	if bytes == 0 {
		bytes = defaultReserve(total)
	}
	return &Reserve{dir: d, Bytes: bytes}, nil
}

func defaultReserve(diskBytes uint64) uint64 {
	return min(max(diskBytes/20, minDefaultReserve), maxDefaultReserve)
}

// Free returns the disk's free bytes. A disk that cannot be asked has none.
func (r *Reserve) Free() uint64 {
	free, _, _ := r.dir.space()
	return free
}

// Reached reports whether less than the reserve is free.
func (r *Reserve) Reached() bool { return r.Free() < r.Bytes }

func (d Dir) space() (free, total uint64, err error) {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(string(d), &disk); err != nil {
		return 0, 0, fmt.Errorf("measure the disk of %s: %w", d, err)
	}
	return disk.Bavail * uint64(disk.Bsize), disk.Blocks * uint64(disk.Bsize), nil
}

package testenv

import "golang.org/x/sys/unix"

// FillDisk makes the server's writes fail as on a full disk, once a file has reached the given size.
// It needs neither root nor a disk of its own. The limit ends when free is called or the server is killed.
func (s *ClickHouseServer) FillDisk(fileBytes uint64) (free func() error, err error) {
	pid := s.PID()
	var before unix.Rlimit
	if err := unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &before); err != nil {
		return nil, err
	}
	free = func() error { return unix.Prlimit(pid, unix.RLIMIT_FSIZE, &before, nil) }
	return free, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: fileBytes, Max: before.Max}, nil)
}

package engine

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/tracefold/tracefold/internal/base/pace"
)

// lockFile waits for an exclusive lock on path. The lock lasts until every process that has the file has closed it or
// died.
func lockFile(ctx context.Context, path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if errors.Is(err, syscall.EWOULDBLOCK) {
			pace.Sleep(ctx, 20*time.Millisecond)
			err = context.Cause(ctx)
		}
		if err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
}

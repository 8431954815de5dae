//go:build !linux

package testenv

import "errors"

// FillDisk fails here, because only Linux can set a limit on another process.
func (*ClickHouseServer) FillDisk(uint64) (free func() error, err error) {
	return nil, errors.ErrUnsupported
}

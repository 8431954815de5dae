package engine

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// redirectCalls makes a loaded library call other addresses in place of the named functions of the C library.
// It overwrites the slots that the dynamic linker has filled, and fails unless it finds one for every name.
func redirectCalls(library string, handle uintptr, replacements map[string]uintptr) error {
	file, err := elf.Open(library)
	if err != nil {
		return err
	}
	defer file.Close()
	symbols, err := file.DynamicSymbols()
	if err != nil {
		return err
	}
	entryAddress, err := purego.Dlsym(handle, entryPoint)
	if err != nil {
		return err
	}
	entry := slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == entryPoint })
	section := file.Section(".rela.plt")
	if entry < 0 || section == nil {
		return errors.New("the library has no table of its calls")
	}
	relocations := make([]elf.Rela64, section.Size/uint64(binary.Size(elf.Rela64{})))
	if err := binary.Read(section.Open(), file.ByteOrder, relocations); err != nil {
		return err
	}

	base := entryAddress - uintptr(symbols[entry].Value)
	for name, replacement := range replacements {
		slot := slices.IndexFunc(relocations, func(r elf.Rela64) bool {
			// DynamicSymbols leaves out symbol 0.
			number := elf.R_SYM64(r.Info)
			return number > 0 && symbols[number-1].Name == name
		})
		if slot < 0 {
			return fmt.Errorf("the library does not import %s", name)
		}
		if err := overwrite(base+uintptr(relocations[slot].Off), replacement); err != nil {
			return err
		}
	}
	return nil
}

// overwrite stores a value in memory that Go does not manage, and that the linker may have made read-only.
func overwrite(address, value uintptr) error {
	pageSize := uintptr(os.Getpagesize())
	_, _, errno := unix.Syscall(unix.SYS_MPROTECT, address&^(pageSize-1), pageSize, unix.PROT_READ|unix.PROT_WRITE)
	if errno != 0 {
		return errno
	}
	**(**uintptr)(unsafe.Pointer(&address)) = value
	return nil
}

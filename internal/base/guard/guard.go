// Package guard turns a panic into an error, so that a fault in a rule costs one record and not the process.
package guard

import (
	"fmt"
	"runtime/debug"
)

// Panic is the error of a function that has panicked. It has the stack and not the value, which may quote an event.
type Panic struct{ stack []byte }

func (p *Panic) Error() string {
	return fmt.Sprintf("a fault in Tracefold has been caught: %s", p.stack)
}

// Run returns the error of f, or a *Panic.
func Run(f func() error) (err error) {
	defer func() {
		if recover() != nil {
			err = &Panic{debug.Stack()}
		}
	}()
	return f()
}

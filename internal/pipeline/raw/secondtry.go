package raw

import (
	"context"
	"path"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/client/objstore"
)

const (
	// lateLanding is how long a store may take to finish a write whose client has hung up.
	lateLanding   = time.Minute
	removeTimeout = 10 * time.Second
)

// try is the outcome of one write.
type try struct {
	key string
	err error
}

// putWithSecondTry stores a sealed object, and returns the key that it got. If the write takes a third of the time that
// ctx has left, a second one begins beside it, and the first to succeed counts.
//
// The second write has a key of its own. Under the same key, the slower write could land after an erasure, and put back
// the ranges that were blanked.
func putWithSecondTry(ctx context.Context, objects objstore.Store, key string, data []byte) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	tries := make(chan try, 2)
	write := func(key string) { tries <- try{key, objects.Put(ctx, key, data)} }

	go write(key)
	deadline, _ := ctx.Deadline()
	select {
	case only := <-tries:
		return only.key, only.err
	case <-time.After(time.Until(deadline) / 3):
	}

	go write(siblingKey(key))
	faster := <-tries
	if faster.err == nil {
		go func() { removeSpare(objects, (<-tries).key) }()
		return faster.key, nil
	}
	slower := <-tries
	if slower.err == nil {
		go removeSpare(objects, faster.key)
		return slower.key, nil
	}
	return key, faster.err
}

// siblingKey returns an unused key with the same folder, time and index offset as a sealed key.
func siblingKey(key string) string {
	folder, name := path.Split(key)
	_, offset, _ := strings.Cut(name, indexSeparator)
	at, _ := KeyTime(key)
	return folder + newName(at) + indexSeparator + offset
}

// removeSpare deletes the object of the write that did not count, now and again once it can no longer land.
//
// A failure does no harm. The object is then like that of a request that was never acknowledged: an erasure finds its
// events by its index, and it expires with its hour.
func removeSpare(objects objstore.Store, key string) {
	remove := func() {
		ctx, cancel := context.WithTimeout(context.Background(), removeTimeout)
		defer cancel()
		_ = objects.Delete(ctx, key)
	}
	remove()
	time.AfterFunc(lateLanding, remove)
}

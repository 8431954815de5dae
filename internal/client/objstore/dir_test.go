package objstore_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/tracefold/tracefold/internal/client/objstore"
)

func openDir(t testing.TB, root string) *objstore.Dir {
	t.Helper()
	store, err := objstore.OpenDir(root)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func TestDirContract(t *testing.T) {
	testContract(t, openDir(t, filepath.Join(t.TempDir(), "new", "root")))
}

func TestDirSortsFoldersWithTheirSlash(t *testing.T) {
	store := openDir(t, t.TempDir())
	keys := []string{"a-b", "a.b/c", "a/b", "a0"}
	put(t, store, keys...)
	if got := list(t, store, ""); !slices.Equal(got, keys) {
		t.Errorf("got %q, want %q", got, keys)
	}
}

func TestDirDoesNotListOutsideItsRoot(t *testing.T) {
	var got error
	for _, err := range openDir(t, filepath.Join(t.TempDir(), "root")).List(t.Context(), "../") {
		got = err
	}
	if !errors.Is(got, objstore.ErrInvalidKey) {
		t.Errorf("got %v, want ErrInvalidKey", got)
	}
}

func TestDirReopensAfterACrash(t *testing.T) {
	root := t.TempDir()
	put(t, openDir(t, root), "a/kept")
	leftover := filepath.Join(root, ".staging", "1")
	if err := os.WriteFile(leftover, []byte("half"), 0o600); err != nil {
		t.Fatal(err)
	}
	store := openDir(t, root)
	if _, err := os.Stat(leftover); !os.IsNotExist(err) {
		t.Errorf("the half-written file is still there: %v", err)
	}
	put(t, store, "a/new")
	if got := list(t, store, ""); !slices.Equal(got, []string{"a/kept", "a/new"}) {
		t.Errorf("got %q", got)
	}
	for name, want := range map[string]os.FileMode{"a": 0o700, "a/new": 0o600} {
		if info, err := os.Stat(filepath.Join(root, name)); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: got %v, %v, want mode %v", name, info, err, want)
		}
	}
}

func TestAttachDirLeavesTheOwnersWritesAlone(t *testing.T) {
	root := t.TempDir()
	if _, err := objstore.AttachDir(root); err == nil {
		t.Error("attached to a folder that is no store")
	}
	owner := openDir(t, root)
	put(t, owner, "a/b/first")
	body, sender := io.Pipe()
	done := make(chan error)
	go func() { done <- owner.PutFrom(t.Context(), "a/b/second", body, 1) }()
	if _, err := sender.Write([]byte("x")); err != nil {
		t.Fatal(err)
	}
	guest, err := objstore.AttachDir(root)
	if err != nil {
		t.Fatal(err)
	}
	put(t, guest, "guest")
	if err := errors.Join(guest.Delete(t.Context(), "a/b/first"), sender.Close(), <-done); err != nil {
		t.Fatal(err)
	}
	if got := list(t, guest, ""); !slices.Equal(got, []string{"a/b/second", "guest"}) {
		t.Errorf("got %q", got)
	}
}

func TestDirPrunesFoldersWithoutFailingAPut(t *testing.T) {
	root := t.TempDir()
	store := openDir(t, root)
	var workers sync.WaitGroup
	for worker := range 4 {
		workers.Go(func() {
			key := fmt.Sprintf("a/b/%d/%d", worker%2, worker)
			for range 50 {
				if err := errors.Join(store.Put(t.Context(), key, nil), store.Delete(t.Context(), key)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	workers.Wait()
	if _, err := os.Stat(filepath.Join(root, "a")); !os.IsNotExist(err) {
		t.Errorf("an empty folder is left: %v", err)
	}
}

func TestDirThatHasGoneIsNotAMissingObject(t *testing.T) {
	root := filepath.Join(t.TempDir(), "root")
	store := openDir(t, root)
	put(t, store, "a/b")
	if err := os.RemoveAll(root); err != nil {
		t.Fatal(err)
	}
	if _, err := store.Get(t.Context(), "a/b", 0, -1); err == nil || errors.Is(err, objstore.ErrNotFound) {
		t.Errorf("got %v, want another error than ErrNotFound", err)
	}
}

func BenchmarkDirPut(b *testing.B) {
	store, data, n := openDir(b, b.TempDir()), make([]byte, 32<<10), 0
	b.ReportAllocs()
	for b.Loop() {
		n++
		if err := store.Put(b.Context(), "hour/project/"+strconv.Itoa(n), data); err != nil {
			b.Fatal(err)
		}
	}
}

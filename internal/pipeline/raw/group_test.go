package raw_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

// slowStore takes a second for each write, and refuses those of the project "refused".
type slowStore struct {
	objstore.Store
	objects sync.Map
}

var errRefused = errors.New("refused")

func (s *slowStore) Put(ctx context.Context, key string, data []byte) error {
	if time.Sleep(time.Second); strings.Contains(key, "/refused/") {
		return errRefused
	}
	s.objects.Store(key, data)
	return ctx.Err()
}

func TestRequestsShareObjectsOnlyWithinAProject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, random := new(slowStore), rand.New(rand.NewPCG(3, 4))
		writer := raw.Writer{Objects: store}
		var requests sync.WaitGroup
		for i := range 600 {
			project, hangsUp := []string{"a", "b", "refused"}[random.IntN(3)], random.IntN(5) == 0
			time.Sleep(time.Duration(random.IntN(2000)) * time.Microsecond)
			requests.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				if hangsUp {
					cancel()
				}
				object, pointers := raw.Object{Key: raw.Store{}.NewKey(raw.Events, project, time.Now())},
					[]*avro.Pointer{{}, {}}
				for n, p := range pointers {
					object.Add(p, fmt.Append(nil, i, n))
				}
				err := writer.Put(ctx, object, pointers)
				if hangsUp || project == "refused" {
					if err == nil {
						t.Errorf("request %d of %s is acknowledged", i, project)
					}
					return
				}
				for n, p := range pointers {
					data, _ := store.objects.Load(p.Object)
					payload, damage := raw.Frame(data.([]byte)[p.Offset:][:p.Length]).Payload(p)
					if err != nil || damage != nil || string(payload) != fmt.Sprint(i, n) ||
						!strings.Contains(p.Object, "/"+project+"/") {
						t.Errorf("request %d of %s reads %q from %s: %v, %v",
							i, project, payload, p.Object, err, damage)
					}
				}
			})
		}
		requests.Wait()
		time.Sleep(time.Minute)
		objects := 0
		for range store.objects.Range {
			objects++
		}
		if objects > 100 {
			t.Errorf("about 400 requests have made %d objects", objects)
		}
	})
}

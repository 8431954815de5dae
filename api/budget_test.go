package api

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestManyBusyProjectsLeaveRoomForAQuietOne(t *testing.T) {
	const limit = 1 << 20
	b := newBudget(limit)
	for project := range 20 {
		for b.take(fmt.Sprint(project), limit/100) == nil {
			continue
		}
	}
	if err := b.take("quiet", limit/littleDivisor); err != nil {
		t.Error(err)
	}
}

func TestOneRequestOfAProjectWaitsAndTheOthersGiveWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(1000)
		must(0, b.take("shop", 600))
		waited := make(chan error)
		go func() { waited <- b.await(t.Context(), "shop", 500) }()
		synctest.Wait()
		if b.take("shop", 1) == nil || b.await(t.Context(), "shop", 1) == nil {
			t.Error("a later request has overtaken the one that waits")
		}
		must(0, b.take("other", 10))
		b.release("shop", 400)
		must(0, <-waited)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if b.await(ctx, "shop", 500) == nil || b.total() != 710 {
			t.Errorf("after a wait in vain, %d bytes are taken", b.total())
		}
		must(0, b.take("shop", 1))
	})
}

package health

import (
	"context"
	"time"
)

// damageInterval is how long a count of damaged parts is used. Counting makes ClickHouse list its folders.
const damageInterval = 10 * time.Second

type damageCount struct {
	parts int
	at    time.Time
}

// DamagedParts returns how many parts ClickHouse has set aside as broken.
// If ClickHouse does not say in time, or the user may not ask, it returns the last count, which is 0 at first.
func (c *Checker) DamagedParts() int {
	ctx, cancel := context.WithTimeout(context.Background(), plainWait)
	defer cancel()
	return c.damagedParts(ctx)
}

func (c *Checker) damagedParts(ctx context.Context) int {
	if time.Since(c.lastDamage().at) > damageInterval {
		select {
		case <-c.queries.DoChan("damage", c.countDamage):
		case <-ctx.Done():
		}
	}
	return c.lastDamage().parts
}

func (c *Checker) lastDamage() damageCount {
	count, _ := c.damage.Load().(damageCount)
	return count
}

func (c *Checker) countDamage() (any, error) {
	ctx, cancel := context.WithTimeout(context.Background(), checkedWait)
	defer cancel()
	count := c.lastDamage()
	parts, err := c.ClickHouse.BrokenParts(ctx)
	if err == nil {
		count.parts = len(parts)
	}
	count.at = time.Now()
	c.damage.Store(count)
	return nil, err
}

// Package partitions adds partitions to a running pipeline.
package partitions

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/internal/catalog"
	"github.com/tracefold/tracefold/internal/kafka"
)

// Max is far more than one ClickHouse shard can use.
const Max = 512

// ErrCount means that the partitions cannot be brought to the number asked for.
var ErrCount = errors.New("partitions can only grow")

// Layout is how many partitions there are.
type Layout struct {
	// InUse is the number that keys are spread over.
	InUse int32 `json:"inUse"`
	// Created is the most that any topic has. It is above InUse after a growth that was interrupted.
	Created int32 `json:"created"`
}

// Describe returns the layout as it stands.
func Describe(ctx context.Context, names kafka.Names, admin *kadm.Client, current *catalog.Catalog) (Layout, error) {
	if err := current.Sync(ctx); err != nil {
		return Layout{}, err
	}
	layout := Layout{InUse: current.Layout()}
	topics := []string{names.Pointers(), names.Overflow()}
	for _, table := range kafka.Tables {
		topics = append(topics, names.Rows(table))
	}
	for _, topic := range topics {
		count, err := kafka.Partitions(ctx, admin, topic)
		if err != nil {
			return layout, err
		}
		layout.Created = max(layout.Created, count)
	}
	return layout, nil
}

// Grow spreads keys over count partitions. It may be interrupted and repeated.
func Grow(ctx context.Context, names kafka.Names, admin *kadm.Client, current *catalog.Catalog, count int32) (Layout, error) {
	before, err := Describe(ctx, names, admin, current)
	if err != nil {
		return before, err
	}
	if least := max(before.InUse, before.Created); count < least || count > Max {
		return before, fmt.Errorf("%w: there are %d, so give a number from %d to %d", ErrCount, least, least, Max)
	}
	if err := names.Grow(ctx, admin, count); err != nil {
		return before, err
	}
	if err := current.GrowLayout(ctx, count); err != nil {
		return before, err
	}
	return Layout{count, count}, nil
}

package connect

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

// offsetsBody takes numbers also as strings, as Connect does.
type offsetsBody struct {
	Offsets []offsetEntry `json:"offsets"`
}

type offsetEntry struct {
	Partition struct {
		Topic  string      `json:"kafka_topic"`
		Number json.Number `json:"kafka_partition"`
	} `json:"partition"`
	// Offset is null for the partition's start.
	Offset *offsetValue `json:"offset"`
}

type offsetValue struct {
	Number json.Number `json:"kafka_offset"`
}

func (s *Service) getOffsets(r *http.Request, name string) (response, error) {
	offsets, err := s.Offsets(r.Context(), name)
	var body offsetsBody
	for _, at := range offsets {
		entry := offsetEntry{Offset: &offsetValue{json.Number(fmt.Sprint(at.Offset))}}
		entry.Partition.Topic = at.Topic
		entry.Partition.Number = json.Number(fmt.Sprint(at.Partition.Partition))
		body.Offsets = append(body.Offsets, entry)
	}
	return ok(body, err)
}

func (s *Service) patchOffsets(r *http.Request, name string) (response, error) {
	if _, err := s.find(name); err != nil {
		return response{}, err
	}
	var body offsetsBody
	if err := readJSON(r, &body); err != nil {
		return response{}, err
	}
	if len(body.Offsets) == 0 {
		return response{}, refuse(http.StatusBadRequest, "The body names no offsets.")
	}
	exact := map[Partition]int64{}
	for _, entry := range body.Offsets {
		var offset int64
		number, err := strconv.ParseInt(entry.Partition.Number.String(), 10, 32)
		if err == nil && entry.Offset != nil {
			offset, err = entry.Offset.Number.Int64()
		}
		if err != nil {
			return response{}, refuse(http.StatusBadRequest, "Each entry needs a whole kafka_partition, "+
				"and a whole kafka_offset unless its offset is null.")
		}
		partition := Partition{entry.Partition.Topic, int32(number)}
		if other, twice := exact[partition]; twice && other != offset {
			return response{}, refuse(http.StatusBadRequest, "Partition %d of %q is given two offsets.",
				number, partition.Topic)
		}
		exact[partition] = offset
	}
	// Connect's clients have no way to confirm a skip, and whoever names an exact offset has chosen it.
	plan, err := s.Alter(r.Context(), name, Target{Exact: exact}, true)
	return altered("altered", plan, err)
}

func (s *Service) deleteOffsets(r *http.Request, name string) (response, error) {
	plan, err := s.Alter(r.Context(), name, Target{Earliest: true}, false)
	return altered("reset", plan, err)
}

func altered(done string, plan Plan, err error) (response, error) {
	message := fmt.Sprintf("The offsets of %s have been %s: %d records will be handled again.",
		plan.Connector, done, plan.Repeated)
	return ok(map[string]string{"message": strings.Join(append([]string{message}, plan.Warnings...), " ")}, err)
}

package deadletter

import (
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

// Entry is an open letter.
type Entry struct {
	// ID is the offset of its first record in the dead-letter topic.
	ID    int64     `json:"id"`
	At    time.Time `json:"at"`
	Stage string    `json:"stage"`
	Cause string    `json:"cause"`
	// Topic, Partition, Offset and Item say what could not be stored.
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Item      int    `json:"item"`
	// ProjectID, Kind and EntityID are empty for a record that could not be decoded.
	ProjectID string `json:"projectId"`
	Kind      string `json:"kind"`
	EntityID  string `json:"entityId"`
	// Events counts the events that Sources point to.
	Events int `json:"events"`
	// Sources point to the kept events, each once.
	Sources []avro.Pointer `json:"-"`
	// Records are the objects that hold kept records.
	Records []string `json:"records,omitempty"`

	origin     origin
	lastOffset int64
}

// newEntry joins the records of one letter. A stage that crashed may have sent the letter twice.
func newEntry(about origin, records []letterRecord) Entry {
	first := records[0]
	entry := Entry{
		ID:         first.offset,
		At:         first.sentAt,
		Stage:      about.stage,
		Cause:      first.Cause,
		Topic:      about.topic,
		Partition:  about.partition,
		Offset:     about.offset,
		Item:       about.item,
		origin:     about,
		lastOffset: records[len(records)-1].offset,
	}
	for _, header := range first.headers {
		switch header.Key {
		case projectHeader:
			entry.ProjectID = string(header.Value)
		case kindHeader:
			entry.Kind = string(header.Value)
		case entityHeader:
			entry.EntityID = string(header.Value)
		}
	}
	seen := map[raw.Delivery]bool{}
	for _, record := range records {
		if record.Record != "" {
			entry.Records = append(entry.Records, record.Record)
		}
		for _, source := range record.Sources {
			delivery := raw.DeliveryOf(&source)
			if seen[delivery] {
				continue
			}
			seen[delivery] = true
			entry.Sources = append(entry.Sources, source)
			entry.Events += source.Events
			entry.ProjectID, entry.Kind, entry.EntityID = source.ProjectID, source.Kind, source.EntityID
		}
	}
	return entry
}

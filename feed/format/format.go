// Package format defines what a consumer of the feed reads: the keys and values of spans and scores, as JSON or as Avro
// in Confluent's wire format.
//
// Each record has one list of fields, from which both encodings and the Avro schema are made. The schema has the fields
// of every group, and those of a group that is not chosen are null. So a change of groups changes no schema.
package format

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
)

// The encodings.
const (
	JSON = "json"
	Avro = "avro"
)

// VersionName names the version, both as a field of a value and as a record header, which holds it in decimal digits.
// It is not "version", because a span has a column of that name.
const VersionName = "feed_version"

// Config says how the feed is written.
type Config struct {
	// Encoding is JSON or Avro, in any letter case.
	Encoding string
	// Groups are the field groups to add to the fields that are always there. See Groups.
	Groups []string
	// RegistryURL is the schema registry that Avro needs. It may hold a user and a password.
	RegistryURL string
	// SpansTopic and ScoresTopic are whole names, with the prefix. The registry's subjects are named after them.
	SpansTopic, ScoresTopic string
}

// Format is a checked Config. It is safe for concurrent use.
type Format struct {
	groups groupSet
	// registry is nil for JSON.
	registry *registry

	mu      sync.Mutex
	encoder *Encoder
}

// New checks the config, and calls no server. Its errors hold no password.
func New(config Config) (*Format, error) {
	groups, err := parseGroups(config.Groups)
	if err != nil {
		return nil, err
	}
	f := &Format{groups: groups}
	switch strings.ToLower(strings.TrimSpace(config.Encoding)) {
	case JSON:
		if config.RegistryURL != "" {
			return nil, errors.New("a feed in JSON uses no schema registry: choose avro, or leave the registry out")
		}
		f.encoder = &Encoder{groups: groups, syntax: jsonSyntax{}}
	case Avro:
		f.registry, err = openRegistry(config)
		if err != nil {
			return nil, err
		}
	default:
		return nil, fmt.Errorf("the feed's encoding %q is not json or avro", config.Encoding)
	}
	return f, nil
}

// SpanColumns lists the columns of events_full that Encoder.Span reads.
func (f *Format) SpanColumns() []string { return spanValue.columns(f.groups) }

// ScoreColumns lists the columns of scores that Encoder.Score reads.
func (f *Format) ScoreColumns() []string { return scoreValue.columns(f.groups) }

// Encoder returns the encoder. For Avro it registers the schemas until that has once succeeded, and then calls no
// server. An error concerns all records, and holds no password.
func (f *Format) Encoder(ctx context.Context) (*Encoder, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.encoder == nil {
		prefixes, err := f.registry.register(ctx)
		if err != nil {
			return nil, err
		}
		f.encoder = &Encoder{groups: f.groups, syntax: avroSyntax{}, prefixes: prefixes}
	}
	return f.encoder, nil
}

// Encoder makes keys and values. It can encode any row, and is safe for concurrent use.
type Encoder struct {
	groups   groupSet
	syntax   syntax
	prefixes prefixes
}

// SpanKey returns the key of a span. Different ids give different keys.
func (e *Encoder) SpanKey(project, trace, id string) []byte {
	return spanKey.encode(e, e.prefixes.spanKey, &row.Event{ProjectID: project, TraceID: trace, SpanID: id}, 0)
}

// ScoreKey returns the key of a score, whose trace is empty if it has none.
func (e *Encoder) ScoreKey(project, trace, id string) []byte {
	return scoreKey.encode(e, e.prefixes.scoreKey, &row.Score{ProjectID: project, TraceID: &trace, ID: id}, 0)
}

// Span returns the value of a span, which is at most MaxValueBytes long.
func (e *Encoder) Span(span *row.Event, version int64) []byte {
	return spanValue.encode(e, e.prefixes.spanValue, span, version)
}

// Score returns the value of a score, which is at most MaxValueBytes long.
func (e *Encoder) Score(score *row.Score, version int64) []byte {
	return scoreValue.encode(e, e.prefixes.scoreValue, score, version)
}

// MaxValueBytes bounds a value, so that brokers and consumers take it with their default settings.
// The texts and lists of a larger row are cut, and its field "truncated" names them.
const MaxValueBytes = kafka.MaxRecordBytes

// The field groups that hold content, by the names that exports give them.
const (
	groupIO         = "io"
	groupMetadata   = "metadata"
	groupTools      = "tools"
	groupExperiment = "experiment"
)

// Groups are the field groups that the feed leaves out unless they are asked for.
var Groups = []string{groupIO, groupMetadata, groupTools, groupExperiment}

// groupSet holds the chosen groups.
type groupSet []string

// has is true for the empty name, which is that of the fields in no group.
func (s groupSet) has(group string) bool { return group == "" || slices.Contains(s, group) }

func parseGroups(names []string) (groups groupSet, err error) {
	for _, name := range names {
		group := strings.ToLower(strings.TrimSpace(name))
		if group != "" && !slices.Contains(Groups, group) {
			return nil, fmt.Errorf("the feed's field group %q is not one of %s; all other fields are always there",
				name, strings.Join(Groups, ", "))
		}
		groups = append(groups, group)
	}
	return groups, nil
}

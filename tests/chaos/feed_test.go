package main

import (
	"maps"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestTheConsumerKeepsTheHighestVersion(t *testing.T) {
	c := newFeedConsumer("spans")
	take := func(key string, version int, value []byte) {
		header := kgo.RecordHeader{Key: feedVersion, Value: []byte(strconv.Itoa(version))}
		c.take(&kgo.Record{Topic: "spans", Key: []byte(key), Value: value, Headers: []kgo.RecordHeader{header}})
	}
	take("updated", 2, []byte("new"))
	take("updated", 1, []byte("old"))
	take("updated", 1, nil)
	take("deleted", 2, nil)
	take("deleted", 1, []byte("late"))
	c.take(&kgo.Record{Topic: "spans", Key: []byte("no version"), Value: []byte("ignored")})
	if values := c.values("spans"); len(values) != 1 || string(values[0]) != "new" {
		t.Errorf("the consumer has %q", values)
	}
}

func TestAValueIsPrintedAsARowIs(t *testing.T) {
	got, err := feedFields([]byte(`{"id":"a","end_time":null,"public":true,"bookmarked":false,"tags":["x","y"],
		"usage_details":{"output":9007199254740993,"input":1}}`))
	want := fields{
		"id": "a", "end_time": "", "public": "true", "bookmarked": "", "tags": "x y",
		"usage_details": "input=1 output=9007199254740993",
	}
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

package main

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"sync"
)

const (
	secretPrefix = "secret"
	// After its prefix a secret has 8 bytes in hex: its value, and a checksum.
	secretLength = len(secretPrefix) + 16
	// secretsPerStory is one for the trace with its spans and observations, and one for each score.
	secretsPerStory = 4
)

// secret stands for a word that is planted in the names, tags, ids and metadata of one trace or one score.
type secret uint32

func traceSecret(story int) secret { return secret(story * secretsPerStory) }

func scoreSecret(story, score int) secret { return traceSecret(story) + 1 + secret(score) }

// text spells the secret as one word of a text index. Its checksum tells it from the secrets of a round with another
// seed, and from what compression makes of two others.
func (s secret) text(seed uint64) string {
	return fmt.Sprintf("%s%08x%08x", secretPrefix, uint32(s), s.checksum(seed))
}

func (s secret) checksum(seed uint64) uint32 {
	var data [12]byte
	binary.BigEndian.PutUint64(data[:], seed)
	binary.BigEndian.PutUint32(data[8:], uint32(s))
	return crc32.ChecksumIEEE(data[:])
}

func (s secret) String() string {
	if s%secretsPerStory == 0 {
		return fmt.Sprintf("the secret of story %d", s/secretsPerStory)
	}
	return fmt.Sprintf("the secret of score %d of story %d", s%secretsPerStory-1, s/secretsPerStory)
}

// findings holds the secrets that a search of one store has found, each with one place that has it.
type findings struct {
	seed   uint64
	mu     sync.Mutex
	places map[secret]string
}

func newFindings(seed uint64) *findings { return &findings{seed: seed, places: map[secret]string{}} }

// scan notes the secrets in some bytes.
func (f *findings) scan(place string, data []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for {
		at := bytes.Index(data, []byte(secretPrefix))
		if at < 0 || len(data) < at+secretLength {
			return
		}
		var decoded [8]byte
		_, err := hex.Decode(decoded[:], data[at+len(secretPrefix):at+secretLength])
		candidate := secret(binary.BigEndian.Uint32(decoded[:]))
		if err == nil && candidate.checksum(f.seed) == binary.BigEndian.Uint32(decoded[4:]) {
			f.places[candidate] = place
		}
		data = data[at+len(secretPrefix):]
	}
}

// scanner scans a stream, in which a secret may lie across two writes.
type scanner struct {
	found *findings
	place string
	tail  []byte
}

func (s *scanner) Write(data []byte) (int, error) {
	joined := slices.Concat(s.tail, data)
	s.found.scan(s.place, joined)
	s.tail = joined[:copy(joined, joined[max(0, len(joined)-secretLength):])]
	return len(data), nil
}

// secretTally is what the search of one store has shown.
type secretTally struct {
	// controls counts the secrets of what was not deleted that the store must hold, and missed those not found there.
	controls, missed int
	// leftovers counts the secrets that were found and must not be there.
	leftovers int
	examples  []string
}

// checkSecrets compares what was found in each store with what the first groups of the script have planted.
// A search that misses a secret which must be there proves nothing, so that fails too.
func checkSecrets(s script, groups int, control secret, found map[string]*findings) map[string]*secretTally {
	tallies := map[string]*secretTally{}
	for _, store := range stores {
		tallies[store] = new(secretTally)
	}
	require := func(planted secret, stores ...string) {
		for _, store := range stores {
			tally := tallies[store]
			tally.controls++
			if _, has := found[store].places[planted]; !has {
				tally.missed++
				tally.addExample(tally.missed, fmt.Sprint(planted, " was not found"))
			}
		}
	}
	forbid := func(planted secret, stores ...string) {
		for _, store := range stores {
			if place, has := found[store].places[planted]; has {
				tally := tallies[store]
				tally.leftovers++
				tally.addExample(tally.leftovers, fmt.Sprint(planted, " is in ", place))
			}
		}
	}

	require(control, inKafka, inLogs)
	for number := range groups * groupStories {
		planted := s.story(number).secrets(s.acts.of(number))
		for _, secret := range slices.Sorted(maps.Keys(planted)) {
			if planted[secret] == nil {
				forbid(secret, stores...)
				continue
			}
			require(secret, planted[secret]...)
			// No payload belongs in a log, deleted or not.
			forbid(secret, inLogs)
		}
	}
	return tallies
}

func (t *secretTally) addExample(count int, example string) {
	if count <= maxExamples {
		t.examples = append(t.examples, example)
	}
}

// secrets returns each secret of the story with the stores that must hold it. One that is deleted has none.
func (s *story) secrets(done acts) map[secret][]string {
	stored := []string{inTables, inFiles, inObjects}
	planted := map[secret][]string{traceSecret(s.number): stored}
	if s.hasMedium {
		planted[traceSecret(s.number)] = slices.Concat(stored, []string{inMedia})
	}
	for i, score := range s.scores {
		switch {
		case score.id == done.deletedScore:
			planted[scoreSecret(s.number, i)] = nil
		case score.refused:
			planted[scoreSecret(s.number, i)] = []string{inObjects, inDeadLetters}
		default:
			planted[scoreSecret(s.number, i)] = stored
		}
	}
	if done.deleted {
		for secret := range planted {
			planted[secret] = nil
		}
	}
	return planted
}

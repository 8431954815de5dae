package tokens

import (
	"bytes"
	"compress/gzip"
	_ "embed" // for Claude's vocabulary
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"io"
	"math"
	"math/bits"
	"sync"

	"github.com/pkoukk/tiktoken-go-loader/assets"
)

// noRank is the rank of bytes that are no token. Lower ranks merge first.
const noRank = math.MaxUint32

// vocabulary finds the rank of a token. Unlike a map of strings, it is compact and gives the collector nothing to scan.
type vocabulary struct {
	// The token of rank r is text[starts[r]:starts[r+1]].
	text   string
	starts []uint32
	// slots is a hash table with linear probing. The low rankBits of a slot hold a rank plus 1, and the other bits hold
	// more of the hash.
	slots []uint32
	seed  maphash.Seed
	// pairs holds the ranks of two-byte tokens, with which every merge starts.
	pairs [1 << 16]uint32
}

const (
	rankBits = 18
	rankMask = 1<<rankBits - 1
)

// newVocabulary takes tokens in order of rank, each after its length as a varint.
func newVocabulary(packed []byte) *vocabulary {
	v := &vocabulary{starts: []uint32{0}, seed: maphash.MakeSeed()}
	var text []byte
	for len(packed) > 0 {
		length, start := binary.Uvarint(packed)
		end := start + int(length)
		text, packed = append(text, packed[start:end]...), packed[end:]
		v.starts = append(v.starts, uint32(len(text)))
	}
	v.text = string(text)
	v.slots = make([]uint32, 2<<bits.Len(uint(len(v.starts))))
	for i := range v.pairs {
		v.pairs[i] = noRank
	}
	for rank := range uint32(len(v.starts) - 1) {
		token := v.token(rank)
		at, tag := v.place(token)
		for v.slots[at] != 0 {
			at = (at + 1) & (len(v.slots) - 1)
		}
		v.slots[at] = tag | (rank + 1)
		if len(token) == 2 {
			v.pairs[pairIndex(token)] = rank
		}
	}
	return v
}

func pairIndex(text string) uint16 { return uint16(text[0])<<8 | uint16(text[1]) }

func (v *vocabulary) token(rank uint32) string { return v.text[v.starts[rank]:v.starts[rank+1]] }

func (v *vocabulary) place(token string) (slot int, tag uint32) {
	hash := maphash.String(v.seed, token)
	return int(hash>>33) & (len(v.slots) - 1), uint32(hash) &^ rankMask
}

func (v *vocabulary) rank(token string) uint32 {
	for at, tag := v.place(token); v.slots[at] != 0; at = (at + 1) & (len(v.slots) - 1) {
		if rank := v.slots[at]&rankMask - 1; v.slots[at]&^rankMask == tag && v.token(rank) == token {
			return rank
		}
	}
	return noRank
}

// openAIVocabulary loads a file of tiktoken's, whose lines are a token in base64 and its rank, in ascending order.
func openAIVocabulary(name string) func() *vocabulary {
	return sync.OnceValue(func() *vocabulary {
		var packed, token []byte
		for line := range bytes.Lines(builtIn(assets.Assets.ReadFile(name + ".tiktoken"))) {
			encoded, _, _ := bytes.Cut(line, []byte(" "))
			token = builtIn(base64.StdEncoding.AppendDecode(token[:0], encoded))
			packed = append(binary.AppendUvarint(packed, uint64(len(token))), token...)
		}
		return newVocabulary(packed)
	})
}

// claudeFile is what newVocabulary takes, gzipped. The program in ./generate writes it.
//
//go:embed claude.vocab.gz
var claudeFile []byte

var claudeVocabulary = sync.OnceValue(func() *vocabulary {
	return newVocabulary(builtIn(io.ReadAll(builtIn(gzip.NewReader(bytes.NewReader(claudeFile))))))
})

// builtIn passes on the result of reading data that is compiled in, which fails only in a broken build.
func builtIn[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Errorf("read a built-in vocabulary: %w", err))
	}
	return value
}

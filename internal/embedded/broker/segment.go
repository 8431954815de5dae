package broker

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	recordsSuffix = ".dat"
	indexSuffix   = ".idx"
)

// segment is a file of record batches in Kafka's wire format. It is named after its first offset.
type segment struct {
	Base int64 `json:"base_offset"`
	Size int64 `json:"size"`
}

func (s segment) path(partitionDir, suffix string) string {
	return filepath.Join(partitionDir, strconv.FormatInt(s.Base, 10)+suffix)
}

// listSegments returns a partition's segments in the order of their offsets.
func listSegments(partitionDir string) (segments []segment, err error) {
	entries, err := os.ReadDir(partitionDir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		name, hasRecords := strings.CutSuffix(entry.Name(), recordsSuffix)
		base, err := strconv.ParseInt(name, 10, 64)
		if !hasRecords || err != nil {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return nil, err
		}
		segments = append(segments, segment{Base: base, Size: info.Size()})
	}
	slices.SortFunc(segments, func(a, b segment) int { return cmp.Compare(a.Base, b.Base) })
	return segments, nil
}

// batchHeader is the start of a record batch, as Kafka's protocol defines it.
type batchHeader struct {
	FirstOffset int64
	// Length counts the bytes after it.
	Length      int32
	LeaderEpoch int32
	Magic       int8
	// Checksum covers all that follows it.
	Checksum        uint32
	Attributes      int16
	LastOffsetDelta int32
}

// These are positions in a batch.
const (
	afterLength   = 12
	afterChecksum = 21
	afterHeader   = 27
	firstRecord   = 61
)

var (
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	errTornBatch = errors.New("the batch is cut short or damaged")
)

// intactPart describes a segment up to its first torn batch.
type intactPart struct {
	size int64
	last batchHeader
}

// scanSegment reads a segment through a small buffer, and checks each batch.
func scanSegment(path string) (intact intactPart, err error) {
	file, err := os.Open(path)
	if err != nil {
		return intact, err
	}
	defer func() { _ = file.Close() }()
	reader := bufio.NewReaderSize(file, 256<<10)
	for {
		header, err := checkBatch(reader)
		if errors.Is(err, io.EOF) || errors.Is(err, errTornBatch) {
			return intact, nil
		}
		if err != nil {
			return intact, err
		}
		intact.size += afterLength + int64(header.Length)
		intact.last = header
	}
}

// checkBatch reads past one batch. The error is io.EOF if the file ends before the batch does.
func checkBatch(reader *bufio.Reader) (header batchHeader, err error) {
	start, err := reader.Peek(afterHeader)
	if err != nil {
		return header, err
	}
	_, _ = binary.Decode(start, binary.BigEndian, &header) // This fails only if start is too short.
	size := afterLength + int(header.Length)
	if size < firstRecord {
		return header, errTornBatch
	}
	_, _ = reader.Discard(afterChecksum) // These bytes are in the buffer.
	var checksum uint32
	for left := size - afterChecksum; left > 0; {
		piece, err := reader.Peek(min(left, reader.Size()))
		if err != nil {
			return header, err
		}
		checksum = crc32.Update(checksum, castagnoli, piece)
		_, _ = reader.Discard(len(piece))
		left -= len(piece)
	}
	if checksum != header.Checksum {
		return header, errTornBatch
	}
	return header, nil
}

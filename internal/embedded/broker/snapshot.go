package broker

import (
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const snapshotName = "snapshot.json"

// snapshot is the file in which kfake describes a partition when it stops cleanly, with the fields that matter here.
//
// If the file matches the partition's segments, kfake loads them one at a time. If not, as after a crash, it holds all
// of them in memory at once, to look for transactions. The pipeline has none, so it can write the file itself.
type snapshot struct {
	Version   int       `json:"version"`
	Start     int64     `json:"log_start_offset"`
	End       int64     `json:"high_watermark"`
	StableEnd int64     `json:"last_stable_offset"`
	Epoch     int32     `json:"epoch"`
	CreatedAt time.Time `json:"created_at"`
	Segments  []segment `json:"segments"`
}

// snapshotPartitions gives each partition under dir a snapshot that matches its segments. A failure is only logged,
// because the broker can open the partition without one, and must also start on a full disk.
func snapshotPartitions(dir string, log *slog.Logger) {
	folder := filepath.Join(dir, "partitions")
	partitions, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		log.Warn("embedded Kafka: cannot list the partitions", "error", err)
	}
	for _, partition := range partitions {
		log := log.With("partition", partition.Name())
		if err := snapshotPartition(filepath.Join(folder, partition.Name()), log); err != nil {
			log.Warn("embedded Kafka: cannot write a snapshot, so the start may take much memory", "error", err)
		}
	}
}

func snapshotPartition(partitionDir string, log *slog.Logger) error {
	path := filepath.Join(partitionDir, snapshotName)
	segments, err := listSegments(partitionDir)
	if err != nil {
		return err
	}
	if len(segments) == 0 {
		// Such a partition begins again at offset 0. Its old snapshot must not match the segments that it gets then.
		return os.RemoveAll(path)
	}
	if slices.Equal(readSnapshot(path).Segments, segments) {
		return nil
	}
	repaired, err := repair(partitionDir, segments, log)
	if err != nil {
		return err
	}
	text, err := json.Marshal(repaired)
	if err != nil {
		return err
	}
	// If a crash tears this file, it matches nothing and is written again.
	return os.WriteFile(path, text, 0o600)
}

// readSnapshot returns an empty snapshot for one that is missing or torn.
func readSnapshot(path string) (read snapshot) {
	text, err := os.ReadFile(path)
	if err != nil || json.Unmarshal(text, &read) != nil {
		return snapshot{}
	}
	return read
}

// repair cuts off the segments' torn ends, removes those that are empty, and describes what is left.
//
// The log starts with its first segment, so records that were deleted from that segment come back. An old snapshot
// may know a later start, but it may also be from before the offsets began again, and would then hide live records.
func repair(partitionDir string, segments []segment, log *slog.Logger) (snapshot, error) {
	repaired := snapshot{Version: 1, CreatedAt: time.Now()}
	for i, s := range segments {
		intact, err := cutTornEnd(partitionDir, s, log)
		if err != nil {
			return snapshot{}, err
		}
		s.Size = intact.size
		switch {
		case s.Size > 0:
			repaired.Segments = append(repaired.Segments, s)
			repaired.End = intact.last.FirstOffset + int64(intact.last.LastOffsetDelta) + 1
			repaired.Epoch = intact.last.LeaderEpoch
		case i == len(segments)-1 && len(repaired.Segments) == 0:
			// No record is left, and only this file's name says where the log ends.
			repaired.Segments = append(repaired.Segments, s)
			repaired.End = s.Base
		default:
			if err := removeSegment(partitionDir, s); err != nil {
				return snapshot{}, err
			}
		}
	}
	repaired.Start = repaired.Segments[0].Base
	repaired.StableEnd = repaired.End
	return repaired, nil
}

// cutTornEnd leaves the segment's index alone, because kfake shortens that to the batches that it finds.
func cutTornEnd(partitionDir string, s segment, log *slog.Logger) (intactPart, error) {
	path := s.path(partitionDir, recordsSuffix)
	intact, err := scanSegment(path)
	if err != nil || intact.size == s.Size {
		return intact, err
	}
	log.Warn("embedded Kafka: cutting off a segment's torn end", "segment", s.Base, "bytes", s.Size-intact.size)
	return intact, os.Truncate(path, intact.size)
}

func removeSegment(partitionDir string, s segment) error {
	if err := os.RemoveAll(s.path(partitionDir, indexSuffix)); err != nil {
		return err
	}
	return os.Remove(s.path(partitionDir, recordsSuffix))
}

// Package output keeps what containers print, and passes it on to the provider's log and to attached clients.
package output

import (
	"bytes"
	"encoding/binary"
	"os"
	"slices"
	"sync"
	"time"
)

// A log is a series of numbered chunks. The newest is in memory, and the others take turns in the slots of one file.
// So a flood takes a fixed amount of disk, and a full disk costs old output, and never the last lines.
const (
	chunkBytes = 128 << 10
	// slots hold a little more than the 10 MiB that a kubelet keeps.
	slots = 96
	// A record is a time, a length, and that much text.
	headerBytes = 8 + 4
	// longLineBytes is the length from which a line may be split between two chunks.
	longLineBytes = 4 << 10
)

// Log is the output of one run of a container.
type Log struct {
	dir string

	mu sync.Mutex
	// file has no name, so a workload cannot delete it. It is nil until the first chunk is full.
	file *os.File
	// lengths has the size of the chunk in each slot, or zero if that could not be written.
	lengths [slots]int
	// newest is the number of the chunk in memory.
	newest  int
	pending []byte
	closed  bool
	// grown is closed at the next change. It is nil while nobody waits.
	grown chan struct{}
}

// NewLog takes the folder on whose disk the log may lie.
func NewLog(dir string) *Log { return &Log{dir: dir} }

// add fills each chunk, so that how much the log keeps does not depend on the size of the reads.
func (l *Log) add(at time.Time, text []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(text) > 0 {
		room := chunkBytes - len(l.pending) - headerBytes
		if len(text) > room && room < longLineBytes {
			l.seal()
			continue
		}
		record := linesWithin(text, room)
		l.pending = binary.BigEndian.AppendUint64(l.pending, uint64(at.UnixNano()))
		l.pending = binary.BigEndian.AppendUint32(l.pending, uint32(len(record)))
		l.pending = append(l.pending, record...)
		text = text[len(record):]
	}
	l.wake()
}

// linesWithin returns as much of a text as fits, up to the end of a line if there is one.
func linesWithin(text []byte, room int) []byte {
	if len(text) <= room {
		return text
	}
	end := bytes.LastIndexByte(text[:room], '\n')
	if end < 0 {
		return text[:room]
	}
	return text[:end+1]
}

func (l *Log) seal() {
	if l.file == nil {
		if file, err := os.CreateTemp(l.dir, "log-"); err == nil {
			_ = os.Remove(file.Name())
			l.file = file
		}
	}
	slot := l.newest % slots
	l.lengths[slot] = len(l.pending)
	if _, err := l.file.WriteAt(l.pending, int64(slot)*chunkBytes); err != nil {
		l.lengths[slot] = 0
	}
	l.newest++
	l.pending = l.pending[:0]
}

func (l *Log) wake() {
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
}

// Close says that the run has ended. The log can still be read.
func (l *Log) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.wake()
}

// Discard frees the log's disk.
func (l *Log) Discard() {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.file.Close()
}

// position is a place between two records.
type position struct {
	chunk  int
	offset int
}

// piece is the rest of a chunk.
type piece struct {
	records []byte
	// lost means that the chunk was overwritten, or never written.
	lost bool
	next position
	// last means that nothing follows for now. Then grown is closed once something does, or is nil if the run has ended.
	last  bool
	grown <-chan struct{}
}

func (l *Log) read(from position) piece {
	l.mu.Lock()
	defer l.mu.Unlock()
	if from.chunk == l.newest {
		if l.grown == nil && !l.closed {
			l.grown = make(chan struct{})
		}
		end := position{chunk: l.newest, offset: len(l.pending)}
		return piece{records: slices.Clone(l.pending[from.offset:]), next: end, last: true, grown: l.grown}
	}
	if oldest := l.newest - slots; from.chunk < oldest {
		return piece{lost: true, next: position{chunk: oldest}}
	}

	slot := from.chunk % slots
	next := position{chunk: from.chunk + 1}
	records := make([]byte, l.lengths[slot])
	if _, err := l.file.ReadAt(records, int64(slot)*chunkBytes); err != nil || len(records) == 0 {
		return piece{lost: true, next: next}
	}
	return piece{records: records[from.offset:], next: next}
}

func (l *Log) newestChunk() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.newest
}

// each yields the time and the text of each record.
func (p piece) each(yield func(time.Time, []byte) bool) {
	for rest := p.records; len(rest) >= headerBytes; {
		at := time.Unix(0, int64(binary.BigEndian.Uint64(rest)))
		end := min(headerBytes+int(binary.BigEndian.Uint32(rest[8:])), len(rest))
		if !yield(at, rest[headerBytes:end]) {
			return
		}
		rest = rest[end:]
	}
}

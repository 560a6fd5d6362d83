package sources

import (
	"bytes"
	"encoding/binary"

	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/storage/memory"
)

// unpack reads a packfile's objects into memory. It checks their size first, as a small pack can hold gigabytes.
func unpack(pack []byte) (*memory.Storage, error) {
	if err := checkUnpackedSize(pack); err != nil {
		return nil, err
	}
	objects := memory.NewStorage()
	if err := packfile.UpdateObjectStorage(objects, bytes.NewReader(pack)); err != nil {
		return nil, err
	}
	return objects, nil
}

func checkUnpackedSize(pack []byte) error {
	scanner := packfile.NewScanner(bytes.NewReader(pack))
	_, count, err := scanner.Header()
	if err != nil {
		return err
	}
	if count > maxEntries {
		return errRevisionTooLarge
	}

	// Each size is capped before it is added, so that the total cannot overflow.
	var total uint64
	for range count {
		header, err := scanner.NextObjectHeader()
		if err != nil {
			return err
		}
		total += min(uint64(header.Length), maxUnpacked+1)

		if total <= maxUnpacked && header.Type.IsDelta() {
			size, err := deltaResultSize(scanner)
			if err != nil {
				return err
			}
			total += min(size, maxUnpacked+1)
		}
		if total > maxUnpacked {
			return errRevisionTooLarge
		}
	}
	return nil
}

// deltaResultSize reads the delta that the scanner is at, and returns the size of the object that it makes.
func deltaResultSize(scanner *packfile.Scanner) (uint64, error) {
	var delta bytes.Buffer
	if _, _, err := scanner.NextObject(&delta); err != nil {
		return 0, err
	}

	// A delta begins with the size of its base, and then that of its result.
	// A malformed one fails later, when it is applied.
	_, _ = binary.ReadUvarint(&delta)
	size, _ := binary.ReadUvarint(&delta)
	return size, nil
}

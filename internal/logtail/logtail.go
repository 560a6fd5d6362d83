// Package logtail finds the last lines of a log, as kubectl logs --tail asks for them.
package logtail

import (
	"bytes"
	"io"
)

// chunkSize is how much of the log is read at a time.
const chunkSize = 32 << 10

// Seek moves to the start of the last lines of a log, or to the start of the log if it has
// fewer. It reads backwards from the end, so its cost does not grow with the log's size.
func Seek(log io.ReadSeeker, lines int) error {
	size, err := log.Seek(0, io.SeekEnd)
	if err != nil || lines == 0 {
		return err
	}

	offset, err := startOfLastLines(log, size, lines)
	if err != nil {
		return err
	}
	_, err = log.Seek(offset, io.SeekStart)
	return err
}

func startOfLastLines(log io.ReadSeeker, size int64, lines int) (int64, error) {
	buffer := make([]byte, chunkSize)
	// The last byte is skipped. It belongs to the last line, whether or not it is a newline.
	end := size - 1
	for end > 0 {
		start := max(0, end-chunkSize)
		chunk := buffer[:end-start]
		if _, err := log.Seek(start, io.SeekStart); err != nil {
			return 0, err
		}
		if _, err := io.ReadFull(log, chunk); err != nil {
			return 0, err
		}

		newline := bytes.LastIndexByte(chunk, '\n')
		for newline >= 0 {
			lines--
			if lines == 0 {
				return start + int64(newline) + 1, nil
			}
			newline = bytes.LastIndexByte(chunk[:newline], '\n')
		}
		end = start
	}
	return 0, nil
}

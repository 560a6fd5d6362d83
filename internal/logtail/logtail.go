// Package logtail finds the last lines of a log.
package logtail

import "io"

// Seek moves to the start of the last lines of a log, reading it from the end.
func Seek(log io.ReadSeeker, lines int) error {
	size, err := log.Seek(0, io.SeekEnd)
	if err != nil || lines == 0 {
		return err
	}
	buffer := make([]byte, 32<<10)
	// The last byte belongs to the last line, newline or not.
	for end := size - 1; end > 0; {
		start := max(0, end-int64(len(buffer)))
		chunk := buffer[:end-start]
		if _, err := log.Seek(start, io.SeekStart); err != nil {
			return err
		}
		if _, err := io.ReadFull(log, chunk); err != nil {
			return err
		}
		for i := len(chunk) - 1; i >= 0; i-- {
			if chunk[i] != '\n' {
				continue
			}
			if lines--; lines == 0 {
				_, err := log.Seek(start+int64(i)+1, io.SeekStart)
				return err
			}
		}
		end = start
	}
	_, err = log.Seek(0, io.SeekStart)
	return err
}

package focus

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	bufferSize = 64 << 10
	// maxRowSize stops a quote that is never closed from taking the rest of the file into memory.
	maxRowSize = 1 << 20
)

var errRowTooLong = errors.New("a row is longer than the limit of 1 MiB: it may have a quote that is never closed")

// text is a file's content, unpacked and in UTF-8.
type text struct {
	lines *bufio.Reader
	// allowance is how much more the current row may read.
	allowance *allowance
}

func open(file io.Reader) (text, error) {
	content, err := unpack(bufio.NewReaderSize(file, bufferSize))
	if err != nil {
		return text{}, err
	}
	decoded := bufio.NewReaderSize(transform.NewReader(content, unicode.BOMOverride(transform.Nop)), bufferSize)

	limited := &allowance{source: decoded, left: maxRowSize}
	// The reader that this comes from repeats any error.
	beginning, _ := decoded.Peek(bufferSize)
	if !bytes.Contains(beginning, []byte("\n")) {
		limited.source = macLines{decoded}
	}
	return text{lines: bufio.NewReaderSize(limited, bufferSize), allowance: limited}, nil
}

func (t text) startRow() { t.allowance.left = maxRowSize }

// unpack goes by the file's first bytes, as a browser may unpack a download and keep its name.
func unpack(file *bufio.Reader) (io.Reader, error) {
	magic, err := file.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		unpacked, err := gzip.NewReader(file)
		if err != nil {
			return nil, fmt.Errorf("its gzip header is broken: %w", err)
		}
		return unpacked, nil
	case string(magic) == "PAR1":
		return nil, errors.New("the file is Parquet: export the bill as CSV")
	case string(magic) == "PK\x03\x04":
		return nil, errors.New("the file is a workbook or a zip archive: save it as CSV, or unpack it")
	default:
		return file, nil
	}
}

// allowance is a reader that fails once it has given what is left.
type allowance struct {
	source io.Reader
	left   int
}

func (a *allowance) Read(buffer []byte) (int, error) {
	if a.left <= 0 {
		return 0, errRowTooLong
	}
	count, err := a.source.Read(buffer)
	a.left -= count
	return count, err
}

// macLines reads a file whose lines end in a carriage return alone, as Excel for Mac can save it.
type macLines struct {
	io.Reader
}

func (m macLines) Read(buffer []byte) (int, error) {
	count, err := m.Reader.Read(buffer)
	for i, char := range buffer[:count] {
		if char == '\r' {
			buffer[i] = '\n'
		}
	}
	return count, err
}

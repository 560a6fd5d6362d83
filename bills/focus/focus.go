// Package focus reads a bill in the CSV form of FOCUS, the FinOps Open Cost and Usage Specification. It takes
// a file as a cloud exports it or as a spreadsheet saves it, and needs the same memory whatever its size.
package focus

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/nebula-gitops/nebula/bills"
)

// rowsPerCheck is how many rows are read between two looks at the context.
const rowsPerCheck = 4096

// Read calls visit with the line of each row. An empty file has none, as a cloud leaves such files among an export's.
// A fault may show only at the end of the file, so after an error the lines must be dropped.
func Read(ctx context.Context, file io.Reader, visit func(bills.Line) error) error {
	text, err := open(file)
	if err != nil {
		return err
	}
	header, err := findHeader(text.lines)
	if errors.Is(err, errEmpty) {
		return nil
	}
	if err != nil {
		return explain(err)
	}

	records := newCSVReader(text.lines, header.delimiter)
	rows := newRowReader(header)
	for count := 0; ; count++ {
		if count%rowsPerCheck == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		text.startRow()
		cells, err := records.Read()
		if errors.Is(err, io.EOF) {
			return rows.numbers.checkMarks()
		}
		if malformed, ok := errors.AsType[*csv.ParseError](err); ok {
			return fmt.Errorf("line %d: %w: the file may be cut off", header.line+malformed.StartLine, malformed.Err)
		}
		if err != nil {
			return explain(err)
		}

		lineNumber, _ := records.FieldPos(0)
		lineNumber += header.line
		if err := rows.read(cells, lineNumber, visit); err != nil {
			return fmt.Errorf("line %d: %w", lineNumber, err)
		}
	}
}

func newCSVReader(text io.Reader, delimiter rune) *csv.Reader {
	reader := csv.NewReader(text)
	reader.Comma = delimiter
	reader.FieldsPerRecord = -1
	reader.TrimLeadingSpace = delimiter != '\t'
	reader.ReuseRecord = true
	return reader
}

func explain(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the file is cut off")
	}
	return err
}

func allBlank(cells []string) bool {
	for _, cell := range cells {
		if strings.TrimSpace(cell) != "" {
			return false
		}
	}
	return true
}

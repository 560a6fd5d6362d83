// Package sheet reads and edits CSV files as people and spreadsheets save them.
// It works out a file's delimiter and header row, and reads numbers, booleans
// and dates in their common local forms. It refuses a value that is ambiguous.
package sheet

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the size of the largest file that Read accepts, in bytes.
const MaxSize = 1 << 20

// Columns names the columns that the caller expects. A file may have others too.
type Columns struct {
	// Known has every column that the caller reads.
	Known []string
	// Required has the two or more known columns by which the header row is recognized.
	Required []string
	// Price is the required column in which an unquoted decimal comma is likely.
	Price string
}

// Sheet is a parsed CSV file. It keeps the file's text, so that Encode can preserve its form.
type Sheet struct {
	// Records has the rows below the header, without blank rows and comments.
	Records []*Record

	// onLine has the records that were read, by their first line.
	onLine   map[int]*Record
	columns  Columns
	header   header
	original []byte
	// lines is the whole file, decoded.
	lines []string
	// widened means that Set has added a column.
	widened bool
}

// Record is one row of a Sheet.
type Record struct {
	// Line is where the record starts, counted from 1. It is 0 for an appended record.
	Line int

	// lastLine differs from Line if a cell has a line break.
	lastLine int
	cells    []string
	edited   bool
}

// Read parses a file in UTF-8, or in UTF-16 with a byte order mark. It leaves any other
// bytes as they are, so a note in an older encoding survives an edit.
func Read(data []byte, columns Columns) (*Sheet, error) {
	if len(data) > MaxSize {
		return nil, errors.New("the file is larger than the limit of 1 MiB")
	}

	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(decoded))
	lines := strings.Split(text, "\n")

	header, err := findHeader(lines, columns)
	if err != nil {
		return nil, err
	}
	if err := checkTitle(lines[:header.line-1]); err != nil {
		return nil, err
	}
	records, err := readRecords(lines, header, len(columns.Required))
	if err != nil {
		return nil, err
	}

	onLine := map[int]*Record{}
	for _, record := range records {
		onLine[record.Line] = record
	}
	return &Sheet{
		Records:  records,
		onLine:   onLine,
		columns:  columns,
		header:   header,
		original: data,
		lines:    lines,
	}, nil
}

func readRecords(lines []string, header header, requiredCells int) ([]*Record, error) {
	// Blank lines replace the header and all above it, so that errors have the file's own line numbers.
	var body strings.Builder
	body.WriteString(strings.Repeat("\n", header.line))
	for _, line := range lines[header.line:] {
		firstCell, _, _ := strings.Cut(line, string(header.delimiter))
		if mayBeValue(strings.TrimSpace(firstCell)) {
			// The reader drops every line that begins with a #, and isComment must decide on this one.
			body.WriteString(" ")
		}
		body.WriteString(line + "\n")
	}
	reader := newReader(body.String(), header.delimiter)
	reader.Comment = '#'

	var records []*Record
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return records, nil
		}
		if malformed, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, fmt.Errorf("line %d: %w", malformed.StartLine, malformed.Err)
		}

		lineBreaks := strings.Count(strings.Join(cells, ""), "\n")
		for i, cell := range cells {
			cells[i] = strings.TrimSpace(cell)
		}
		// A spreadsheet pads blank rows with delimiters, and quotes comments.
		if allEmpty(cells) || isComment(cells, requiredCells) {
			continue
		}

		line, _ := reader.FieldPos(0)
		if rowNumber.MatchString(cells[0]) {
			return nil, fmt.Errorf("line %d: %q may begin a row or a comment: remove the #, or put a space after it", line, cells[0])
		}
		records = append(records, &Record{Line: line, lastLine: line + lineBreaks, cells: cells})
	}
}

func newReader(text string, delimiter rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma = delimiter
	reader.FieldsPerRecord = -1
	reader.TrimLeadingSpace = delimiter != '\t'
	return reader
}

func allEmpty(cells []string) bool {
	return strings.Join(cells, "") == ""
}

// Headings returns the names of the sheet's columns, known or not.
func (s *Sheet) Headings() []string {
	return s.header.names
}

// Cell returns a record's text in a column, or "" if the sheet or the record lacks that column.
func (s *Sheet) Cell(record *Record, column string) string {
	index, found := s.header.indexes[column]
	if !found {
		return ""
	}
	return record.At(index)
}

// At returns the text under the heading with this index, or "" if the record ends before it.
func (r *Record) At(index int) string {
	if index >= len(r.cells) {
		return ""
	}
	return r.cells[index]
}

// Width is the number of the record's cells.
func (r *Record) Width() int {
	return len(r.cells)
}

var splitPrice = regexp.MustCompile(`^\$?[0-9]+,[0-9]+$`)

// CheckWidth refuses a record whose cells may have shifted. It accepts one that
// only has more or fewer empty cells at its end than the header has columns.
func (s *Sheet) CheckWidth(record *Record) error {
	cells := record.cells
	names := s.header.names
	priceIndex := s.header.indexes[s.columns.Price]

	// An unknown column is never read, so it would hide the second half of a split price.
	unknownAfterPrice := priceIndex+1 < len(names) && !slices.Contains(s.columns.Known, names[priceIndex+1])
	if len(cells) == len(names) && !unknownAfterPrice {
		return nil
	}

	for _, name := range s.columns.Required {
		if s.header.indexes[name] >= len(cells) {
			return fmt.Errorf("column %s: the row ends before it", name)
		}
	}

	priceAndNext := strings.Join(cells[priceIndex:min(priceIndex+2, len(cells))], ",")
	if s.header.delimiter == ',' && splitPrice.MatchString(priceAndNext) {
		return fmt.Errorf("column %s: %s is ambiguous between commas: write a decimal point", s.columns.Price, priceAndNext)
	}

	if len(cells) > len(names) && !allEmpty(cells[len(names):]) {
		return fmt.Errorf("column %d: the row has more cells than the header's %d", len(cells), len(names))
	}
	return nil
}

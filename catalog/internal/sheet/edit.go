package sheet

import (
	"bytes"
	"encoding/csv"
	"strings"
)

// RecordAt returns the record that starts on a line of the file, or nil.
func (s *Sheet) RecordAt(line int) *Record {
	return s.onLine[line]
}

// Append adds an empty record at the end of the sheet.
func (s *Sheet) Append() *Record {
	record := &Record{edited: true}
	s.Records = append(s.Records, record)
	return record
}

// Set writes a cell. If the sheet lacks the column, Set adds it, unless the text is empty.
func (s *Sheet) Set(record *Record, column, text string) {
	if _, found := s.header.indexes[column]; !found {
		if text == "" {
			return
		}
		s.addColumn(column)
	}

	record.cells = s.padded(record.cells)
	record.cells[s.header.indexes[column]] = text
	record.edited = true
}

func (s *Sheet) addColumn(column string) {
	s.header.indexes[column] = len(s.header.names)
	s.header.names = append(s.header.names, column)
	s.lines[s.header.line-1] += string(s.header.delimiter) + column
	s.widened = true
}

// padded extends cells to the width of the header.
func (s *Sheet) padded(cells []string) []string {
	missing := max(len(s.header.names)-len(cells), 0)
	return append(cells, make([]string, missing)...)
}

// Encode writes the sheet with the comments, the delimiter and the line ends of the original.
// A record that was not edited keeps its text. UTF-16 becomes UTF-8.
func (s *Sheet) Encode() []byte {
	var out bytes.Buffer
	if s.hadByteOrderMark() {
		// A spreadsheet would misread the file without it.
		out.WriteString("\ufeff")
	}

	lines := s.lines
	if lines[len(lines)-1] == "" {
		lines = lines[:len(lines)-1]
	}
	linesDone := 0
	copyLinesThrough := func(last int) {
		for linesDone < last {
			out.WriteString(lines[linesDone] + "\n")
			linesDone++
		}
	}

	writer := csv.NewWriter(&out)
	writer.Comma = s.header.delimiter
	for _, record := range s.Records {
		if !record.edited {
			copyLinesThrough(record.lastLine - 1)
			out.WriteString(lines[record.lastLine-1] + s.newCells(record) + "\n")
			linesDone = record.lastLine
			continue
		}

		if record.Line == 0 {
			copyLinesThrough(len(lines))
		} else {
			copyLinesThrough(record.Line - 1)
		}
		// Writing to memory cannot fail.
		_ = writer.Write(s.padded(record.cells))
		writer.Flush()
		linesDone = max(linesDone, record.lastLine)
	}
	copyLinesThrough(len(lines))

	if bytes.Contains(s.original, []byte("\r")) {
		return bytes.ReplaceAll(out.Bytes(), []byte("\n"), []byte("\r\n"))
	}
	return out.Bytes()
}

// newCells returns the delimiters that give an unedited record the columns that were added.
func (s *Sheet) newCells(record *Record) string {
	if !s.widened {
		return ""
	}
	missing := max(len(s.header.names)-len(record.cells), 0)
	return strings.Repeat(string(s.header.delimiter), missing)
}

// hadByteOrderMark reports whether decoding changed the file's first byte.
func (s *Sheet) hadByteOrderMark() bool {
	firstLine := s.lines[0]
	return firstLine != "" && firstLine[0] != s.original[0]
}

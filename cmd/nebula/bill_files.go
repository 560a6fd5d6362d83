package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"os"
	"regexp"
	"slices"
	"strconv"

	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/bills/focus"
)

// chunkName matches a file of an AWS Data Export, and captures the export's name and the file's number.
var chunkName = regexp.MustCompile(`^(.*)-(00[0-9]{3})\.csv(\.gz)?$`)

// billFile is opened only when its turn comes, as an export can have hundreds.
type billFile struct {
	name string
	open func() (io.ReadCloser, error)
}

func (f billFile) read(ctx context.Context, visit func(bills.Line) error) error {
	content, err := f.open()
	if err != nil {
		return err
	}
	defer content.Close()
	return focus.Read(ctx, content, visit)
}

// findBillFiles takes a file that is named twice only once.
func findBillFiles(names []string, stdin io.Reader) ([]billFile, error) {
	var files []billFile
	var found []os.FileInfo
	for _, name := range names {
		if name == "-" {
			files = append(files, billFile{name: "standard input", open: func() (io.ReadCloser, error) { return io.NopCloser(stdin), nil }})
			continue
		}
		info, err := os.Stat(name)
		if err != nil {
			return nil, err
		}
		if info.IsDir() {
			return nil, fmt.Errorf("%s is a folder: name the files in it", name)
		}
		if !slices.ContainsFunc(found, func(earlier os.FileInfo) bool { return os.SameFile(earlier, info) }) {
			found = append(found, info)
			files = append(files, billFile{name: name, open: func() (io.ReadCloser, error) { return os.Open(name) }})
		}
	}
	return files, checkChunks(names)
}

// checkChunks refuses a part of an export without the one before it, as it would replace what that had.
func checkChunks(names []string) error {
	for _, name := range names {
		parts := chunkName.FindStringSubmatch(name)
		if parts == nil {
			continue
		}
		// The pattern has matched only digits.
		number, _ := strconv.Atoi(parts[2])
		previous := fmt.Sprintf("%s-%05d.csv", parts[1], number-1)
		if number > 1 && !slices.Contains(names, previous) && !slices.Contains(names, previous+".gz") {
			return fmt.Errorf("%s is one part of an export, and %s%s is not among the files: import all its parts together", name, previous, parts[3])
		}
	}
	return nil
}

// sendBillFiles passes the files to send as one multipart stream, in which a lost end shows.
func sendBillFiles(files []billFile, send func(stream io.Reader, boundary string) error) error {
	stream, writer := io.Pipe()
	defer stream.Close()
	parts := multipart.NewWriter(writer)

	readErr := make(chan error, 1)
	go func() {
		readErr <- writeParts(parts, files)
		_ = writer.Close()
	}()
	sendErr := send(stream, parts.Boundary())

	// A file that could not be read here is the cause of the other side's failure.
	select {
	case err := <-readErr:
		if err != nil {
			return err
		}
	default:
	}
	return sendErr
}

func writeParts(parts *multipart.Writer, files []billFile) error {
	for _, file := range files {
		part, err := parts.CreatePart(nil)
		if err != nil {
			return err
		}
		content, err := file.open()
		if err != nil {
			return err
		}
		_, err = io.Copy(part, content)
		if err := errors.Join(err, content.Close()); err != nil {
			return err
		}
	}
	return parts.Close()
}

// receiveBillFiles is the other side of sendBillFiles. The files must be opened in order.
func receiveBillFiles(names []string, stream io.Reader, boundary string) []billFile {
	parts := multipart.NewReader(stream, boundary)
	next := func() (io.ReadCloser, error) {
		part, err := parts.NextRawPart()
		// A part's own Close would read all the rest of a file that has been refused.
		return io.NopCloser(part), err
	}

	var files []billFile
	for _, name := range names {
		files = append(files, billFile{name: name, open: next})
	}
	return files
}

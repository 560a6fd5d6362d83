package sources

import (
	"errors"
	"io"
	"net/http"
)

// Every size has a limit, because a revision is held in memory, and anyone who
// can open a pull request can write one.
const (
	maxDownload = 64 << 20
	maxUnpacked = 128 << 20
	maxEntries  = 200_000
	maxYAML     = 16 << 20
	// maxFile is as much as one Kubernetes object can hold.
	maxFile = 1 << 20
	// maxObjects keeps a source's inventory small enough for its status.
	maxObjects = 2000
	// maxStaged limits the files of one kustomize build. A base counts each time that it is used.
	maxStaged = 3000
)

var (
	errDownloadTooLarge = errors.New("the download is larger than the limit of 64 MiB")
	errRevisionTooLarge = errors.New("the revision is larger than the limit of 128 MiB, or 200,000 files and folders")
	errYAMLTooLarge     = errors.New("the manifests, with their aliases written out, are larger than the limit of 16 MiB")
	errFileTooLarge     = errors.New("the file is larger than the limit of 1 MiB")
)

// limitedReader fails past its limit. An io.LimitedReader would instead seem to have reached the end.
type limitedReader struct {
	io.ReadCloser
	remaining int64
	tooLarge  error
}

func limitReader(reader io.ReadCloser, limit int64, tooLarge error) io.ReadCloser {
	return &limitedReader{ReadCloser: reader, remaining: limit, tooLarge: tooLarge}
}

func limitDownload(download io.ReadCloser) io.ReadCloser {
	return limitReader(download, maxDownload, errDownloadTooLarge)
}

func (l *limitedReader) Read(into []byte) (int, error) {
	n, err := l.ReadCloser.Read(into)
	l.remaining -= int64(n)
	if l.remaining < 0 {
		return 0, l.tooLarge
	}
	return n, err
}

// limitedTransport limits the body of every response to maxDownload.
type limitedTransport struct {
	next http.RoundTripper
}

func (t limitedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	response.Body = limitDownload(response.Body)
	return response, nil
}

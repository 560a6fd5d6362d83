package ec2

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"time"
)

const (
	// Export is where the account's Data Export is delivered. Its bucket is not in the home region.
	Export = "s3://" + exportBucket + "/" + exportFolder

	exportBucket = "acme-billing"
	exportFolder = "exports/focus"
	exportRegion = "eu-west-1"
	// rowsPerChunk is small, so that an export has several.
	rowsPerChunk = 7
)

// DeliverExport restates each month's bill, as AWS does in the mode that creates new files. It writes each manifest last.
func (s *Server) DeliverExport() {
	s.mu.Lock()
	defer s.mu.Unlock()
	byMonth := map[string][][]string{}
	for _, row := range s.bill() {
		month := row.hour.Format("2006-01")
		byMonth[month] = append(byMonth[month], row.cells(s.settings.ActiveTags))
	}

	refresh := time.Now().UTC().Format("20060102T150405.000000Z")
	for month, rows := range byMonth {
		partition := "BILLING_PERIOD=" + month
		var files []string
		for chunk := range slices.Chunk(rows, rowsPerChunk) {
			name := fmt.Sprintf("data/%s/%s/focus-%05d.csv.gz", partition, refresh, len(files)+1)
			s.putExportFile(name, packRows(chunk))
			files = append(files, Export+"/"+name)
		}
		// A list of strings always encodes.
		manifest, _ := json.Marshal(map[string][]string{"dataFiles": files})
		s.putExportFile("metadata/"+partition+"/"+refresh+"/focus-Manifest.json", manifest)
		s.putExportFile("metadata/"+partition+"/focus-Manifest.json", manifest)
	}
}

func packRows(rows [][]string) []byte {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	// Writing to memory cannot fail.
	_ = csv.NewWriter(zipper).WriteAll(append([][]string{focusColumns}, rows...))
	_ = zipper.Close()
	return packed.Bytes()
}

// PutExportFile writes a file under Export, as the account's owner.
func (s *Server) PutExportFile(name string, content []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.putExportFile(name, content)
}

func (s *Server) putExportFile(name string, content []byte) {
	if !s.hasBucket {
		s.putInS3(exportBucket, []byte("<CreateBucketConfiguration><LocationConstraint>"+exportRegion+"</LocationConstraint></CreateBucketConfiguration>"))
		s.hasBucket = true
	}
	s.putInS3(exportBucket+"/"+exportFolder+"/"+name, content)
}

func (s *Server) putInS3(path string, content []byte) {
	request, err := http.NewRequestWithContext(context.Background(), http.MethodPut, s.motoURL+"/"+path, bytes.NewReader(content))
	s.must(err)
	request.Header = ownerHeader("s3", exportRegion, "application/octet-stream")
	response, err := http.DefaultClient.Do(request)
	s.must(err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		s.t.Errorf("moto answered %s for %s", response.Status, path)
	}
}

// serveS3 lets the manager read what the manual's policy allows, in the bucket's own region.
func (s *Server) serveS3(w http.ResponseWriter, r *http.Request, c call) {
	action := "s3:GetObject"
	if r.URL.Query().Has("list-type") {
		action = "s3:ListBucket"
	}
	refuse := func(status int, code string) {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, usualMessage)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls[c.key+action]++
	w.Header().Set("X-Amz-Bucket-Region", exportRegion)
	switch {
	case c.region != exportRegion:
		refuse(http.StatusMovedPermanently, "PermanentRedirect")
	case r.Method != http.MethodGet || !slices.Contains(s.allowed[c.key], action) || slices.Contains(s.settings.Denied, action):
		refuse(http.StatusForbidden, "AccessDenied")
	default:
		// Moto printed this address itself.
		moto, _ := url.Parse(s.motoURL)
		httputil.NewSingleHostReverseProxy(moto).ServeHTTP(w, r)
	}
}

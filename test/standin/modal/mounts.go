package modal

import (
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nebula-gitops/nebula/internal/container"
)

// blob is an upload to Modal's storage. Its content is nil until that has come.
type blob struct {
	request *pb.BlobCreateRequest
	content []byte
}

// BlobCreate returns a URL that is signed for one content.
func (s *Server) BlobCreate(_ context.Context, r *pb.BlobCreateRequest) (*pb.BlobCreateResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := newID("bl")
	s.blobs[id] = &blob{request: r}
	return pb.BlobCreateResponse_builder{BlobId: id, UploadUrl: new(s.storageURL + "/" + id + "?signature=secret")}.Build(), nil
}

func (s *Server) putBlob(w http.ResponseWriter, r *http.Request) {
	content, _ := io.ReadAll(r.Body)
	sum := md5.Sum(content)
	contentMD5 := base64.StdEncoding.EncodeToString(sum[:])

	s.mu.Lock()
	defer s.mu.Unlock()
	upload := s.blobs[path.Base(r.URL.Path)]
	if upload == nil || r.Method != http.MethodPut || r.Header.Get("Content-MD5") != contentMD5 || upload.request.GetContentMd5() != contentMD5 {
		http.Error(w, "SignatureDoesNotMatch", http.StatusForbidden)
		return
	}
	upload.content = content
}

// MountPutFile says whether Modal has a file, after it has stored any content that came with the call.
func (s *Server) MountPutFile(_ context.Context, r *pb.MountPutFileRequest) (*pb.MountPutFileResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()

	content := r.GetData()
	if upload := s.blobs[r.GetDataBlobId()]; upload != nil {
		content = upload.content
	}
	if content != nil && s.files[r.GetSha256Hex()] == "" {
		if fmt.Sprintf("%x", sha256.Sum256(content)) != r.GetSha256Hex() {
			return nil, status.Error(codes.InvalidArgument, "the content has another hash")
		}
		stored := filepath.Join(s.dir, r.GetSha256Hex())
		if err := os.WriteFile(stored, content, 0o600); err != nil {
			return nil, err
		}
		s.files[r.GetSha256Hex()] = stored
	}
	return pb.MountPutFileResponse_builder{Exists: s.files[r.GetSha256Hex()] != ""}.Build(), nil
}

// MountGetOrCreate makes a mount that lasts as long as its App.
func (s *Server) MountGetOrCreate(_ context.Context, r *pb.MountGetOrCreateRequest) (*pb.MountGetOrCreateResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.liveApp(r.GetAppId()); err != nil {
		return nil, err
	}

	for _, file := range r.GetFiles() {
		if os.Chmod(s.files[file.GetSha256Hex()], fs.FileMode(file.GetMode())) != nil {
			return nil, status.Error(codes.InvalidArgument, "a file was not uploaded")
		}
	}
	s.mounts = append(s.mounts, r.GetFiles())
	return pb.MountGetOrCreateResponse_builder{MountId: fmt.Sprint("mo-", len(s.mounts)-1)}.Build(), nil
}

func (s *Server) bindsOf(sandbox *Sandbox) []container.Bind {
	var binds []container.Bind
	for _, id := range sandbox.Definition.GetMountIds() {
		for _, file := range numbered(s.mounts, id) {
			binds = append(binds, container.Bind{Source: s.files[file.GetSha256Hex()], Target: file.GetFilename(), ReadOnly: true})
		}
	}
	return binds
}

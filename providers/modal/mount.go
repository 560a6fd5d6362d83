package modal

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/internal/remote"
	"github.com/nebula-gitops/nebula/providers"
)

// mountAgent returns the id of a mount that has the agent at protocol.Program. Modal keeps
// files by their checksum, so each version of the agent is uploaded once for a whole workspace.
func (s *session) mountAgent(ctx context.Context, appID string, program providers.AgentProgram) (string, error) {
	stored, err := s.api.MountPutFile(ctx, pb.MountPutFileRequest_builder{Sha256Hex: program.SHA256}.Build())
	if err == nil && !stored.GetExists() {
		err = s.uploadAgent(ctx, program)
	}
	if err != nil {
		return "", fmt.Errorf("upload the agent: %w", err)
	}

	file := pb.MountFile_builder{Filename: protocol.Program, Sha256Hex: program.SHA256, Mode: new(uint32(0o755))}
	mount, err := s.api.MountGetOrCreate(ctx, pb.MountGetOrCreateRequest_builder{
		ObjectCreationType: pb.ObjectCreationType_OBJECT_CREATION_TYPE_ANONYMOUS_OWNED_BY_APP,
		AppId:              appID,
		Files:              []*pb.MountFile{file.Build()},
	}.Build())
	return mount.GetMountId(), err
}

// uploadAgent goes through a blob, as a call takes only a file of under 4 MiB.
func (s *session) uploadAgent(ctx context.Context, program providers.AgentProgram) error {
	content, err := os.ReadFile(program.Path)
	if err != nil {
		return err
	}
	blobID, err := s.uploadBlob(ctx, content)
	if err != nil {
		return err
	}

	stored, err := s.api.MountPutFile(ctx, pb.MountPutFileRequest_builder{Sha256Hex: program.SHA256, DataBlobId: &blobID}.Build())
	if err == nil && !stored.GetExists() {
		return uploadLater("Modal is still storing it")
	}
	return err
}

func (s *session) uploadBlob(ctx context.Context, content []byte) (string, error) {
	md5Sum := md5.Sum(content)
	sha256Sum := sha256.Sum256(content)
	contentMD5 := base64.StdEncoding.EncodeToString(md5Sum[:])
	blob, err := s.api.BlobCreate(ctx, pb.BlobCreateRequest_builder{
		ContentMd5:          contentMD5,
		ContentSha256Base64: base64.StdEncoding.EncodeToString(sha256Sum[:]),
		ContentLength:       int64(len(content)),
	}.Build())
	if err != nil {
		return "", err
	}

	request, err := http.NewRequestWithContext(ctx, http.MethodPut, blob.GetUploadUrl(), bytes.NewReader(content))
	if err != nil {
		return "", errors.New("Modal has named no valid URL for the upload")
	}
	request.Header.Set("Content-Type", "application/octet-stream")
	request.Header.Set("Content-MD5", contentMD5)

	response, err := http.DefaultClient.Do(request)
	if err != nil {
		// The URL is signed, and the error is shown on the Pod.
		return "", uploadLater(remote.Scrub(err, "").Error())
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return "", uploadLater("Modal's storage answered " + response.Status)
	}
	return blob.GetBlobId(), nil
}

// uploadLater has the launch sent again. A failed upload says nothing of the offer, so it must block none.
func uploadLater(cause string) error {
	return &providers.Refusal{Kind: providers.Throttled, Message: "the agent is not uploaded yet: " + cause}
}

package modal

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// signedIn reports whether a call has the API token, and the auth token that every method but AuthTokenGet needs too.
func signedIn(ctx context.Context, method string) bool {
	header := func(name string) []string { return metadata.ValueFromIncomingContext(ctx, name) }
	if !slices.Contains(header("x-modal-token-id"), TokenID) || !slices.Contains(header("x-modal-token-secret"), TokenSecret) {
		return false
	}
	return method == "AuthTokenGet" || len(header("x-modal-auth-token")) > 0
}

// unsignedJWT returns a token that expires in an hour.
func unsignedJWT() string {
	claims := fmt.Appendf(nil, `{"exp":%d}`, time.Now().Add(time.Hour).Unix())
	return "e30." + base64.RawURLEncoding.EncodeToString(claims) + ".unsigned"
}

// AuthTokenGet implements Modal's API.
func (*Server) AuthTokenGet(context.Context, *pb.AuthTokenGetRequest) (*pb.AuthTokenGetResponse, error) {
	return pb.AuthTokenGetResponse_builder{Token: unsignedJWT()}.Build(), nil
}

// EnvironmentGetOrCreate implements Modal's API.
func (s *Server) EnvironmentGetOrCreate(context.Context, *pb.EnvironmentGetOrCreateRequest) (*pb.EnvironmentGetOrCreateResponse, error) {
	settings := pb.EnvironmentSettings_builder{ImageBuilderVersion: "2025.06"}.Build()
	return pb.EnvironmentGetOrCreateResponse_builder{
		EnvironmentId: "en-" + s.address,
		Metadata:      pb.EnvironmentMetadata_builder{Name: "main", Settings: settings}.Build(),
	}.Build(), nil
}

// AppGetOrCreate implements Modal's API.
func (s *Server) AppGetOrCreate(_ context.Context, r *pb.AppGetOrCreateRequest) (*pb.AppGetOrCreateResponse, error) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	if s.apps[r.GetAppName()] == "" {
		if r.GetObjectCreationType() != pb.ObjectCreationType_OBJECT_CREATION_TYPE_CREATE_IF_MISSING {
			return nil, status.Error(codes.NotFound, "App not found")
		}
		s.apps[r.GetAppName()] = newID("ap")
	}
	return pb.AppGetOrCreateResponse_builder{AppId: s.apps[r.GetAppName()]}.Build(), nil
}

// StopApp does what `modal app stop` would, to every App.
func (s *Server) StopApp() {
	s.mu.Lock()
	defer s.unlockAndNotify()
	clear(s.apps)
	for _, sandbox := range s.sandboxes {
		sandbox.finish(pb.GenericResult_GENERIC_STATUS_TERMINATED, 0)
	}
}

// SecretGetOrCreate implements Modal's API.
func (s *Server) SecretGetOrCreate(_ context.Context, r *pb.SecretGetOrCreateRequest) (*pb.SecretGetOrCreateResponse, error) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	s.secrets = append(s.secrets, r.GetEnvDict())
	return pb.SecretGetOrCreateResponse_builder{SecretId: fmt.Sprint("st-", len(s.secrets)-1)}.Build(), nil
}

package modal

import (
	"cmp"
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

// hasToken reports whether a call has the API token, which is all that the SDK sends with a stream.
func hasToken(ctx context.Context) bool {
	header := func(name string) []string { return metadata.ValueFromIncomingContext(ctx, name) }
	return slices.Contains(header("x-modal-token-id"), TokenID) && slices.Contains(header("x-modal-token-secret"), TokenSecret)
}

// signedIn reports whether a unary call also has the auth token, which every method but AuthTokenGet needs.
func signedIn(ctx context.Context, method string) bool {
	return hasToken(ctx) && (method == "AuthTokenGet" || len(metadata.ValueFromIncomingContext(ctx, "x-modal-auth-token")) > 0)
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

// environmentOf returns the environment that a request means. The workspace has one of every name.
func environmentOf(name string) string { return cmp.Or(name, "main") }

func (s *Server) environmentID(name string) string { return "en-" + name + "-" + s.address }

// EnvironmentGetOrCreate implements Modal's API.
func (s *Server) EnvironmentGetOrCreate(
	_ context.Context,
	r *pb.EnvironmentGetOrCreateRequest,
) (*pb.EnvironmentGetOrCreateResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := environmentOf(r.GetDeploymentName())
	settings := pb.EnvironmentSettings_builder{ImageBuilderVersion: s.settings.BuilderVersion}.Build()
	return pb.EnvironmentGetOrCreateResponse_builder{
		EnvironmentId: s.environmentID(name),
		Metadata:      pb.EnvironmentMetadata_builder{Name: name, Settings: settings}.Build(),
	}.Build(), nil
}

// errSpendLimit has the code of a rate limit. Only its text tells the two apart.
var errSpendLimit = status.Error(codes.ResourceExhausted, "Workspace ac-stand-in has exceeded its spend limit")

// SecretGetOrCreate implements Modal's API.
func (s *Server) SecretGetOrCreate(_ context.Context, r *pb.SecretGetOrCreateRequest) (*pb.SecretGetOrCreateResponse, error) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	s.secrets = append(s.secrets, r.GetEnvDict())
	return pb.SecretGetOrCreateResponse_builder{SecretId: fmt.Sprint("st-", len(s.secrets)-1)}.Build(), nil
}

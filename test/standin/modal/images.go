package modal

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc"
)

// Image is an image in a registry.
type Image struct {
	Entrypoint []string
	Cmd        []string
	// Login is user:password if the image is private.
	Login string
}

// builtImage is the result of an image build.
type builtImage struct {
	Image
	// failure is empty if the build succeeded.
	failure string
}

// numbered returns the item that an id such as im-3 stands for, or the zero value if there is none.
func numbered[T any](items []T, id string) T {
	_, number, _ := strings.Cut(id, "-")
	index, err := strconv.Atoi(number)
	if err != nil || index >= len(items) {
		var none T
		return none
	}
	return items[index]
}

// ImageGetOrCreate knows two instructions: FROM, and ENTRYPOINT [], which also drops the base's CMD.
func (s *Server) ImageGetOrCreate(_ context.Context, r *pb.ImageGetOrCreateRequest) (*pb.ImageGetOrCreateResponse, error) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	built := &builtImage{}
	bases := r.GetImage().GetBaseImages()
	for _, command := range r.GetImage().GetDockerfileCommands() {
		name, isFrom := strings.CutPrefix(command, "FROM ")
		switch {
		case isFrom && len(bases) > 0:
			*built = *numbered(s.images, bases[0].GetImageId())
		case isFrom:
			s.pull(built, name, r.GetImage().GetImageRegistryConfig().GetSecretId())
		case command == "ENTRYPOINT []":
			built.Entrypoint = nil
			built.Cmd = nil
		default:
			built.failure = "unknown instruction: " + command
		}
	}

	s.images = append(s.images, built)
	return pb.ImageGetOrCreateResponse_builder{ImageId: fmt.Sprint("im-", len(s.images)-1)}.Build(), nil
}

// pull bases a build on an image from the registry. The build fails if the image is missing, or the secret lacks its login.
func (s *Server) pull(built *builtImage, name, secretID string) {
	secret := numbered(s.secrets, secretID)
	login := secret["REGISTRY_USERNAME"] + ":" + secret["REGISTRY_PASSWORD"]

	found, exists := s.settings.Registry[name]
	built.Image = found
	if !exists || found.Login != "" && found.Login != login {
		built.failure = "pull access denied for " + name
	}
}

// ImageJoinStreaming sends the result of a build, once Settings.Importing lets it finish.
func (s *Server) ImageJoinStreaming(
	r *pb.ImageJoinStreamingRequest,
	stream grpc.ServerStreamingServer[pb.ImageJoinStreamingResponse],
) error {
	result := pb.GenericResult_builder{Status: pb.GenericResult_GENERIC_STATUS_SUCCESS}
	s.await(stream.Context(), func() bool {
		result.Exception = numbered(s.images, r.GetImageId()).failure
		return !s.settings.Importing
	})
	if result.Exception != "" {
		result.Status = pb.GenericResult_GENERIC_STATUS_FAILURE
	}
	return stream.Send(pb.ImageJoinStreamingResponse_builder{Result: result.Build()}.Build())
}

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
	// Files has the absolute paths of files in the image. No volume can be mounted over one.
	Files []string
	// Login is user:password if the image is private.
	Login string
	// Digest tells one image from another under the same name.
	Digest string
}

// builtImage is the result of an image build.
type builtImage struct {
	Image
	// failure is empty if the build succeeded.
	failure string
	builder string
	// name is the registry's, of the image at the bottom.
	name string
}

// defaultArgs returns what a sandbox with no arguments gets. Builders up to 2024.10 ignore the image's CMD.
func (b *builtImage) defaultArgs() []string {
	if b.builder <= "2024.10" {
		return []string{"sleep", "48h"}
	}
	return b.Cmd
}

// recipe is all that Modal's cache goes by. What a tag stands for in the registry is no part of it.
type recipe struct {
	dockerfile string
	baseID     string
	login      string
	builder    string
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

// ImageGetOrCreate returns the cached build of a recipe, unless there is none or the request forces a new one.
func (s *Server) ImageGetOrCreate(ctx context.Context, r *pb.ImageGetOrCreateRequest) (*pb.ImageGetOrCreateResponse, error) {
	s.mu.Lock()
	defer s.unlockAndNotify()
	if _, err := s.liveApp(r.GetAppId()); err != nil {
		return nil, err
	}
	if s.settings.SpendLimited {
		return nil, errSpendLimit
	}

	wanted := s.recipeOf(r)
	id, cached := s.imageCache[wanted]
	if cached && !r.GetForceBuild() {
		return pb.ImageGetOrCreateResponse_builder{ImageId: id}.Build(), nil
	}

	built := s.build(ctx, wanted)
	id = fmt.Sprint("im-", len(s.images))
	s.images = append(s.images, built)
	if built.failure == "" {
		s.imageCache[wanted] = id
	}
	return pb.ImageGetOrCreateResponse_builder{ImageId: id}.Build(), nil
}

func (s *Server) recipeOf(r *pb.ImageGetOrCreateRequest) recipe {
	secret := numbered(s.secrets, r.GetImage().GetImageRegistryConfig().GetSecretId())
	wanted := recipe{
		dockerfile: strings.Join(r.GetImage().GetDockerfileCommands(), "\n"),
		login:      secret["REGISTRY_USERNAME"] + ":" + secret["REGISTRY_PASSWORD"],
		builder:    r.GetBuilderVersion(),
	}
	for _, base := range r.GetImage().GetBaseImages() {
		wanted.baseID = base.GetImageId()
	}
	return wanted
}

// build knows two instructions: FROM, and ENTRYPOINT [], which also drops the base's CMD.
func (s *Server) build(ctx context.Context, wanted recipe) *builtImage {
	built := &builtImage{builder: wanted.builder}
	for command := range strings.SplitSeq(wanted.dockerfile, "\n") {
		name, isFrom := strings.CutPrefix(command, "FROM ")
		switch {
		case isFrom && wanted.baseID != "":
			built.Image = numbered(s.images, wanted.baseID).Image
			built.name = numbered(s.images, wanted.baseID).name
		case isFrom:
			found, exists := s.pull(ctx, name)
			built.Image = found
			built.name = name
			if !exists || found.Login != "" && found.Login != wanted.login {
				built.failure = "pull access denied for " + name
			}
		case command == "ENTRYPOINT []":
			built.Entrypoint = nil
			built.Cmd = nil
		default:
			built.failure = "unknown instruction: " + command
		}
	}
	return built
}

// Builds counts the images that were built, and not taken from the cache.
func (s *Server) Builds() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.images)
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

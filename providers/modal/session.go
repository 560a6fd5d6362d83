package modal

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/modal-labs/modal-client/go"
	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc"
	"k8s.io/utils/clock"

	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/settings"
)

// The keys of the provider's Secret.
const (
	keyTokenID     = "MODAL_TOKEN_ID"
	keyTokenSecret = "MODAL_TOKEN_SECRET"
	keyEnvironment = "MODAL_ENVIRONMENT"
)

// session is the SDK's client for one set of credentials, with what has been looked up through it.
type session struct {
	sdk *sdk.Client
	// api is the generated stubs. It shares the SDK's connection, and so its headers and retries.
	api pb.ModalClientClient
	// account is the id of the Modal environment, which also differs between workspaces.
	account string
	// environment is the name of that environment, or empty for the workspace's default.
	environment string
	clock       clock.PassiveClock
	began       time.Time

	mu sync.Mutex
	// apps goes by their name.
	apps map[string]*apps
	// builds goes by an imageKey or a mountKey.
	builds map[any]*imageBuild
	// endpoints caches the tunnel URLs by sandbox id.
	endpoints map[string]string
}

func signIn(ctx context.Context, values settings.Values, clock clock.PassiveClock) (*session, error) {
	tokenID := values.InSecret(keyTokenID)
	tokenSecret := values.InSecret(keyTokenSecret)
	environment := values.InSecret(keyEnvironment)
	if !values.SecretIsEmpty() && (tokenID == "" || tokenSecret == "") {
		return nil, settings.Fault("Secret nebula-modal needs the keys %s and %s", keyTokenID, keyTokenSecret)
	}

	calls := &interceptor{}
	client, err := sdk.NewClientWithOptions(&sdk.ClientParams{
		TokenID:     tokenID,
		TokenSecret: tokenSecret,
		Environment: environment,
		// By default the SDK waits out throttling without limit.
		MaxThrottleWait:       new(time.Duration(0)),
		Logger:                slog.New(slog.DiscardHandler),
		GRPCUnaryInterceptors: []grpc.UnaryClientInterceptor{calls.intercept},
	})
	if err != nil {
		return nil, settings.Fault("%v", err)
	}

	s := &session{
		sdk:       client,
		clock:     clock,
		began:     clock.Now(),
		apps:      map[string]*apps{},
		builds:    map[any]*imageBuild{},
		endpoints: map[string]string{},
	}
	if err := s.connect(ctx, calls); err != nil {
		s.close()
		return nil, err
	}
	if err := s.identify(ctx, cmp.Or(environment, os.Getenv(keyEnvironment))); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *session) close() { s.sdk.Close() }

// retire closes the client once no call can still be using it. To close it at once would lose the
// reply to a create, and cut off logs and exec, which can last as long as their sandbox.
func (s *session) retire() { time.AfterFunc(maxLifetime, s.close) }

// interceptor sees every unary call that the SDK makes. That is the only way
// to reach the SDK's connection, which the SDK keeps private.
type interceptor struct {
	connection atomic.Pointer[grpc.ClientConn]
	// appRequest shows which environment the SDK has chosen, which it keeps private too.
	appRequest atomic.Pointer[pb.AppGetOrCreateRequest]
}

func (i *interceptor) intercept(
	ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	i.connection.Store(conn)
	if appRequest, ok := request.(*pb.AppGetOrCreateRequest); ok {
		i.appRequest.Store(appRequest)
	}
	err := invoke(ctx, method, request, reply, conn, options...)
	if err != nil && isCreate(request) {
		return createError{cause: err}
	}
	return err
}

// isCreate reports whether a request may make a sandbox or a volume.
func isCreate(request any) bool {
	switch request := request.(type) {
	case *pb.SandboxCreateRequest:
		return true
	case *pb.VolumeGetOrCreateRequest:
		return request.GetObjectCreationType() != pb.ObjectCreationType_OBJECT_CREATION_TYPE_UNSPECIFIED
	default:
		return false
	}
}

// connect makes a first call through the SDK, and builds the stubs on the connection that it used.
func (s *session) connect(ctx context.Context, calls *interceptor) error {
	_, err := s.sdk.Apps.FromName(ctx, sharedAppName, nil)
	err = classify(err)
	connection := calls.connection.Load()
	if connection == nil && ctx.Err() == nil {
		// The SDK sends nothing without credentials.
		return settings.Fault("there are no Modal credentials: put %s and %s in the Secret nebula-modal, or in the environment",
			keyTokenID, keyTokenSecret)
	}
	if err != nil && !errors.Is(err, providers.ErrNotFound) {
		return err
	}
	s.api = pb.NewModalClientClient(connection)
	s.environment = calls.appRequest.Load().GetEnvironmentName()
	return nil
}

// identify sets the session's account to the id of the named environment.
func (s *session) identify(ctx context.Context, environment string) error {
	found, err := s.api.EnvironmentGetOrCreate(ctx, pb.EnvironmentGetOrCreateRequest_builder{DeploymentName: environment}.Build())
	err = classify(err)
	if errors.Is(err, providers.ErrNotFound) {
		return settings.Fault("the Modal workspace has no environment %q", environment)
	}
	s.account = found.GetEnvironmentId()
	return err
}

// storeSecret puts values in an ephemeral Modal secret, and returns its id.
func (s *session) storeSecret(ctx context.Context, values map[string]string) (string, error) {
	secret, err := s.api.SecretGetOrCreate(ctx, pb.SecretGetOrCreateRequest_builder{
		ObjectCreationType: pb.ObjectCreationType_OBJECT_CREATION_TYPE_EPHEMERAL,
		EnvironmentName:    s.environment,
		EnvDict:            values,
	}.Build())
	return secret.GetSecretId(), err
}

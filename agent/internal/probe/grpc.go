package probe

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/nebula-gitops/nebula/agent/protocol"
)

// A gRPC message follows a byte that says whether it is compressed, and its length.
const grpcHeaderBytes = 1 + 4

// serving is a HealthCheckResponse whose one field, the status, is SERVING.
var serving = protowire.AppendVarint(protowire.AppendTag(nil, 1, protowire.VarintType), 1)

// GRPC passes if the health service says SERVING.
func GRPC(ctx context.Context, check protocol.GRPC) error {
	message := protowire.AppendString(protowire.AppendTag(nil, 1, protowire.BytesType), check.Service)
	body := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	url := "http://" + check.Address + "/grpc.health.v1.Health/Check"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}, "User-Agent": {userAgent}}

	transport := &http.Transport{Protocols: new(http.Protocols), DisableKeepAlives: true}
	transport.Protocols.SetUnencryptedHTTP2(true)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
	if err != nil {
		return err
	}

	// A call that fails at once has its status in the header.
	if status := cmp.Or(response.Trailer.Get("Grpc-Status"), response.Header.Get("Grpc-Status")); status != "0" {
		return fmt.Errorf("the health service answered with gRPC status %q", status)
	}
	if len(reply) < grpcHeaderBytes || !bytes.HasPrefix(reply[grpcHeaderBytes:], serving) {
		return errors.New("the service is not SERVING")
	}
	return nil
}

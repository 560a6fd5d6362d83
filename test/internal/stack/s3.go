package stack

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

const (
	s3AccessKey = "nebula"
	s3SecretKey = "nebula-test-key"
)

// S3 is a SeaweedFS server with one bucket, which checks signatures.
type S3 struct {
	*Process
	URL    string
	Bucket string
	API    *s3.Client

	stack *Stack
	args  []string
}

// StartS3 returns once the bucket takes objects.
func (s *Stack) StartS3(ctx context.Context) (*S3, error) {
	portFlags := []string{
		"s3.port", "s3.port.grpc", "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc",
	}
	addresses, err := s.reserve(ctx, len(portFlags))
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(s.Dir, "s3-")
	if err != nil {
		return nil, err
	}
	identities := filepath.Join(dir, "identities.json")
	if err := writeIdentities(identities); err != nil {
		return nil, err
	}

	server := &S3{URL: "http://" + addresses[0].String(), Bucket: "ledgers", stack: s}
	server.args = []string{
		"-logtostderr", "server", "-s3", "-dir=" + dir, "-s3.config=" + identities,
		"-ip=" + s.address().String(), "-ip.bind=" + s.address().String(),
		"-s3.port.iceberg=0", "-s3.localSocket=" + filepath.Join(dir, "s3.sock"), "-filer.localSocket=" + filepath.Join(dir, "filer.sock"),
		"-master.peers=none", "-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=0",
	}
	for i, flag := range portFlags {
		server.args = append(server.args, fmt.Sprintf("-%s=%d", flag, addresses[i].Port))
	}
	server.API = s3.New(s3.Options{
		BaseEndpoint: &server.URL,
		Region:       "us-east-1",
		UsePathStyle: true,
		Credentials:  credentials.NewStaticCredentialsProvider(s3AccessKey, s3SecretKey, ""),
		Retryer:      aws.NopRetryer{},
	})
	return server, server.Restart(ctx)
}

func writeIdentities(path string) error {
	keys := map[string]string{"accessKey": s3AccessKey, "secretKey": s3SecretKey}
	identity := map[string]any{"name": "nebula", "credentials": []any{keys}, "actions": []string{"Admin", "Read", "Write", "List"}}
	content, err := json.Marshal(map[string]any{"identities": []any{identity}})
	if err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o600)
}

// Restart starts the server on its ports and its data. It must not be running.
func (s *S3) Restart(ctx context.Context) error {
	var err error
	s.Process, err = s.stack.Start(ctx, filepath.Join(s.stack.Root, ".tools/s3/bin/weed"), s.args...)
	if err != nil {
		return err
	}
	return s.Await(ctx, func(ctx context.Context) error {
		// The upload shows whether the bucket exists.
		_, _ = s.API.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &s.Bucket})
		_, err := s.API.PutObject(ctx, &s3.PutObjectInput{Bucket: &s.Bucket, Key: new("ready"), Body: strings.NewReader("yes")})
		return err
	})
}

// Settings returns the keys of the Secret nebula-backup for a folder of the bucket.
func (s *S3) Settings(prefix string) map[string]string {
	return map[string]string{
		"NEBULA_BACKUP_URL":     "s3://" + s.Bucket + "/" + prefix,
		"AWS_ENDPOINT_URL":      s.URL,
		"AWS_ACCESS_KEY_ID":     s3AccessKey,
		"AWS_SECRET_ACCESS_KEY": s3SecretKey,
	}
}

// Keys returns those of the first thousand objects with a prefix, in their order.
func (s *S3) Keys(ctx context.Context, prefix string) ([]string, error) {
	page, err := s.API.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: &s.Bucket, Prefix: &prefix})
	if err != nil {
		return nil, err
	}
	var keys []string
	for _, object := range page.Contents {
		keys = append(keys, *object.Key)
	}
	return keys, nil
}

package backups

import (
	"context"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

const (
	// callTimeout bounds each call that moves no copy.
	callTimeout   = 10 * time.Second
	defaultRegion = "us-east-1"
	timeLayout    = "20060102T150405.000Z"
)

// copyName matches the name of a copy: its time, and its ledger's id.
var copyName = regexp.MustCompile(`^(\d{8}T\d{6}\.\d{3}Z)-([0-9a-f]+)\.db\.gz$`)

// storedCopy is one backup in the bucket.
type storedCopy struct {
	takenAt  time.Time
	ledgerID string
}

func (c storedCopy) name() string {
	return c.takenAt.UTC().Format(timeLayout) + "-" + c.ledgerID + ".db.gz"
}

// parseName reports false for an object that is not a copy.
func parseName(name string) (storedCopy, bool) {
	match := copyName.FindStringSubmatch(name)
	if match == nil {
		return storedCopy{}, false
	}
	takenAt, err := time.Parse(timeLayout, match[1])
	return storedCopy{takenAt: takenAt, ledgerID: match[2]}, err == nil
}

// folder has one install's copies in a bucket.
type folder struct {
	bucket string
	// prefix ends in a slash.
	prefix string

	// The calls are kept apart from their client, so that the linker can drop the rest of S3's API.
	listObjects  call[s3.ListObjectsV2Input, s3.ListObjectsV2Output]
	getObject    call[s3.GetObjectInput, s3.GetObjectOutput]
	putObject    call[s3.PutObjectInput, s3.PutObjectOutput]
	deleteObject call[s3.DeleteObjectInput, s3.DeleteObjectOutput]
}

type call[Input, Output any] func(context.Context, *Input, ...func(*s3.Options)) (*Output, error)

// openFolder makes no call.
func openFolder(ctx context.Context, s settings, install string) (*folder, error) {
	options := []func(*config.LoadOptions) error{config.WithRegion(s.region), config.WithDefaultRegion(defaultRegion)}
	if s.accessKey != "" {
		options = append(options, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(s.accessKey, s.secretKey, s.token)))
	}
	if s.ca != "" {
		options = append(options, config.WithCustomCABundle(strings.NewReader(s.ca)))
	}
	loaded, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return nil, err
	}

	client := s3.NewFromConfig(loaded, func(options *s3.Options) {
		// Many other servers refuse the checksums that the SDK adds. A copy has gzip's own.
		options.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		options.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		if s.endpoint != "" {
			options.BaseEndpoint = &s.endpoint
			options.UsePathStyle = true
		}
	})
	return &folder{
		bucket:       s.bucket,
		prefix:       path.Join(s.prefix, install) + "/",
		listObjects:  client.ListObjectsV2,
		getObject:    client.GetObject,
		putObject:    client.PutObject,
		deleteObject: client.DeleteObject,
	}, nil
}

func (f *folder) String() string { return "s3://" + f.bucket + "/" + f.prefix }

func (f *folder) key(stored storedCopy) *string { return new(f.prefix + stored.name()) }

// list returns the copies, the newest first.
func (f *folder) list(ctx context.Context) ([]storedCopy, error) {
	var copies []storedCopy
	request := &s3.ListObjectsV2Input{Bucket: &f.bucket, Prefix: &f.prefix}
	for {
		pageCtx, cancel := context.WithTimeout(ctx, callTimeout)
		page, err := f.listObjects(pageCtx, request)
		cancel()
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", f, err)
		}
		for _, object := range page.Contents {
			if stored, isCopy := parseName(strings.TrimPrefix(aws.ToString(object.Key), f.prefix)); isCopy {
				copies = append(copies, stored)
			}
		}
		if !aws.ToBool(page.IsTruncated) {
			break
		}
		request.ContinuationToken = page.NextContinuationToken
	}
	slices.SortFunc(copies, func(a, b storedCopy) int { return b.takenAt.Compare(a.takenAt) })
	return copies, nil
}

// upload is one request, so the bucket never has a part of a copy.
func (f *folder) upload(ctx context.Context, stored storedCopy, content io.ReadSeeker) error {
	_, err := f.putObject(ctx, &s3.PutObjectInput{Bucket: &f.bucket, Key: f.key(stored), Body: content})
	if err != nil {
		return fmt.Errorf("upload to %s: %w", f, err)
	}
	return nil
}

func (f *folder) download(ctx context.Context, stored storedCopy, to io.Writer) error {
	object, err := f.getObject(ctx, &s3.GetObjectInput{Bucket: &f.bucket, Key: f.key(stored)})
	if err != nil {
		return err
	}
	defer object.Body.Close()
	_, err = io.Copy(to, object.Body)
	return err
}

func (f *folder) delete(ctx context.Context, stored storedCopy) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := f.deleteObject(ctx, &s3.DeleteObjectInput{Bucket: &f.bucket, Key: f.key(stored)}); err != nil {
		return fmt.Errorf("delete an old copy from %s: %w", f, err)
	}
	return nil
}

package aws

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/transport/http"

	"github.com/nebula-gitops/nebula/providers/internal/settings"
)

// export is the folder in S3 to which AWS delivers a Data Export.
type export struct {
	bucket string
	// folder is the export's prefix and its name.
	folder string
	config sdk.Config

	// The operations are kept apart from their client, as ec2Calls are.
	listObjects call[s3.ListObjectsV2Input, s3.ListObjectsV2Output, s3.Options]
	getObject   call[s3.GetObjectInput, s3.GetObjectOutput, s3.Options]
}

// openExport checks the setting only now, so that a fault in it costs the bill and not the account.
func (a *account) openExport() (*export, error) {
	if a.billExport == "" {
		return nil, settings.Fault("%s is not set", keyBillExport)
	}
	address, isS3 := strings.CutPrefix(a.billExport, "s3://")
	bucket, folder, _ := strings.Cut(strings.Trim(address, "/"), "/")
	if !isS3 || folder == "" {
		return nil, settings.Fault("%s is %q: write it as s3://BUCKET/PREFIX/NAME", keyBillExport, a.billExport)
	}

	opened := &export{bucket: bucket, folder: folder, config: a.config}
	opened.connect(a.config.Region)
	return opened, nil
}

func (e *export) connect(region string) {
	e.config.Region = region
	client := s3.NewFromConfig(e.config, func(options *s3.Options) {
		options.DisableLogOutputChecksumValidationSkipped = true
	})
	e.listObjects = client.ListObjectsV2
	e.getObject = client.GetObject
}

func (e *export) String() string { return "s3://" + path.Join(e.bucket, e.folder) }

// list returns the objects under one of the export's folders. It also finds the bucket's region, which S3 names when it refuses another.
func (e *export) list(ctx context.Context, folder string) ([]types.Object, error) {
	objects, err := e.listHere(ctx, folder)
	if answer, answered := errors.AsType[*http.ResponseError](err); answered {
		region := answer.Response.Header.Get("X-Amz-Bucket-Region")
		if region != e.config.Region && regionName.MatchString(region) {
			e.connect(region)
			objects, err = e.listHere(ctx, folder)
		}
	}
	if codeOf(err) == "NoSuchBucket" {
		return nil, settings.Fault("there is no bucket %s: check %s", e.bucket, keyBillExport)
	}
	if err != nil {
		return nil, fmt.Errorf("s3:ListBucket on %s: %w", e, classify(err))
	}
	return objects, nil
}

func (e *export) listHere(ctx context.Context, folder string) ([]types.Object, error) {
	var objects []types.Object
	request := &s3.ListObjectsV2Input{Bucket: &e.bucket, Prefix: new(e.folder + "/" + folder)}
	err := eachPage(ctx, e.listObjects, request, &request.ContinuationToken, func(page *s3.ListObjectsV2Output) *string {
		objects = append(objects, page.Contents...)
		return page.NextContinuationToken
	})
	return objects, err
}

// read passes an object to use as it downloads.
func (e *export) read(ctx context.Context, key string, use func(content io.Reader, writtenAt time.Time) error) error {
	object, err := e.getObject(ctx, &s3.GetObjectInput{Bucket: &e.bucket, Key: &key})
	if err != nil {
		return fmt.Errorf("s3:GetObject on %s: %w", key, classify(err))
	}
	defer object.Body.Close()

	if err := use(object.Body, sdk.ToTime(object.LastModified)); err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

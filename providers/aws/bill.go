package aws

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/nebula-gitops/nebula/bills"
	"github.com/nebula-gitops/nebula/bills/focus"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/settings"
)

const (
	maxManifestBytes = 8 << 20
	// maxRefreshTime is more than AWS takes from a refresh's first file to its manifest.
	maxRefreshTime = 6 * time.Hour
)

// manifestKey captures a manifest's month, and the folder of its refresh if it has one.
var manifestKey = regexp.MustCompile(`(?i)/metadata/billing_period=([0-9]{4}-[0-9]{2})/(.+/)?[^/]*manifest\.json$`)

// Bill reads a Data Export from S3. AWS restates a month as a whole, also after its
// end, so there is a part for each month, and one for the month before the current one.
func (p *provider) Bill(ctx context.Context, _ string, from, now time.Time) ([]providers.BillPart, error) {
	a, err := p.account.Refresh(ctx)
	if err != nil {
		return nil, err
	}
	export, err := a.openExport()
	if err != nil {
		return nil, err
	}
	objects, err := export.list(ctx, "metadata/")
	if err != nil {
		return nil, err
	}

	manifests := manifestsByMonth(objects)
	var parts []providers.BillPart
	for _, month := range monthsSince(from, now) {
		manifest, delivered := manifests[month.From.Format("2006-01")]
		if !delivered {
			continue
		}
		read := func(ctx context.Context, visit func(bills.Line) error) error {
			return export.readMonth(ctx, sdk.ToString(manifest.Key), now, visit)
		}
		parts = append(parts, providers.BillPart{BillWindow: month, Read: read})
	}
	if len(parts) == 0 {
		return nil, settings.Fault("%s has no manifest for this month or the last: check %s, and allow a day for the first delivery", export, keyBillExport)
	}
	return parts, nil
}

// monthsSince returns at least two, the latest first.
func monthsSince(from, now time.Time) []providers.BillWindow {
	year, current, _ := now.UTC().Date()
	var months []providers.BillWindow
	end := time.Date(year, current+1, 1, 0, 0, 0, 0, time.UTC)
	for len(months) < 2 || end.After(from) {
		start := end.AddDate(0, -1, 0)
		months = append(months, providers.BillWindow{From: start, To: end})
		end = start
	}
	return months
}

// manifestsByMonth takes each month's own manifest, which AWS keeps current, or else that of its latest refresh.
func manifestsByMonth(objects []types.Object) map[string]types.Object {
	manifests := map[string]types.Object{}
	hasOwn := map[string]bool{}
	for _, object := range objects {
		parts := manifestKey.FindStringSubmatch("/" + sdk.ToString(object.Key))
		if parts == nil {
			continue
		}
		month := parts[1]
		isOwn := parts[2] == ""
		isOlder := sdk.ToTime(object.LastModified).Before(sdk.ToTime(manifests[month].LastModified))
		if isOwn || (!hasOwn[month] && !isOlder) {
			manifests[month] = object
			hasOwn[month] = isOwn
		}
	}
	return manifests
}

// readMonth reads only the files that the manifest lists, as the folder may have those of every earlier refresh too.
func (e *export) readMonth(ctx context.Context, manifestKey string, now time.Time, visit func(bills.Line) error) error {
	var manifest struct{ DataFiles []string }
	var listedAt time.Time
	err := e.read(ctx, manifestKey, func(content io.Reader, writtenAt time.Time) error {
		listedAt = writtenAt
		return json.NewDecoder(io.LimitReader(content, maxManifestBytes)).Decode(&manifest)
	})
	if err != nil {
		return err
	}
	if manifest.DataFiles == nil {
		return fmt.Errorf("%s has no dataFiles, so it is not a Data Export's manifest", manifestKey)
	}

	for _, address := range manifest.DataFiles {
		// A copy of the export in another bucket still has the first one's name in its manifest.
		_, key, _ := strings.Cut(strings.TrimPrefix(address, "s3://"), "/")
		err := e.read(ctx, key, func(content io.Reader, writtenAt time.Time) error {
			// A refresh writes its manifest last. Files that were copied may be in any order.
			if writtenAt.After(listedAt) && now.Sub(writtenAt) < maxRefreshTime {
				return &providers.Refusal{Kind: providers.Throttled, Message: "it is newer than its manifest, so AWS is still refreshing the export"}
			}
			return focus.Read(ctx, content, visit)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

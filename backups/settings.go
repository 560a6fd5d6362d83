// Package backups copies the ledger to an S3-compatible bucket on a schedule,
// and brings the newest sound copy back after the ledger's volume was lost.
package backups

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/robfig/cron/v3"

	"github.com/nebula-gitops/nebula/internal/schedule"
)

// SecretName is the Secret in Nebula's namespace that sets backups up. Without it there are none.
const SecretName = "nebula-backup"

// The keys of the Secret.
const (
	keyURL      = "NEBULA_BACKUP_URL"
	keySchedule = "NEBULA_BACKUP_SCHEDULE"
	keyKeepDays = "NEBULA_BACKUP_KEEP_DAYS"
	keyEndpoint = "AWS_ENDPOINT_URL"
	keyRegion   = "AWS_REGION"
	keyID       = "AWS_ACCESS_KEY_ID"
	keySecret   = "AWS_SECRET_ACCESS_KEY"
	keyToken    = "AWS_SESSION_TOKEN"
	keyCA       = "ca.crt"
)

const (
	defaultSchedule = "@hourly"
	defaultKeepDays = "30"
	maxKeepDays     = 36500
)

// settings are the Secret's values.
type settings struct {
	bucket string
	prefix string
	// schedule is in UTC.
	schedule cron.Schedule
	// keepDays is 0 if no copy is ever deleted.
	keepDays int

	endpoint  string
	region    string
	accessKey string
	secretKey string
	token     string
	ca        string
}

func parseSettings(data map[string][]byte) (settings, error) {
	known := []string{keyURL, keySchedule, keyKeepDays, keyEndpoint, keyRegion, keyID, keySecret, keyToken, keyCA}
	for _, key := range slices.Sorted(maps.Keys(data)) {
		// A typo would leave a default in force, and could send the ledger to another server.
		if !slices.Contains(known, key) {
			return settings{}, fmt.Errorf("it has the key %s, which is none of %s", key, strings.Join(known, ", "))
		}
	}

	text := func(key string) string { return strings.TrimSpace(string(data[key])) }
	s := settings{
		endpoint:  text(keyEndpoint),
		region:    text(keyRegion),
		accessKey: text(keyID),
		secretKey: text(keySecret),
		token:     text(keyToken),
		ca:        text(keyCA),
	}
	var urlErr, scheduleErr, keepErr error
	s.bucket, s.prefix, urlErr = parseURL(text(keyURL))
	s.schedule, scheduleErr = schedule.Parse(cmp.Or(text(keySchedule), defaultSchedule))
	s.keepDays, keepErr = parseKeepDays(cmp.Or(text(keyKeepDays), defaultKeepDays))
	return s, errors.Join(urlErr, scheduleErr, keepErr, s.checkAccess())
}

func parseURL(text string) (bucket, prefix string, err error) {
	address, isS3 := strings.CutPrefix(text, "s3://")
	bucket, prefix, _ = strings.Cut(address, "/")
	if !isS3 || bucket == "" {
		return "", "", fmt.Errorf("write %s as s3://BUCKET or s3://BUCKET/PREFIX, and any server's address as %s", keyURL, keyEndpoint)
	}
	return bucket, strings.Trim(prefix, "/"), nil
}

func parseKeepDays(text string) (int, error) {
	days, err := strconv.Atoi(text)
	if err != nil || days < 0 || days > maxKeepDays {
		return 0, fmt.Errorf("%s is %q: write a whole number of days up to %d, or 0 to delete nothing", keyKeepDays, text, maxKeepDays)
	}
	return days, nil
}

func (s settings) checkAccess() error {
	if (s.accessKey == "") != (s.secretKey == "") {
		return fmt.Errorf("it needs both of %s and %s, or neither for the manager's own role", keyID, keySecret)
	}
	if s.endpoint == "" {
		return nil
	}
	parsed, err := url.Parse(s.endpoint)
	if err != nil || parsed.Host == "" || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return fmt.Errorf("%s is not a URL that begins with https:// or http://", keyEndpoint)
	}
	return nil
}

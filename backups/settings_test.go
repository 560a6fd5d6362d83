package backups

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nebula-gitops/nebula/accrual"
)

func dataOf(pairs string) map[string][]byte {
	data := map[string][]byte{keyURL: []byte("s3://ledgers")}
	for pair := range strings.SplitSeq(pairs, ";") {
		if key, value, found := strings.Cut(pair, "="); found {
			data[key] = []byte(value)
		}
	}
	return data
}

func TestSettingsAsPeopleTypeThem(t *testing.T) {
	s, err := parseSettings(dataOf("NEBULA_BACKUP_URL= s3://ledgers/gpu/prod/\r\n;NEBULA_BACKUP_KEEP_DAYS=7\n;NEBULA_BACKUP_SCHEDULE="))
	if err != nil {
		t.Fatal(err)
	}
	next := s.schedule.Next(time.Date(2027, 1, 2, 13, 20, 0, 0, time.UTC))
	if got := fmt.Sprintf("%s %s %d %s", s.bucket, s.prefix, s.keepDays, next.Format(time.TimeOnly)); got != "ledgers gpu/prod 7 14:00:00" {
		t.Errorf("got %s", got)
	}
}

func TestAMistakeInTheSettingsIsNamed(t *testing.T) {
	for pairs, cause := range map[string]string{
		"NEBULA_BACKUP_URL=https://minio.example.com/ledgers": "write NEBULA_BACKUP_URL as s3://BUCKET",
		"NEBULA_BACKUP_URL=s3:///prefix":                      "write NEBULA_BACKUP_URL as s3://BUCKET",
		"AWS_ENDPOINT=https://minio.example.com":              "the key AWS_ENDPOINT, which is none of",
		"AWS_ENDPOINT_URL=minio.example.com:9000":             "begins with https://",
		"AWS_ACCESS_KEY_ID=key":                               "needs both",
		"NEBULA_BACKUP_KEEP_DAYS=30d":                         `is "30d": write a whole number of days`,
		"NEBULA_BACKUP_KEEP_DAYS=-1":                          "write a whole number of days",
		"NEBULA_BACKUP_KEEP_DAYS=999999":                      "up to 36500",
		"NEBULA_BACKUP_SCHEDULE=hourly":                       `schedule "hourly"`,
	} {
		if _, err := parseSettings(dataOf(pairs)); !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("%s: got %v, want %q", pairs, err, cause)
		}
	}
}

func TestRetention(t *testing.T) {
	now := time.Date(2027, 1, 10, 12, 0, 0, 0, time.UTC)
	ago := func(hours int) time.Time { return now.Add(-time.Duration(hours) * time.Hour) }
	for name, tc := range map[string]struct {
		hoursAgo []int
		keepDays int
		begunAgo int
		gaps     []accrual.Gap
		want     []int
	}{
		"a day whole, then the last of each day": {[]int{0, 1, 2, 13, 23, 24, 37, 38, 61, 85}, 3, 999, nil, []int{24, 38, 85}},
		"the newest stay at any age":             {[]int{900, 901, 902, 903}, 1, 999, nil, []int{903}},
		"an earlier ledger's stay":               {[]int{0, 1, 2, 100, 200}, 1, 150, nil, []int{100}},
		"those within a gap stay":                {[]int{0, 1, 2, 49, 50, 51, 53}, 1, 999, []accrual.Gap{{From: ago(52), To: ago(50)}}, []int{49, 53}},
		"none is deleted":                        {[]int{0, 1, 2, 100, 101}, 0, 999, nil, nil},
	} {
		var copies []storedCopy
		for _, hours := range tc.hoursAgo {
			copies = append(copies, storedCopy{takenAt: ago(hours)})
		}
		var got []int
		for _, old := range expired(copies, tc.keepDays, ago(tc.begunAgo), tc.gaps, now) {
			got = append(got, int(now.Sub(old.takenAt).Hours()))
		}
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

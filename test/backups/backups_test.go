//go:build integration

// Package backups_test runs the manager's backups against SeaweedFS, on an injected clock.
package backups_test

import (
	"bytes"
	"context"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/backups"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
)

var server *stack.S3

func TestMain(m *testing.M) {
	check.Main(m, func(ctx context.Context, s *stack.Stack) (err error) {
		server, err = s.StartS3(ctx)
		return err
	})
}

func at(hours int) time.Time { return time.Date(2027, 1, 4, hours, 0, 0, 0, time.UTC) }

// install is a manager's ledger and its backups. Each test has a folder of the bucket to itself.
type install struct {
	*check.T
	id      string
	cluster client.Client
	clock   *clocktesting.FakeClock
	dir     string
	ledger  *accrual.Ledger
	job     *backups.Job
	stopJob func()
}

func newInstall(t *testing.T, id string) *install {
	scheme := runtime.NewScheme()
	i := &install{T: &check.T{T: t}, id: id, clock: clocktesting.NewFakeClock(at(0)), dir: t.TempDir()}
	i.OK(clientgoscheme.AddToScheme(scheme))
	i.OK(v1alpha1.AddToScheme(scheme))
	system := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem, UID: types.UID(id)}}
	i.cluster = fake.NewClientBuilder().WithScheme(scheme).WithObjects(system, newSecret()).Build()
	i.configure(nil)
	i.start()
	t.Cleanup(i.crash)
	return i
}

func newSecret() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: backups.SecretName}}
}

// configure sets the Secret to the server's settings, with some changes.
func (i *install) configure(changes map[string]string) {
	secret := newSecret()
	secret.Data = map[string][]byte{}
	for _, settings := range []map[string]string{server.Settings(i.Name()), changes} {
		for key, value := range settings {
			secret.Data[key] = []byte(value)
		}
	}
	i.OK(i.cluster.Update(i.Ctx(), secret))
}

// start does what a manager does before its controllers run, and then starts the job.
func (i *install) start() {
	var err error
	i.ledger, err = accrual.OpenForManager(i.Ctx(), i.dir, i.cluster, i.clock)
	i.OK(err)
	i.accrue()
	i.job = &backups.Job{
		Ledger:  i.ledger,
		Install: i.id,
		Cached:  i.cluster,
		Live:    i.cluster,
		Metrics: backups.NewMetrics(prometheus.NewRegistry()),
		Clock:   i.clock,
		Recheck: time.Second,
	}
	i.job.Recover(i.Ctx())

	ctx, cancel := context.WithCancel(i.Ctx())
	var running sync.WaitGroup
	waiters := i.clock.Waiters()
	running.Go(func() { _ = i.job.Start(ctx) })
	i.stopJob = func() {
		cancel()
		running.Wait()
	}
	i.awaitPass(waiters)
}

// awaitPass returns once the job waits for the clock, as more callers then do.
func (i *install) awaitPass(waiters int) {
	i.Helper()
	i.Until("the job's pass", func() error { return check.Want(i.clock.Waiters() > waiters, "it is busy") })
}

func (i *install) accrue() {
	_, err := i.ledger.Accrue(i.Ctx(), i.cluster, i.clock.Now())
	i.OK(err)
}

// advance makes an accrual pass at an hour, and then lets the job look.
func (i *install) advance(hour int) {
	i.Helper()
	_, err := i.ledger.Accrue(i.Ctx(), i.cluster, at(hour))
	i.OK(err)
	i.clock.SetTime(at(hour))
	i.awaitPass(0)
}

func (i *install) crash() {
	i.stopJob()
	i.OK(i.ledger.Close())
}

// loseDisk starts the next manager at an hour, on an empty volume.
func (i *install) loseDisk(hour int) {
	i.crash()
	i.OK(os.RemoveAll(i.dir))
	i.clock.SetTime(at(hour))
	i.start()
}

// spend books a run that costs some dollars, and ends at an hour.
func (i *install) spend(usd string, hour int) {
	_, err := i.ledger.Book(i.Ctx(), at(hour), v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(usd)},
		Spec:       v1alpha1.NodeClaimSpec{Provider: "modal", PriceUSDPerHour: usd},
		Status: v1alpha1.NodeClaimStatus{
			Phase:     v1alpha1.Terminated,
			Reason:    v1alpha1.ReasonCompleted,
			StartedAt: new(metav1.NewMicroTime(at(hour - 1))),
			EndedAt:   new(metav1.NewMicroTime(at(hour))),
		},
	})
	i.OK(err)
}

func (i *install) holds(usd string, gaps ...accrual.Gap) {
	i.Helper()
	i.OK(i.ledger.Read(i.Ctx(), func(view accrual.View) error {
		var total accrual.Total
		i.OK(view.Charges(accrual.AllTime(), total.Add))
		check.Equal(i.T, "the total", total.Cost.String(), usd)
		found, err := view.Gaps(accrual.AllTime())
		check.Equal(i.T, "the gaps", found, append([]accrual.Gap{}, gaps...))
		return err
	}))
}

func (i *install) keys() []string {
	keys, err := server.Keys(i.Ctx(), i.Name()+"/"+i.id+"/")
	i.OK(err)
	return keys
}

// hasCopies takes the day and the hour of each, as in 04T13.
func (i *install) hasCopies(want string) {
	i.Helper()
	var times []string
	for _, key := range i.keys() {
		times = append(times, strings.TrimPrefix(path.Base(key), "202701")[:5])
	}
	check.Equal(i.T, "the copies", strings.Join(times, " "), want)
}

func (i *install) get(key string) []byte {
	object, err := server.API.GetObject(i.Ctx(), &s3.GetObjectInput{Bucket: &server.Bucket, Key: &key})
	i.OK(err)
	defer object.Body.Close()
	content, err := io.ReadAll(object.Body)
	i.OK(err)
	return content
}

func (i *install) put(key string, content []byte) {
	_, err := server.API.PutObject(i.Ctx(), &s3.PutObjectInput{Bucket: &server.Bucket, Key: &key, Body: bytes.NewReader(content)})
	i.OK(err)
}

// reports checks the metric and the status. The cause is empty for a success.
func (i *install) reports(cause string) {
	i.Helper()
	status, err := backups.ReadStatus(i.Ctx(), i.cluster)
	i.OK(err)
	i.Contains(status.Error, cause)
	check.Equal(i.T, "whether it is up, with the error "+status.Error, testutil.ToFloat64(i.job.Metrics.Up) == 1, cause == "")
}

// behind returns the settings for a proxy, which passes to the server what intercept has not answered.
func (i *install) behind(intercept func(http.ResponseWriter, *http.Request) bool) map[string]string {
	target, err := url.Parse(server.URL)
	i.OK(err)
	forward := httputil.NewSingleHostReverseProxy(target)
	proxy := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			forward.ServeHTTP(w, r)
		}
	}))
	i.Cleanup(proxy.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw})
	return map[string]string{"AWS_ENDPOINT_URL": proxy.URL, "ca.crt": string(ca)}
}

func TestCopiesFollowTheScheduleAndOldOnesGo(t *testing.T) {
	t.Parallel()
	i := newInstall(t, "production")
	i.put(i.Name()+"/production-notes.txt", []byte("not a copy"))
	i.advance(1)
	i.hasCopies("04T00 04T01")
	check.Equal(i.T, "the last backup", testutil.ToFloat64(i.job.Metrics.LastBackup), float64(at(1).Unix()))

	i.Log("a restart repeats none, and new settings are tried at once")
	i.crash()
	i.clock.Step(time.Minute)
	i.start()
	i.hasCopies("04T00 04T01")
	i.configure(map[string]string{"NEBULA_BACKUP_SCHEDULE": "0 */12 * * *", "NEBULA_BACKUP_KEEP_DAYS": "2"})
	i.advance(2)
	i.advance(3)
	i.hasCopies("04T00 04T01 04T02")

	for hour := 12; hour <= 72; hour += 12 {
		i.advance(hour)
	}
	i.hasCopies("05T12 06T00 06T12 07T00")
	i.reports("")

	i.OK(i.cluster.Delete(i.Ctx(), newSecret()))
	i.advance(96)
	i.hasCopies("05T12 06T00 06T12 07T00")
	check.Equal(i.T, "the series with no Secret", testutil.CollectAndCount(i.job.Metrics.Up), 0)
}

func TestAnEmptyVolumeGetsTheNewestSoundCopyOfItsOwnInstall(t *testing.T) {
	t.Parallel()
	other := newInstall(t, "staging")
	other.spend("7000", 1)
	other.advance(5)

	i := newInstall(t, "production")
	for hour, usd := range []string{"1", "20", "300", "4000"} {
		i.spend(usd, hour+1)
		i.advance(hour + 1)
	}
	keys := i.keys()
	i.put(keys[4], i.get(keys[4])[:1000])
	i.put(keys[3], i.get(other.keys()[1]))

	i.loseDisk(6)
	i.holds("21", accrual.Gap{From: at(2), To: at(6)})
	i.reports("")
	i.hasCopies("04T00 04T01 04T02 04T03 04T04 04T06")

	i.Log("a second loss adds its own gap")
	i.advance(7)
	i.loseDisk(8)
	i.holds("21", accrual.Gap{From: at(2), To: at(6)}, accrual.Gap{From: at(7), To: at(8)})
}

func TestADiskThatIsLostAfterACleanStopCostsNothing(t *testing.T) {
	t.Parallel()
	i := newInstall(t, "production")
	i.stopJob()
	i.spend("20", 1)
	i.clock.SetTime(at(1))
	i.OK(i.ledger.Stop(i.Ctx(), at(1)))
	i.job.Finish(i.Ctx())

	i.loseDisk(9)
	i.holds("20")
}

func TestALedgerThatIsLostUnderTheManagerComesBack(t *testing.T) {
	t.Parallel()
	i := newInstall(t, "production")
	i.spend("20", 1)
	i.advance(1)
	i.OK(os.Remove(path.Join(i.dir, "ledger.db")))
	i.clock.Step(time.Minute)
	i.awaitPass(0)
	i.holds("20", accrual.Gap{From: at(1), To: at(1).Add(time.Minute)})
}

func TestARestoreWaitsForABucketThatIsDownAndLosesNothingMeanwhile(t *testing.T) {
	t.Parallel()
	i := newInstall(t, "production")
	i.spend("1", 1)
	i.advance(1)
	i.spend("20", 2)
	i.advance(2)
	newest := path.Base(i.keys()[2])

	i.configure(map[string]string{"AWS_ENDPOINT_URL": "http://127.0.0.1:1"})
	i.loseDisk(3)
	i.reports("connection refused")
	i.holds("0", accrual.Gap{To: at(3)})
	i.spend("300", 4)

	i.Log("a download that breaks off does not make the copy before it the newest")
	i.configure(i.behind(func(w http.ResponseWriter, r *http.Request) bool {
		if path.Base(r.URL.Path) != newest {
			return false
		}
		w.Header().Set("Content-Length", "5000")
		_, _ = w.Write([]byte("the start"))
		return true
	}))
	i.advance(4)
	i.reports("unexpected EOF")
	i.hasCopies("04T00 04T01 04T02")

	i.configure(i.behind(func(http.ResponseWriter, *http.Request) bool { return false }))
	i.advance(5)
	i.reports("")
	i.holds("321", accrual.Gap{From: at(2), To: at(3)})
}

func TestALedgerThatHasItsOwnHistoryIsNotRestoredOver(t *testing.T) {
	t.Parallel()
	i := newInstall(t, "production")
	i.spend("1", 1)
	i.advance(1)
	i.configure(map[string]string{"AWS_SECRET_ACCESS_KEY": "wrong"})
	i.loseDisk(2)
	i.reports("SignatureDoesNotMatch")

	i.configure(map[string]string{"NEBULA_BACKUP_KEEP_DAYS": "1"})
	for _, day := range []int{8, 9, 10, 11} {
		i.advance(day * 24)
	}
	i.holds("0", accrual.Gap{To: at(2)})
	i.hasCopies("04T00 04T01 13T00 14T00 15T00")
}

func TestAnUnsoundLedgerIsNotUploaded(t *testing.T) {
	t.Parallel()
	i := newInstall(t, "production")
	for _, uid := range []types.UID{"first", "second"} {
		_, err := i.ledger.Book(i.Ctx(), at(1), v1alpha1.NodeClaim{
			ObjectMeta: metav1.ObjectMeta{UID: uid},
			Spec:       v1alpha1.NodeClaimSpec{Provider: "modal"},
			Status:     v1alpha1.NodeClaimStatus{InstanceID: "sb-1", StartedAt: new(metav1.NewMicroTime(at(0)))},
		})
		i.OK(err)
	}
	i.advance(1)
	i.reports("booked twice")
	i.hasCopies("04T00")
}

func TestABucketThatRefusesUploadsStaysAFaultBetweenSchedules(t *testing.T) {
	t.Parallel()
	i := newInstall(t, "production")
	settings := i.behind(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPut {
			w.WriteHeader(http.StatusForbidden)
		}
		return r.Method == http.MethodPut
	})
	settings["NEBULA_BACKUP_SCHEDULE"] = "@daily"
	i.configure(settings)
	for hour := 1; hour <= 2; hour++ {
		i.advance(hour)
		i.reports("403")
	}
}

func TestABucketThatHangsHoldsUpNoBookingAndNoStop(t *testing.T) {
	t.Parallel()
	i := newInstall(t, "production")
	var uploads atomic.Int32
	i.configure(i.behind(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodPut {
			return false
		}
		// The server sees that its client has gone only once it has read the body.
		_, _ = io.Copy(io.Discard, r.Body)
		uploads.Add(1)
		<-r.Context().Done()
		return true
	}))
	i.clock.SetTime(at(1))
	i.Until("an upload", func() error { return check.Want(uploads.Load() > 0, "none") })

	i.spend("7", 1)
	i.holds("7")

	var stopped atomic.Bool
	go func() {
		i.stopJob()
		stopped.Store(true)
	}()
	i.Until("the job to stop", func() error { return check.Want(stopped.Load(), "it goes on") })
}

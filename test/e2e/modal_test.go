package e2e_test

import (
	"io"
	"log"
	"math"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
	standin "github.com/nebula-gitops/nebula/test/standin/modal"
)

// The direct path with the real SDK, against a stand-in for Modal.
func TestPodsOnModal(t *testing.T) {
	t.Parallel()
	cloud := standin.Start(t)
	e := alone(t, stack.Flags{})
	e.Env = cloud.Env()
	own, err := e.StartNebula(t.Context(), "--providers=modal")
	e.OK(err)
	last := func() standin.Sandbox { all := cloud.Sandboxes(); return all[len(all)-1] }

	pool := e.NewPool("modal")
	pool.Spec.Providers[0].Regions = []string{"us"}
	pool.Spec.Agent = v1alpha1.AgentNever
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: "nebula-modal"},
		StringData: map[string]string{"MODAL_TOKEN_ID": standin.TokenID, "MODAL_TOKEN_SECRET": "wrong"},
	}
	e.Create(pool)
	e.says(pool, v1alpha1.ProviderUnavailableReason, "there are no Modal credentials")
	e.Create(secret)
	e.says(pool, v1alpha1.ProviderUnavailableReason, "Modal refused the credentials")
	check.Equal(e.T, "providers that are up", e.Metric(own, "nebula_provider_up"), 1)
	e.Patch(secret, `{"stringData":{"MODAL_TOKEN_SECRET":"`+standin.TokenSecret+`"}}`)
	e.says(pool, meta.SucceededReason)

	t.Log("a server: its price, its port, its probe, its logs and exec, and the end of Modal's 24 hours")
	server := e.pod("serve", "echo listening; "+forever, func(p *corev1.Pod) {
		p.Annotations = map[string]string{v1alpha1.PublicPortsAnnotation: "http"}
		p.Spec.Containers[0].Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: 8000}, {Name: "admin", ContainerPort: 9000}}
		p.Spec.Containers[0].ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromString("admin")}}}
	})
	e.logs(server, "listening")
	e.Await(server, "to run", func() bool { return server.Status.Phase == corev1.PodRunning })
	check.Equal(e.T, "ready before its probe has passed", stack.Holds(server, corev1.PodReady), false)
	cloud.Pass(last().ID)
	e.Ready(server)
	check.Equal(e.T, "the endpoint", server.Annotations[v1alpha1.EndpointAnnotation], "https://p8000.modal.invalid")
	check.Equal(e.T, "the price", e.Claim(server).Spec.PriceUSDPerHour, "4.565431575")
	check.Equal(e.T, "exec", e.kubectl("exec", "serve", "--", "printenv", "HOSTNAME"), "serve\n")
	e.Contains(e.CLI("instances", "--providers=modal"), last().ID, e.Namespace+"/serve")
	cloud.End(last().ID, pb.GenericResult_GENERIC_STATUS_TIMEOUT)
	e.Ended(server, corev1.PodFailed)
	check.Equal(e.T, "why it ended", server.Status.Reason+": "+server.Status.Message, "ProviderTimeout: Modal ended the sandbox at its limit of 24 hours")
	check.Equal(e.T, "its last output", e.kubectl("logs", "serve"), "listening\n")

	t.Log("a job whose manager is killed in mid-launch, and which finishes meanwhile")
	cloud.Set(func(s *standin.Settings) { s.Lagging = true })
	cloud.Fail("SandboxCreate", standin.Fault{Err: status.Error(codes.Unavailable, "reset"), After: true})
	job := e.pod("job", "exit 3", func(p *corev1.Pod) { p.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 8000}} })
	e.Until("the job to finish", func() error { return check.Want(last().Result.GetExitcode() == 3, last()) })
	own.Kill()
	cloud.Set(func(s *standin.Settings) { s.Lagging = false })
	e.OK(own.Restart(t.Context()))
	check.Equal(e.T, "its exit code", e.Ended(job, corev1.PodFailed).ExitCode, 3)
	e.Contains(e.CLI("explain", e.Namespace+"/job"), "Failed: container main ended as Error, with the exit code 3.")
	check.Equal(e.T, "the sandboxes, and the job's open ports", []int{len(cloud.Sandboxes()), len(last().Definition.GetOpenPorts().GetPorts())}, []int{2, 0})

	t.Log("a preempted Pod, and a deleted one")
	preempted := e.pod("preempted", forever)
	e.Ready(preempted)
	cloud.End(last().ID, pb.GenericResult_GENERIC_STATUS_INTERNAL_FAILURE)
	e.Ended(preempted, corev1.PodFailed)
	check.Equal(e.T, "DisruptionTarget", stack.Holds(preempted, corev1.DisruptionTarget), true)
	deleted := e.pod("deleted", forever)
	e.Ready(deleted)
	e.Delete(deleted)
	e.Gone(deleted)
	check.Equal(e.T, "its result", last().Result.GetStatus(), pb.GenericResult_GENERIC_STATUS_TERMINATED)

	t.Log("a Pod with no requests, which uses eight vCPUs and 32 GiB")
	hungry := e.pod("hungry", forever)
	e.Ready(hungry)
	cloud.SetUse(last().ID, standin.Use{Cores: 4, GiB: 32})
	cloud.End(last().ID, pb.GenericResult_GENERIC_STATUS_SUCCESS)
	e.Ended(hungry, corev1.PodSucceeded)
	// This is an H100, four cores and 32 GiB at Modal's prices, times 1.15 for the region.
	const hourly = 1.15 * 3600 * (0.001097 + 4*0.00003942 + 32*0.00000667)
	e.Released(hungry)
	if booked := catalog.Money(e.onlyRun(hungry).Rate).Float(); math.Abs(booked-hourly) > 0.001 {
		t.Errorf("it is booked at %v an hour, and not at %v", booked, hourly)
	}

	t.Log("a queue that is too long")
	cloud.Set(func(s *standin.Settings) { s.Full = true })
	e.Patch(pool, `{"spec":{"providers":[{"name":"modal"},{"name":"local"}],"failover":{"launchTimeout":"1s"}}}`)
	e.says(pool, meta.SucceededReason, "2 of 2")
	queued := e.pod("queued", "true")
	e.Ended(queued, corev1.PodSucceeded)
	check.Equal(e.T, "it failed over, and left the queue", strings.HasSuffix(queued.Spec.NodeName, "local") && last().Result != nil && last().Started.IsZero(), true)
}

// modalAccount is a test with its own manager, and a pool that tries Modal and then local.
type modalAccount struct {
	env
	cloud   *standin.Server
	manager *stack.Manager
	pool    *v1alpha1.NodePool
}

func onModal(t *testing.T) modalAccount {
	t.Parallel()
	m := modalAccount{cloud: standin.Start(t), env: alone(t, stack.Flags{})}
	m.Env = m.cloud.Env()
	m.Env["MODAL_TOKEN_ID"] = standin.TokenID
	m.Env["MODAL_TOKEN_SECRET"] = standin.TokenSecret
	var err error
	m.manager, err = m.StartNebula(t.Context(), "--providers=modal")
	m.OK(err)
	m.pool = m.NewPool("modal", "local")
	m.Create(m.pool)
	m.says(m.pool, meta.SucceededReason, "2 of 2")
	m.AwaitNode("modal")
	return m
}

// launched creates a Pod, and waits until its sandbox has started.
func (m modalAccount) launched(podName, script string, changes ...func(*corev1.Pod)) (*corev1.Pod, standin.Sandbox) {
	m.Helper()
	before := len(m.cloud.Sandboxes())
	pod := m.pod(podName, script, changes...)
	m.Until("the sandbox of "+podName, func() error { return check.Want(len(m.cloud.Sandboxes()) > before, "none yet") })
	return pod, m.cloud.Sandboxes()[before]
}

func TestAStoppedModalAppRunsNoPodTwice(t *testing.T) {
	m := onModal(t)
	reset := status.Error(codes.Unavailable, "reset")
	isLost := func(pod *corev1.Pod) {
		m.Ended(pod, corev1.PodFailed)
		check.Equal(m.T, "why "+pod.Name+" ended", pod.Status.Reason, string(v1alpha1.ReasonLost))
	}

	t.Log("Modal still lists the App's sandboxes, and a new manager finds them")
	running, _ := m.launched("running", forever)
	m.Ready(running)
	m.cloud.Set(func(s *standin.Settings) { s.Stale = true })
	unseen, _ := m.launched("unseen", forever)
	m.cloud.Set(func(s *standin.Settings) { s.Lagging = true })
	m.cloud.Fail("SandboxCreate", standin.Fault{Err: reset, After: true})
	finished, _ := m.launched("finished", "exit 3")
	m.Until("the job to finish", func() error { return check.Want(m.cloud.Sandboxes()[2].Result != nil, "it runs") })
	m.manager.Kill()
	m.cloud.StopApp()
	m.cloud.Set(func(s *standin.Settings) {
		s.Stale = false
		s.Lagging = false
	})
	m.OK(m.manager.Restart(t.Context()))
	isLost(running)
	isLost(unseen)
	check.Equal(m.T, "the job's exit code", m.Ended(finished, corev1.PodFailed).ExitCode, 3)

	t.Log("Modal forgets them")
	m.cloud.Set(func(s *standin.Settings) {
		s.StoppedApps = standin.Forgotten
		s.Lagging = true
	})
	queued, _ := m.launched("queued", forever)
	m.cloud.Fail("SandboxCreate", standin.Fault{Err: reset, After: true})
	unanswered, _ := m.launched("unanswered", forever)
	m.cloud.StopApp()
	m.cloud.Set(func(s *standin.Settings) { s.Lagging = false })

	t.Log("a later create that makes nothing still fails over")
	next, sandbox := m.launched("next", "cat")
	m.Ended(next, corev1.PodSucceeded)
	// A claim's times are whole seconds.
	m.Until("the next second", func() error { return check.Want(time.Since(sandbox.Created) > time.Second, "too soon") })
	m.cloud.Fail("SandboxCreate", standin.Fault{Err: reset})
	failedOver := m.pod("failed-over", "true")

	isLost(queued)
	isLost(unanswered)
	m.Ended(failedOver, corev1.PodSucceeded)
	check.Equal(m.T, "where it ran", failedOver.Spec.NodeName, "nebula-local")
	check.Equal(m.T, "the sandboxes", len(m.cloud.Sandboxes()), 6)
}

func TestANewImageUnderTheSameTagRunsOnModal(t *testing.T) {
	m := onModal(t)
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	tag, err := name.NewTag(server.Listener.Addr().String() + "/trainer:latest")
	m.OK(err)

	for _, version := range []string{"old", "new"} {
		image, err := random.Image(64, 1)
		m.OK(err)
		m.OK(remote.Write(tag, image))
		digest, err := image.Digest()
		m.OK(err)

		pod, sandbox := m.launched(version, "true", func(p *corev1.Pod) { p.Spec.Containers[0].Image = tag.String() })
		m.Ended(pod, corev1.PodSucceeded)
		check.Equal(m.T, "the digest that ran", sandbox.Digest, digest.String())
		check.Equal(m.T, "the imageID", pod.Status.ContainerStatuses[0].ImageID, tag.Context().Digest(digest.String()).String())
	}
}

func TestPriceNeedsNoClusterAndNoAccount(t *testing.T) {
	t.Parallel()
	e := bare(t)
	price := func(args string) (string, error) {
		return e.TryCLI(strings.Fields("price --kubeconfig=/nowhere --provider=modal " + args)...)
	}
	type offer struct {
		Provider, Region, CapacityType, USDPerHour string
		Parts                                      []struct{ USDPerHour string }
	}
	output, err := price("--gpu=h100:8 --cpu=4 --memory=16Gi --region=uk,us -o=json")
	e.OK(err)
	check.Equal(e.T, "the cheapest", decode[[]offer](e, output)[0], offer{"modal", "us", "OnDemand", "37.1008584",
		[]struct{ USDPerHour string }{{"31.5936"}, {"0.283824"}, {"0.384192"}, {"4.8392424"}}})

	dir := e.folder(files{"catalog/modal.csv": "accelerator_type;capacity_type;price_per_hour;updated\nA10G;OnDemand;$1,20;24.12.2020\n"})
	output, err = price("--gpu=A10 --catalog=" + dir)
	e.OK(err)
	e.Contains(output, "1.2207405", "2020-12-24 (stale)", "1 × A10 at 1.2")

	broken := e.folder(files{"modal.csv": "accelerator_type;capacity_type;price_per_hour\nT4;OnDemand;1,200\n"})
	for args, cause := range map[string]string{
		"--gpu=:8": "a count with no GPU type", "--cpu=-1": "--cpu", "--cpu=1e999999999": "--cpu", "--memory=-1Gi": "--memory", "--gpu=H1000": "did you mean H100?",
		"--provider=azure": `no provider "azure"`, "--catalog=" + broken: "modal.csv: line 2, column price_per_hour",
	} {
		_, err := price(args)
		e.Refused(err, cause)
	}
}

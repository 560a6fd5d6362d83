package e2e_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/transport"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
	standin "github.com/nebula-gitops/nebula/test/standin/modal"
)

// installed is a cluster after `nebula install`, with Modal's stand-in for its cloud.
type installed struct {
	*fleet
	cloud     *standin.Server
	manager   *stack.Replica
	admission []*stack.Replica
}

func (e env) system(args ...string) string {
	e.Helper()
	return e.kubectl(append([]string{"--namespace=" + v1alpha1.Namespace}, args...)...)
}

func (i *installed) start(deployment, volume string) *stack.Replica {
	i.Helper()
	replica, err := i.StartReplica(i.Ctx(), deployment, volume)
	i.OK(err)
	i.Cleanup(func() {
		if i.Failed() {
			i.Log(deployment, "said:\n"+replica.Tail())
		}
	})
	return replica
}

// route stands in for the Service, and waits until the API server gets through.
func (i *installed) route(to *stack.Replica) {
	i.Helper()
	i.OK(to.AwaitProbes(i.Ctx()))
	i.system("patch", "service", "nebula-admission", "--type=merge", `--patch={"spec":{"type":"ExternalName","externalName":"localhost","clusterIP":null,"clusterIPs":null}}`)
	i.kubectl("patch", "mutatingwebhookconfiguration", "nebula", "--type=json", fmt.Sprintf(`--patch=[{"op":"replace","path":"/webhooks/0/clientConfig/service/port","value":%d}]`, to.Ports["https"].Port))
	i.kubectl("patch", "validatingwebhookconfiguration", "nebula", "--type=json", fmt.Sprintf(`--patch=[{"op":"replace","path":"/webhooks/0/clientConfig/service/port","value":%d}]`, to.Ports["https"].Port))
	i.Until("a workload's warning, under admission's own rights", func() error {
		said := i.said(i.workloads("nodeSelector: {accelerator: l4, zone: a}")["CronJob"], "--dry-run=server")
		return check.Want(strings.Contains(said, "was removed") && !strings.Contains(said, "could not read"), said)
	})
	i.Until("the webhook", func() error { return i.Client.Create(i.Ctx(), i.NewPod("probe", "true"), client.DryRunAll) })
}

func (i *installed) doctor(parts ...string) {
	i.Helper()
	output, err := i.TryCLI("doctor")
	i.Contains(fmt.Sprint(output, err), parts...)
	check.Equal(i.T, "whether it has logged: "+output, strings.Contains(output, "level="), false)
}

func (i *installed) metrics(account string) (string, error) {
	scraper := stack.Insecure()
	if account != "" {
		token, err := i.Token(i.Ctx(), account)
		i.OK(err)
		scraper.Transport = transport.NewBearerAuthRoundTripper(token, scraper.Transport)
	}
	return stack.Get(i.Ctx(), scraper, "https://"+i.manager.Ports["metrics"].String()+"/metrics")
}

// The shipped arguments, under the shipped service accounts, from the install to the uninstall.
func TestTheLifeOfAnInstall(t *testing.T) {
	t.Parallel()
	i := &installed{fleet: &fleet{env: alone(t, stack.Flags{})}, cloud: standin.Start(t)}
	i.Env = i.cloud.Env()
	i.doctor("FAIL  the CRDs", "fix: run `nebula install`")
	i.install()
	i.configure()
	pod := i.use()
	i.checkRights()
	i.checkMetrics()
	i.restart(pod)
	i.loseNamespace(pod)
	i.upgrade()
	i.uninstall(pod)
}

func (i *installed) install() {
	i.CLI("install")
	i.Until("the restricted Pod Security level to admit all three Pods", func() error {
		pods := i.system("get", "pods", "-o=name")
		return check.Want(strings.Count(pods, "pod/") == 3, pods+i.system("get", "events"))
	})
	_, err := i.Kubectl("--namespace=nebula-system", "run", "root", "--image=busybox", "--dry-run=server")
	i.Refused(err, `violates PodSecurity "restricted`)
	i.doctor("FAIL  the webhook", "FAIL  the manager: none is running", "FAIL  the ledger")

	i.admission = []*stack.Replica{i.start("nebula-admission", ""), i.start("nebula-admission", "")}
	i.manager = i.start("nebula-manager", i.DataDir())
	i.OK(i.manager.AwaitProbes(i.Ctx()))
	i.route(i.admission[0])

	i.Log("applying it again, as Flux does, leaves the certificate alone")
	certificate := func() string {
		return i.system("get", "secret/nebula-admission-tls", "mutatingwebhookconfiguration/nebula", "-o=jsonpath={..data}{..caBundle}")
	}
	before := certificate()
	_, err = i.apply(i.CLI("install", "--export"), "--namespace=", "--server-side", "--force-conflicts", "--field-manager=kustomize-controller")
	i.OK(err)
	check.Equal(i.T, "the certificate", certificate(), before)
	i.admission[0].Kill()
	i.route(i.admission[1])
	i.checkNamedServices()
}

func (i *installed) configure() {
	var err error
	i.repository, err = forge.CreateRepository(i.Ctx(), i.Namespace+"-installed", true)
	i.OK(err)
	pool := strings.Replace(poolYAML(i.Namespace, "limits: {gpus: 1}\n  budget: {usd: 100}"), "local", "modal", 1)
	i.push(files{
		"pool.yaml":         pool,
		"budget.yaml":       "{apiVersion: nebula.inftyai.com/v1alpha1, kind: Budget, metadata: {name: all}, spec: {selector: {}, usd: 1000}}",
		"report.yaml":       i.reportYAML("@every 1s"),
		"catalog/modal.csv": "accelerator_type,capacity_type,price_per_hour\nH100,OnDemand,3\n",
	})
	i.source = &v1alpha1.GitSource{ObjectMeta: metav1.ObjectMeta{Name: i.Namespace}, Spec: v1alpha1.GitSourceSpec{
		URL: i.repository.CloneURL, Ref: v1alpha1.GitRef{Branch: "main"}, Path: "fleet", SecretRef: &meta.LocalObjectReference{Name: "git"},
		Forge: &v1alpha1.Forge{Type: v1alpha1.Gitea, SecretRef: meta.LocalObjectReference{Name: "git"}},
	}}
	i.Create(i.source)
	i.says(i.source, v1alpha1.FetchFailedReason)
	i.Until("the virtual Node", func() error { _, err := i.Kubectl("get", "node", "nebula-modal"); return err })
	i.doctor("ok    the webhook", "ok    the manager", "ok    the ledger", "FAIL  the credentials for modal", "there is no Secret git", "FAIL  the NodePools")

	i.addSecrets()
	i.resync()
	i.Until("doctor to find nothing", func() error {
		output, err := i.TryCLI("doctor", "--data-dir", i.DataDir())
		return check.Want(err == nil, output)
	})
	i.Until("last week's pull request", func() error {
		report := i.report()
		return errors.Join(i.Refresh(report), check.Want(report.Status.LastReport != nil, report.Status))
	})
}

func (i *installed) addSecrets() {
	i.system("create", "secret", "generic", "nebula-modal", "--from-literal=MODAL_TOKEN_ID="+standin.TokenID, "--from-literal=MODAL_TOKEN_SECRET="+standin.TokenSecret)
	i.system("create", "secret", "generic", "git", "--from-literal=username="+forge.User, "--from-literal=password="+forge.Token)
}

func (i *installed) use() *corev1.Pod {
	i.kubectl("create", "secret", "generic", "env", "--from-literal=WHO=world")
	done := i.pod("done", "true")
	i.Ended(done, corev1.PodSucceeded)
	pod := i.pod("train", "echo hello $WHO; "+forever, func(p *corev1.Pod) {
		p.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "env"}}}}
	})
	i.logs(pod, "hello world")
	check.Equal(i.T, "exec", i.kubectl("exec", "train", "--", "printenv", "WHO"), "world\n")
	i.Waits(i.pod("waits", "true"), "LimitReached")
	return pod
}

func (i *installed) checkRights() {
	i.kubectl("create", "clusterrolebinding", "viewer", "--clusterrole=nebula-viewer", "--user=viewer")
	i.kubectl("create", "clusterrolebinding", "editor", "--clusterrole=nebula-editor", "--user=editor")
	const manager, admission = "system:serviceaccount:nebula-system:nebula-manager", "system:serviceaccount:nebula-system:nebula-admission"
	for question, want := range map[string]string{
		manager + " list secrets": "no", manager + " watch secrets": "no", manager + " create pods": "no", manager + " patch nodes/real": "no", admission + " get secrets": "no",
		manager + " create pods -n nebula-system": "yes", manager + " create secrets": "no", manager + " update networkpolicies": "no",
		admission + " update leases/nebula-modal -n kube-node-lease": "yes", admission + " update leases/real -n kube-node-lease": "no",
		"viewer list nodeclaims": "yes", "viewer patch nodepools": "no", "editor patch nodepools": "yes", "editor create nodeclaims": "no", "editor patch gitsources": "no",
	} {
		answer, _ := i.Kubectl(strings.Fields("auth can-i --as " + question)...)
		check.Equal(i.T, question, strings.TrimSpace(answer), want)
	}
}

func (i *installed) checkMetrics() {
	_, err := i.metrics("")
	i.Refused(err, "401")
	_, err = i.metrics("nebula-admission")
	i.Refused(err, "403")
	i.kubectl("create", "clusterrolebinding", "scraper", "--clusterrole=nebula-metrics-reader", "--serviceaccount=nebula-system:default")

	paths, _ := filepath.Glob(filepath.Join(i.Root, "clusters/components/monitoring/*"))
	mentioned := strings.Join(i.readAll(append(paths, i.manual()...)), "\n")
	names := regexp.MustCompile(`\bnebula_[a-z_]*[a-z]\b`)
	// This install has no volume, no agent, no leak and no backup yet, so other tests look for these series.
	elsewhere := regexp.MustCompile(`nebula_(volume_cost_usd_total|idle_gpu_cost_usd_total|gpu_utilization_ratio|bill_leak_usd|backup_up|last_backup_timestamp_seconds)`)
	// Or it would put the limit back.
	i.Patch(i.source, `{"spec":{"suspend":true}}`)
	// A restart books at once, where the schedule would take a minute.
	i.manager.Kill()
	i.manager = i.start("nebula-manager", i.DataDir())
	i.Delete(&corev1.Pod{ObjectMeta: i.Meta("waits")})
	i.Patch(i.pool(""), `{"spec":{"limits":{"gpus":2}}}`)
	i.Ended(i.pod("another", "true"), corev1.PodSucceeded)
	i.Waits(i.pod("waits-again", "true", func(p *corev1.Pod) { p.Labels[v1alpha1.NodePoolLabel] = "absent" }), "PoolNotFound")
	i.Until("every metric that is mentioned, and no other", func() error {
		text, err := i.metrics("default")
		for _, name := range names.FindAllString(elsewhere.ReplaceAllString(mentioned, ""), -1) {
			err = errors.Join(err, check.Want(regexp.MustCompile(`(?m)^`+name+`(_count)?[{ ]`).MatchString(text), "no "+name))
		}
		for _, family := range regexp.MustCompile(`# TYPE (nebula_\w+)`).FindAllStringSubmatch(text, -1) {
			err = errors.Join(err, check.Want(strings.Contains(mentioned, "`"+family[1]+"`"), "no docs for "+family[1]))
		}
		return err
	})
}

func (i *installed) restart(pod *corev1.Pod) {
	i.Log("a second manager waits for the lease, and SIGTERM hands it over with the Pod running")
	instance, second := i.Claim(pod).Status.InstanceID, i.start("nebula-manager", i.TempDir())
	i.Until("the second manager", func() error {
		return check.Want(strings.Contains(second.Output(), "acquire leader lease"), second.Output())
	})
	check.Equal(i.T, "its exit code", second.Interrupt(), 0)
	check.Equal(i.T, "it has started", strings.Contains(second.Output(), `"msg":"Starting"`), false)

	i.Log("one on the same volume, as after the deletion of the manager's Pod, waits for the ledger")
	replacement := i.start("nebula-manager", i.DataDir())
	i.Until("the replacement", func() error {
		return check.Want(strings.Contains(replacement.Output(), "Waiting for the ledger"), replacement.Output())
	})
	check.Equal(i.T, "its exit code", replacement.Interrupt(), 0)

	quiet := i.manager.Output()
	lists := i.cloud.Calls("SandboxList")
	i.Until("some polls", func() error { return check.Want(i.cloud.Calls("SandboxList") > lists+4, "too few") })
	check.Equal(i.T, "the log at rest", i.manager.Output(), quiet)
	check.Equal(i.T, "the exit code", i.manager.Interrupt(), 0)
	for line := range strings.Lines(i.manager.Output() + i.admission[1].Output()) {
		if !json.Valid([]byte(line)) || strings.Contains(line, "forbidden") {
			i.Errorf("the log has %s", line)
		}
	}
	check.Equal(i.T, "the lease's holder", i.system("get", "lease", "nebula-manager", "-o=jsonpath={.spec.holderIdentity}"), "")
	created := i.pod("meanwhile", "true")
	i.manager = i.start("nebula-manager", i.DataDir())
	i.Ended(created, corev1.PodSucceeded)
	i.Ready(pod)
	check.Equal(i.T, "the instance", i.Claim(pod).Status.InstanceID, instance)
	i.logs(pod, "hello world")
}

func (i *installed) upgrade() {
	i.Log("a new Pod's address reaches the Node")
	i.manager.Interrupt()
	i.Env["POD_IP"] = "127.0.0.2"
	i.manager = i.start("nebula-manager", i.DataDir())
	i.Until("the address", func() error {
		address := i.kubectl("get", "node", "nebula-modal", "-o=jsonpath={..addresses[*].address}")
		return check.Want(address == "127.0.0.2", address)
	})

	i.Log("an upgrade keeps what no flag names, and strands no instance")
	i.CLI("install", "--image=example.com/nebula:1", "--providers=modal,fake", "--cost-labels=")
	i.Contains(i.CLI("install"), "example.com/nebula:1")
	i.Contains(i.system("set", "env", "deployment/nebula-manager", "--list"), "NEBULA_PROVIDERS=modal,fake\nNEBULA_COST_LABELS=\n")
	_, err := i.TryCLI("install", "--providers=fake")
	i.Refused(err, "leaves out modal")
	_, err = i.TryCLI("run", "--standalone", "--providers=fake", "--data-dir", i.TempDir())
	i.Refused(err, "has a manager of its own")
}

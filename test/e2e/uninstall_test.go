package e2e_test

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/backups"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/stack"
	"github.com/nebula-gitops/nebula/test/standin/ec2"
)

const allowDeletion = "nebula.inftyai.com/allow-deletion=true"

// refusesDeletion tries each of the things that the guard keeps.
func (e env) refusesDeletion(things ...string) {
	e.Helper()
	e.Until("the guard", func() error {
		_, err := e.Kubectl("delete", "namespace", v1alpha1.Namespace, "--dry-run=server")
		return check.Want(err != nil, "no refusal")
	})
	for _, what := range things {
		_, err := e.Kubectl(strings.Fields("delete --wait=false --namespace=nebula-system " + what)...)
		e.Refused(err, "Forbidden", "run `nebula uninstall`")
	}
}

// startUninstall returns once the command has said something, which is not its last word.
func (e env) startUninstall(text string, flags ...string) *stack.Process {
	e.Helper()
	command, err := e.Start(e.Ctx(), e.Nebula(), append([]string{"uninstall", "--yes", "--data-dir", e.DataDir()}, flags...)...)
	e.OK(err)
	e.awaitOutput(command, text)
	return command
}

func (e env) awaitOutput(command *stack.Process, text string) {
	e.Helper()
	e.Until("the uninstall to say "+text, func() error {
		output := command.Output()
		if !command.Running() {
			e.Contains(command.Output(), text)
		}
		return check.Want(strings.Contains(output, text), output)
	})
}

// leftOfNebula names what the cluster has of the install.
func (e env) leftOfNebula() []string {
	kinds := "nodes,crds,namespaces,clusterroles,clusterrolebindings,roles,rolebindings,storageclasses," +
		"mutatingwebhookconfigurations,validatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings"
	return regexp.MustCompile(`.*nebula.*`).FindAllString(e.kubectl("get", kinds, "--all-namespaces", "-o=name"), -1)
}

// savedLedger returns a data folder with the last ledger that an uninstall has saved.
func (e env) savedLedger() string {
	saved, _ := filepath.Glob(filepath.Join(e.Dir, "nebula-ledger-*.db"))
	dir := e.TempDir()
	e.CLI("ledger", "restore", saved[len(saved)-1], "--data-dir", dir)
	return dir
}

func (i *installed) setUpBackups(bucket *stack.S3) {
	i.Create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.Namespace, Name: backups.SecretName}, StringData: bucket.Settings("ledgers")})
}

func (i *installed) awaitDoctor(text string) {
	i.Helper()
	i.Until("doctor to say "+text, func() error {
		output, _ := i.TryCLI("doctor", "--data-dir", i.DataDir())
		return check.Want(strings.Contains(output, text), output)
	})
}

// loseNamespace deletes it by mistake, and then by force, with a Pod running.
func (i *installed) loseNamespace(pod *corev1.Pod) {
	i.refusesDeletion("namespace nebula-system", "crds --all", "crd nodeclaims.nebula.inftyai.com", "pvc --all", "secret nebula-agent-keys")
	i.Refused(i.Client.DeleteAllOf(i.Ctx(), &corev1.PersistentVolumeClaim{}, client.InNamespace(v1alpha1.Namespace)), "run `nebula uninstall`")
	i.awaitDoctor("warn  the ledger's backups: none is set up, so a lost disk would cost the record of up to $0.")
	bucket, err := i.StartS3(i.Ctx())
	i.OK(err)
	i.setUpBackups(bucket)
	i.awaitDoctor("ok    the ledger's backups")
	i.doctor("ok    the guard against deletion", "ok    the relays", "ok    the volumes\n", "ok    the volumes of modal")
	page, err := i.metrics("default")
	i.OK(err)
	i.Contains(page, "nebula_backup_up 1", "nebula_last_backup_timestamp_seconds 1")

	instance := i.Claim(pod).Status.InstanceID
	i.manager.Kill()
	i.admission[1].Kill()
	i.deleteManifests()
	i.kubectl("annotate", "namespace", v1alpha1.Namespace, allowDeletion)
	i.doctor("FAIL  the guard against deletion")
	i.kubectl("delete", "namespace", v1alpha1.Namespace)
	i.OK(os.RemoveAll(i.DataDir()))
	i.doctor("FAIL  the manager: none is running, so nothing ends or books the machines of these Pods, at $3.0", i.Namespace+"/train", "FAIL  the relays")
	plan, err := i.TryCLI("uninstall", "--yes")
	i.Refused(err, "nothing was changed", "put it back with `nebula install`")
	i.Contains(plan, instance)

	i.Log("the install takes the machine over again, and the ledger comes back once its Secret does")
	i.CLI("install")
	i.addSecrets()
	i.manager = i.start("nebula-manager", i.DataDir())
	i.logs(pod, "hello world")
	i.awaitDoctor("FAIL  the ledger's history")
	i.setUpBackups(bucket)
	i.awaitDoctor("ok    the ledger's backups")
	i.Contains(i.CLI("cost", "--data-dir", i.DataDir(), "--by=pod"), "done", "another", "meanwhile", "train")
	gaps, err := i.TryCLI("ledger", "verify", "--data-dir", i.DataDir())
	i.Refused(err, "the ledger has faults: 1")
	i.Contains(gaps, "may lack runs that ended between")
	check.Equal(i.T, "the instance", i.Claim(pod).Status.InstanceID, instance)
	bucket.Kill()
}

// deleteManifests takes the guard too, which must go only after it has refused the rest.
func (i *installed) deleteManifests() {
	manifests := filepath.Join(i.TempDir(), "nebula.yaml")
	i.OK(os.WriteFile(manifests, []byte(i.CLI("install", "--export")), 0o600))
	_, err := i.Kubectl("delete", "--wait=false", "--filename", manifests)
	i.Refused(err, "Forbidden", "`nebula install` puts them back")

	kept := []string{"namespace/nebula-system", "crd/nodeclaims.nebula.inftyai.com", "pvc/nebula-data", "secret/nebula-agent-keys"}
	deletions := i.system(append([]string{"get", "-o=jsonpath={..deletionTimestamp}"}, kept...)...)
	check.Equal(i.T, "the deletions", deletions, "")
	i.awaitDoctor("FAIL  the guard against deletion")
	i.CLI("install")
	i.refusesDeletion("namespace nebula-system")
}

func (i *installed) uninstall(pod *corev1.Pod) {
	instance := i.Claim(pod).Status.InstanceID
	// The component monitoring has this.
	i.kubectl("create", "clusterrolebinding", "nebula-scraper", "--clusterrole=nebula-metrics-reader", "--user=prometheus")
	before := i.leftOfNebula()
	i.Contains(i.CLI("uninstall", "--dry-run", "--data-dir", i.DataDir()), "Machines to end, with the work on them: 1", instance, i.Namespace+"/waits-again")
	_, err := i.TryCLI("uninstall", "--data-dir", i.DataDir())
	i.Refused(err, "answer yes, or pass --yes")
	_, err = i.TryCLI("uninstall", "--yes", "--data-dir", i.DataDir(), "--save-to", "absent")
	i.Refused(err, "nothing was changed, as the ledger could not be saved")
	_, err = i.TryCLI("uninstall", "--yes", "--data-dir", shared.DataDir())
	i.Refused(err, "nothing was changed", "and this cluster's is")
	check.Equal(i.T, "the claim's deletion", i.Claim(pod).DeletionTimestamp, nil)

	i.startUninstall("Waiting for the manager to stop").Kill()
	check.Equal(i.T, "the manager's replicas", i.system("get", "deployment", "nebula-manager", "-o=jsonpath={.spec.replicas}"), "0")
	check.Equal(i.T, "the install", i.leftOfNebula(), before)
	i.manager.Interrupt()

	again := i.Command(i.Ctx(), i.Nebula(), "uninstall")
	again.Stdin = strings.NewReader("yes\r\n")
	output, err := again.CombinedOutput()
	i.Contains(string(output), "No machine is left to end", "Nebula is uninstalled.")
	i.OK(err)
	for _, sandbox := range i.cloud.Sandboxes() {
		check.Equal(i.T, "a sandbox has ended", sandbox.Result != nil, true)
	}
	check.Equal(i.T, "the Pods", len(i.Pods()), 0)
	check.Equal(i.T, "what is left", i.leftOfNebula(), nil)
	i.Contains(i.CLI("cost", "--data-dir", i.savedLedger(), "--by=pod,outcome", "-o=csv"), "done,Completed", "train,ClaimDeleted")
	i.Contains(i.CLI("uninstall", "--yes"), "Nebula is uninstalled.")
}

func TestAnUninstallOnThreeCloudsWaitsForEachAndKeepsTheVolumes(t *testing.T) {
	c := onThreeClouds(t)
	c.crdsGoByForce()

	pvc := c.newPVC("checkpoints")
	c.Create(pvc)
	pods := []*corev1.Pod{
		c.podOn("modal", "modal", "echo kept >file; "+forever, inVolume(pvc)),
		c.podOn("runpod", "runpod", forever),
		c.podOn("aws", "aws", forever),
	}
	for _, pod := range pods {
		c.Ready(pod)
	}
	volume := c.modal.Engine.Storage.Volumes()[0]
	c.Ready(c.podOn("modal", "scratch", forever, inVolume(pvc), func(pod *corev1.Pod) {
		template := &corev1.PersistentVolumeClaimTemplate{Spec: c.newPVC("").Spec}
		pod.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: template}}
	}))
	c.Contains(c.CLI("uninstall", "--dry-run", "--data-dir", c.DataDir()), "Volumes to delete with their data, as their PVCs are ephemeral or were deleted: 1")
	before := c.leftOfNebula()

	c.Log("a cloud that cannot be asked keeps the uninstall from beginning, and from finishing")
	c.ec2.Set(func(s *ec2.Settings) { s.Down = "eu-west-1" })
	_, err := c.TryCLI("uninstall", "--yes", "--data-dir", c.DataDir())
	c.Refused(err, "nothing was changed", "aws cannot be asked", "--skip-providers aws")
	c.ec2.Set(func(s *ec2.Settings) { s.Down = "" })
	held := c.Claim(pods[0])
	c.kubectl("patch", "nodeclaim", held.Name, "--type=json", `--patch=[{"op":"add","path":"/metadata/finalizers/-","value":"example.com/hold"}]`)
	first := c.startUninstall("Waiting for the NodeClaims to end: 1")
	c.Until("its release", func() error {
		return errors.Join(c.Refresh(held), check.Want(len(held.Finalizers) == 1, held.Finalizers))
	})
	c.Released(pods[2])
	c.ec2.Set(func(s *ec2.Settings) { s.Down = "eu-west-1" })
	c.Patch(held, `{"metadata":{"finalizers":null}}`)
	c.awaitOutput(first, "Waiting for an answer: aws cannot be asked")
	check.Equal(c.T, "the exit code after a signal", first.Interrupt(), 1)
	c.Contains(first.Output(), "Nothing of the install is removed", "kubectl annotate nodepools --all")
	check.Equal(c.T, "the install", c.leftOfNebula(), before)

	c.ec2.Set(func(s *ec2.Settings) { s.Down = "" })
	second := c.startUninstall("Waiting for the standalone manager to stop")
	c.manager.Interrupt()
	check.Equal(c.T, "the exit code, after "+second.Output(), second.ExitCode(), 0)
	c.Contains(second.Output(), "Volumes that are kept, and go on being billed: 1", volume.ID, "PVC "+c.Namespace+"/checkpoints")
	c.holdNothing()
	check.Equal(c.T, "whether the ephemeral volume is left", c.modal.Engine.Storage.Volumes()[1].DeletedAt.IsZero(), false)
	check.Equal(c.T, "what is left", c.leftOfNebula(), nil)
	c.Contains(c.CLI("cost", "--data-dir", c.savedLedger(), "--by=pod,outcome", "-o=csv"), "modal,ClaimDeleted", "runpod,ClaimDeleted", "aws,ClaimDeleted")

	c.Log("the next install has the volume again, and the guard")
	c.OK(c.manager.Restart(c.Ctx()))
	c.addCredentials()
	c.Create(c.NewPool("modal"))
	c.logs(c.podOn("modal", "reader", "cat file", inVolume(pvc)), "kept")
	c.Contains(c.kubectl("get", "pv", "-o=jsonpath={..finalizers}{..persistentVolumeReclaimPolicy}"), v1alpha1.VolumeFinalizer, "Retain")
	c.refusesDeletion("namespace nebula-system", "crds --all")

	c.kubectl("delete", "pod/reader", "pvc/checkpoints")
	c.doctorSays("warn  the volumes of modal: these are billed, and belong to no PVC: " + volume.ID)
}

// crdsGoByForce checks that the machines end, and are booked, before their claims' CRD goes.
func (c clouds) crdsGoByForce() {
	pod := c.podOn("modal", "doomed", forever)
	c.Ready(pod)
	c.refusesDeletion("crd nodeclaims.nebula.inftyai.com")
	c.kubectl("annotate", "crd", "nodeclaims.nebula.inftyai.com", allowDeletion)
	c.kubectl("delete", "crd", "nodeclaims.nebula.inftyai.com")
	c.holdNothing()
	c.Contains(c.CLI("cost", "--data-dir", c.DataDir(), "--by=pod,outcome", "-o=csv"), "doomed,ClaimDeleted")
	c.doctorSays("FAIL  the CRDs")

	c.OK(c.manager.Restart(c.Ctx()))
	c.Ended(pod, corev1.PodFailed)
	c.says(c.pool(""), meta.SucceededReason, "3 of 3")
}

package lifecycle_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/accrual"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/container"
	"github.com/nebula-gitops/nebula/internal/pv"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/test/internal/check"
	"github.com/nebula-gitops/nebula/test/internal/rig"
	"github.com/nebula-gitops/nebula/test/standin/host"
)

const (
	createVolume  = rig.CreateVolume
	getVolume     = rig.GetVolume
	deleteVolume  = rig.DeleteVolume
	attachVolumes = rig.AttachVolumes
)

// store has a cloud's volumes. It refuses nothing that would lose data, and makes a new volume for every create.
type store struct {
	t *testing.T
	// zones is empty if the cloud's volumes have none.
	zones []string

	mu      sync.Mutex
	volumes []volume
}

// volume is the cloud's own record. Its folder stays after its deletion.
type volume struct {
	providers.Volume
	dir       string
	deletedAt time.Time
}

func (v volume) deleted() bool { return !v.deletedAt.IsZero() }

// answer reports false for a call that is not about volumes. The store may be nil.
func (s *store) answer(request call) (reply, bool) {
	if s == nil || !strings.Contains(request.Method, "Volume") {
		return reply{}, false
	}
	if request.Method == createVolume {
		return s.create(request), true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	wanted := request.Volume
	answer := reply{NoVolume: request.Method == getVolume}
	for i, v := range s.volumes {
		named := v.ID == wanted.ID || wanted.ID == "" && v.Handle == wanted.Handle
		switch {
		case v.deleted():
		case request.Method == getVolume && named:
			return reply{Volume: v.Volume}, true
		case request.Method == deleteVolume && named:
			s.volumes[i].deletedAt = time.Now()
		case request.Method == rig.ListVolumes && v.Install == wanted.Install:
			answer.Volumes = append(answer.Volumes, v.Volume)
		}
	}
	return answer, true
}

func (s *store) create(request call) reply {
	ref := request.Volume
	open := slices.DeleteFunc(slices.Clone(s.zones), func(zone string) bool { return slices.Contains(request.Request.SoldOutZones, zone) })
	if len(s.zones) > 0 && len(open) == 0 {
		return reply{Refusal: &providers.Refusal{Kind: providers.NoCapacity, Message: "no zone is left"}}
	}
	if len(open) > 0 {
		// Each volume would be in another zone, unless it is told where to be.
		ref.Zone = cmp.Or(ref.Zone, open[len(s.all())%len(open)])
	}
	return reply{Volume: s.add(ref, request.Request.SizeGB).Volume}
}

func (s *store) add(ref providers.VolumeRef, sizeGB int32) volume {
	s.mu.Lock()
	defer s.mu.Unlock()
	ref.ID = fmt.Sprint("volume-", len(s.volumes))
	added := volume{Volume: providers.Volume{VolumeRef: ref, SizeGB: sizeGB, CreatedAt: time.Now()}, dir: s.t.TempDir()}
	s.volumes = append(s.volumes, added)
	return added
}

func (s *store) all() []volume {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.volumes)
}

// mount gives a machine its volumes, as links. The store may be nil.
func (s *store) mount(m *machine) {
	for _, mount := range m.Workload.Mounts {
		volumes := s.all()
		at := slices.IndexFunc(volumes, func(v volume) bool { return v.ID == mount.Volume.ID && !v.deleted() })
		if at < 0 {
			s.t.Errorf("%s was launched with %+v, which does not exist", m.ID, mount)
			continue
		}
		source := filepath.Join(volumes[at].dir, mount.SubPath)
		if err := errors.Join(os.MkdirAll(source, 0o700), host.Link(m.host.Root, container.Bind{Source: source, Target: mount.Path})); err != nil {
			s.t.Error(err)
		}
	}
}

// withVolumes gives both clouds the agent and volumes, at a dollar for each GB and hour. Only alpha has zones, if there are any, and only beta can share a volume.
func withVolumes(zones ...string) func(*world) {
	return func(w *world) {
		pool := slices.Clone(w.pool.Spec.Providers)
		agents()(w)
		w.pool.Spec.Providers = pool
		w.beta.boot = w.alpha.boot
		w.alpha.store = &store{t: w.T.T, zones: zones}
		w.beta.store = &store{t: w.T.T}
		w.alpha.capabilities.Features = append(w.alpha.capabilities.Features, providers.Volumes, providers.VolumeSubPath, providers.ReadOnlyVolume)
		w.beta.capabilities.Features = append(slices.Clone(w.alpha.capabilities.Features), providers.ManyWriters, providers.ManyReaders)
		for name, price := range map[string]int{"alpha.csv": 4, "beta.csv": 3} {
			w.prices.Data[name] = fmt.Sprintf("accelerator_type,capacity_type,price_per_hour,region,meter\nH100,OnDemand,%d,,\n,OnDemand,%s,,volume_gb\n", price, gbHour)
		}
		w.afterDrain = w.drainVolumes
	}
}

// gbHour is the price of a volume.
const gbHour = "0.0005"

// drainVolumes deletes every PVC, and then wants each volume to be gone, unless the test has kept it.
func (w *world) drainVolumes() {
	w.OK(w.Client.DeleteAllOf(w.Ctx(), &corev1.PersistentVolumeClaim{}, client.InNamespace(w.Namespace)))
	w.Until("the volumes under the policy Delete to go", func() error {
		left := slices.DeleteFunc(w.pvs(), func(v corev1.PersistentVolume) bool {
			return v.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain || slices.Contains(w.kept, pv.ID(&v))
		})
		return check.Want(len(left) == 0, left)
	})
	w.OK(w.Client.DeleteAllOf(w.Ctx(), &corev1.PersistentVolume{}))
	w.Until("every PersistentVolume to go", func() error { return check.Want(len(w.pvs()) == 0, w.pvs()) })
	for _, c := range w.clouds() {
		for _, v := range c.store.all() {
			check.Equal(w.T, "whether "+c.name+" still has "+v.ID, !v.deleted(), c == w.alpha && slices.Contains(w.kept, v.ID))
			w.auditVolume(c, v)
		}
	}
}

// auditVolume checks that no machine outlived its volume, that alpha's had one at a time, and that a deleted one was booked for its life.
func (w *world) auditVolume(c *cloud, v volume) {
	var free time.Time
	for _, m := range c.all() {
		if !slices.ContainsFunc(m.Workload.Mounts, func(mount providers.Mount) bool { return mount.Volume.ID == v.ID }) {
			continue
		}
		if c == w.alpha && m.CreatedAt.Before(free) || v.deleted() && v.deletedAt.Before(m.EndedAt) {
			w.Errorf("%s had %s from %s to %s; it was free from %s, and deleted at %s", m.ID, v.ID, m.CreatedAt, m.EndedAt, free, v.deletedAt)
		}
		free = m.EndedAt
	}
	rows := w.rowsOfVolume(c, v.ID)
	if !v.deleted() || v.Install == "" {
		return
	}
	open := slices.ContainsFunc(rows, func(row accrual.Charge) bool { return row.Outcome == "" })
	if len(rows) == 0 || open || rows[0].Start.UnixMilli() != v.CreatedAt.UnixMilli() || rows[len(rows)-1].Through.UnixMilli() < v.deletedAt.UnixMilli() {
		w.Errorf("%s existed from %s to %s, and the ledger has %+v", v.ID, v.CreatedAt, v.deletedAt, rows)
	}
}

// rowsOfVolume has the oldest first.
func (w *world) rowsOfVolume(c *cloud, id string) []accrual.Charge {
	rows := slices.DeleteFunc(w.charges(), func(row accrual.Charge) bool {
		return !row.IsVolume() || row.Provider != c.name || row.InstanceID != id
	})
	slices.SortFunc(rows, func(a, b accrual.Charge) int { return cmp.Or(a.Start.Compare(b.Start), a.Through.Compare(b.Through)) })
	return rows
}

func (w *world) pvs() []corev1.PersistentVolume {
	var list corev1.PersistentVolumeList
	w.OK(w.Client.List(w.Ctx(), &list))
	return list.Items
}

// pvOf waits until the PVC is bound.
func (w *world) pvOf(pvc *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	w.Helper()
	w.Until(pvc.Name+" to be bound", func() error {
		return errors.Join(w.Refresh(pvc), check.Want(pvc.Status.Phase == corev1.ClaimBound, pvc.Status))
	})
	bound := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: pvc.Spec.VolumeName}}
	w.OK(w.Refresh(bound))
	return bound
}

func pvcSpec(modes ...corev1.PersistentVolumeAccessMode) corev1.PersistentVolumeClaimSpec {
	if len(modes) == 0 {
		modes = append(modes, corev1.ReadWriteOnce)
	}
	return corev1.PersistentVolumeClaimSpec{
		StorageClassName: new(v1alpha1.StorageClassName),
		AccessModes:      modes,
		Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("20Gi")}},
	}
}

// pvc creates one that is ReadWriteOnce, unless it is given modes.
func (w *world) pvc(name string, modes ...corev1.PersistentVolumeAccessMode) *corev1.PersistentVolumeClaim {
	pvc := &corev1.PersistentVolumeClaim{ObjectMeta: w.Meta(name), Spec: pvcSpec(modes...)}
	w.Create(pvc)
	return pvc
}

// mounting puts each PVC at a path of its name, which a script finds in its working directory.
func mounting(names ...string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		for _, name := range names {
			source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
			main := &pod.Spec.Containers[0]
			main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name})
		}
	}
}

// writer creates a Pod that adds its name to the file log of the PVC data, and then runs a script.
func (w *world) writer(name, script string, changes ...func(*corev1.Pod)) *corev1.Pod {
	w.Helper()
	return w.agentPod(name, "echo "+name+" >>data/log; "+script, append([]func(*corev1.Pod){mounting("data")}, changes...)...)
}

// logHas waits for the names in the log of the volume that a cloud has made as the given one, from 0.
func (w *world) logHas(c *cloud, number int, names ...string) {
	w.Helper()
	w.Until("the volume's log", func() error {
		volumes := c.store.all()
		if len(volumes) <= number {
			return fmt.Errorf("found %+v", volumes)
		}
		text, _ := os.ReadFile(filepath.Join(volumes[number].dir, "log"))
		return check.Want(slices.Equal(strings.Fields(string(text)), names), string(text))
	})
}

// awaitVolumes waits until it is so, of each volume that a cloud has ever made, that it still exists.
func (w *world) awaitVolumes(c *cloud, exist ...bool) {
	w.Helper()
	w.Until("the volumes of "+c.name, func() error {
		var found []bool
		for _, v := range c.store.all() {
			found = append(found, !v.deleted())
		}
		return check.Want(slices.Equal(found, exist), found)
	})
}

// waitsForVolume checks that the Pod has bought nothing, and that both its condition and an Event say why.
func (w *world) waitsForVolume(pod *corev1.Pod, reason, text string) {
	w.Helper()
	w.Await(pod, "to have the condition "+reason, func() bool {
		return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == v1alpha1.VolumesReadyCondition && c.Status == corev1.ConditionFalse && c.Reason == reason && strings.Contains(c.Message, text)
		})
	})
	w.Waits(pod, text)
}

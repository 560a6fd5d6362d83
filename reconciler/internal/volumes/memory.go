package volumes

import (
	"cmp"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula-gitops/nebula/reconciler/internal/cloud"
)

// Memory is what this process knows of volumes, beyond their PersistentVolumes. To lose it only makes Nebula more careful.
type Memory struct {
	mu     sync.Mutex
	byName map[string]knowledge
}

// knowledge is zero for a volume that this process knows nothing of.
type knowledge struct {
	// own means that this process knows the volume's whole life, and has not tried to bind it. Only such a volume may be dropped:
	// after a restore of etcd, one that has been bound and written to looks reserved again.
	own bool
	// madeHere means that no earlier manager can have given the volume to a machine.
	madeHere bool
	// absent means that the provider surely has no volume for it.
	absent bool
	// missingSince is when the provider began to say that there is none.
	missingSince time.Time
}

// NewMemory returns that of a process which has just started.
func NewMemory() *Memory { return &Memory{byName: map[string]knowledge{}} }

func (m *Memory) of(name string) knowledge {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.byName[name]
}

func (m *Memory) edit(name string, change func(*knowledge)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	known := m.byName[name]
	change(&known)
	if known == (knowledge{}) {
		delete(m.byName, name)
		return
	}
	m.byName[name] = known
}

func (m *Memory) forget(name string) {
	m.edit(name, func(known *knowledge) { *known = knowledge{} })
}

// noteMissing returns for how long the provider has been saying that it has no such volume.
func (m *Memory) noteMissing(name string, now time.Time) time.Duration {
	m.edit(name, func(known *knowledge) { known.missingSince = cmp.Or(known.missingSince, now) })
	return now.Sub(m.of(name).missingSince)
}

func (m *Memory) resetMissing(name string) {
	m.edit(name, func(known *knowledge) { known.missingSince = time.Time{} })
}

// ageOf takes a volume's name, and an object that no machine has had it without.
func (m *Memory) ageOf(name string, object metav1.Object) cloud.Age {
	return cloud.Age{CreatedAt: object.GetCreationTimestamp().Time, OfThisProcess: m.of(name).madeHere}
}

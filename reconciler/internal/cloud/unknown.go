package cloud

import (
	"cmp"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/providers"
)

// listing is the last time that a list showed an instance live.
type listing struct {
	id  string
	pod types.UID
	at  time.Time
}

// Age says how old something is that an instance might have.
type Age struct {
	CreatedAt     time.Time
	OfThisProcess bool
}

// Unknown returns the id of an instance that may not have ended, and whose run is not known. It is not sure while the list is down.
// Nor is it while the first lists may have overlooked an earlier manager's launch, unless what the caller asks about is too young for that.
func (p *Poller) Unknown(age Age, knows func(pod, run types.UID) bool) (id string, sure bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for claim, listed := range p.unconfirmed {
		if !knows(listed.pod, claim) {
			return listed.id, true
		}
	}
	if p.down || p.firstList.IsZero() {
		return "", false
	}
	tooYoung := age.OfThisProcess || age.CreatedAt.After(p.firstList)
	listsCaughtUp := p.lastGoodList.Sub(p.firstList) >= p.client.capabilities.Lag
	return "", tooYoung || listsCaughtUp
}

// noteList remembers the instances of a list until their end is seen, or the provider's lag has passed. The caller holds p.mu.
func (p *Poller) noteList(instances []providers.Instance, began time.Time) {
	p.firstList = cmp.Or(p.firstList, began)
	p.lastGoodList = began
	for _, instance := range instances {
		p.unconfirmed[instance.Claim] = listing{id: instance.ID, pod: instance.Pod, at: began}
		// A Get may have been newer than the list.
		if p.records[instance.Claim].Instance.State == providers.Ended {
			delete(p.unconfirmed, instance.Claim)
		}
	}
	maps.DeleteFunc(p.unconfirmed, func(_ types.UID, listed listing) bool { return began.Sub(listed.at) > p.client.capabilities.Lag })
}

// noteEnd leaves the doubt about an instance to the claim that has asked for it, which holds its volumes meanwhile.
func (p *Poller) noteEnd(claim types.UID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.unconfirmed, claim)
}

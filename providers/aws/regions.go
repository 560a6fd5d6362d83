package aws

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nebula-gitops/nebula/providers"
)

// regionTimeout keeps one region that hangs from using up the whole of a call's time.
const regionTimeout = 20 * time.Second

var regionName = regexp.MustCompile(`^[a-z]{2,4}(-[a-z]+)+-[0-9]+$`)

// region is an account's clients for one AWS region, and what this process remembers of it.
type region struct {
	*account
	name string
	ec2  ec2Calls
	ssm  ssmCalls
	pace pacers

	readings readings
	// throttled has the progress of each launch that is to be sent again, by its claim's UID.
	throttled sync.Map
}

// in returns the account's clients for the named region.
func (a *account) in(name string) *region {
	if cached, ok := a.clients.Load(name); ok {
		return cached.(*region)
	}

	config := a.config.Copy()
	config.Region = name
	cached, _ := a.clients.LoadOrStore(name, &region{
		account: a,
		name:    name,
		ec2:     newEC2(config),
		ssm:     newSSM(config),
		pace:    newPacers(a.clock),
	})
	return cached.(*region)
}

// regionsWithin returns the account's regions in an area such as eu or eu-west-1, or all of them if area is empty.
func (a *account) regionsWithin(area string) []string {
	var names []string
	for _, name := range a.regions {
		if area == "" || strings.HasPrefix(name+"-", area+"-") {
			names = append(names, name)
		}
	}
	return names
}

func notEnabled(area string) string {
	return area + " is not enabled in the account, or not in " + keyRegions
}

// regionsFor returns the account and the regions in which a claim's resources can be.
func (p *provider) regionsFor(ctx context.Context, ref providers.Ref) (*account, []string, error) {
	a, err := p.account.Get(ctx)
	if err != nil {
		return nil, nil, err
	}
	if ref.Account != "" && ref.Account != a.id {
		return nil, nil, fmt.Errorf(
			"the instance is in the AWS account %s, and the credentials are now for %s: put the old ones back until it has ended",
			ref.Account, a.id)
	}
	if regionName.MatchString(ref.Region) {
		// The claim's own region counts even if the settings have since dropped it.
		return a, []string{ref.Region}, nil
	}
	return a, a.regionsWithin(ref.Region), nil
}

// gather asks the regions in parallel, and joins the answers of those that succeed.
// If only some regions fail, its error is providers.Gaps. If all fail, it is the first region's error.
func gather[T any](ctx context.Context, a *account, regions []string, ask func(context.Context, *region) ([]T, error)) ([]T, error) {
	ctx, cancel := context.WithTimeout(ctx, regionTimeout)
	defer cancel()

	answers := make([][]T, len(regions))
	failures := make([]error, len(regions))
	var group sync.WaitGroup
	for i, name := range regions {
		group.Go(func() { answers[i], failures[i] = ask(ctx, a.in(name)) })
	}
	group.Wait()

	var all []T
	gaps := providers.Gaps{}
	for i, name := range regions {
		if failures[i] != nil {
			gaps[name] = classify(failures[i])
			continue
		}
		all = append(all, answers[i]...)
	}
	switch len(gaps) {
	case 0:
		return all, nil
	case len(regions):
		return nil, gaps[regions[0]]
	default:
		return all, gaps
	}
}

// withoutSoleGap returns the error of the one region that failed, as Gaps would hide a Throttled refusal from the caller.
func withoutSoleGap(err error) error {
	if gaps, partial := errors.AsType[providers.Gaps](err); partial && len(gaps) == 1 {
		return slices.Collect(maps.Values(gaps))[0]
	}
	return err
}

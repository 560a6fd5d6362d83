package sources

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

const (
	branchPrefix = "refs/heads/"
	tagPrefix    = "refs/tags/"
	// defaultBranch is followed if a ref sets no field, as in Flux.
	defaultBranch = "master"
)

// followedBranch returns the branch whose tip a ref follows, or "" if it follows none.
func followedBranch(ref v1alpha1.GitRef) string {
	if ref.Commit != "" {
		return ""
	}
	if name, isBranch := strings.CutPrefix(ref.Name, branchPrefix); isBranch {
		return name
	}
	if ref.Name != "" || ref.SemVer != "" || ref.Tag != "" {
		return ""
	}
	return cmp.Or(ref.Branch, defaultBranch)
}

// follows reports whether a push to a full reference, such as refs/heads/main, can move a ref.
func follows(ref v1alpha1.GitRef, pushed string) bool {
	switch {
	case ref.Commit != "":
		return false
	case ref.Name != "":
		return pushed == ref.Name
	case ref.SemVer != "":
		return strings.HasPrefix(pushed, tagPrefix)
	case ref.Tag != "":
		return pushed == tagPrefix+ref.Tag
	default:
		return pushed == branchPrefix+followedBranch(ref)
	}
}

// target is the commit that a ref resolves to.
type target struct {
	// label is the branch, tag or reference in the revision's name. It may be empty.
	label string
	// want is what to ask the server for: the commit, or an annotated tag of it.
	want   plumbing.Hash
	commit plumbing.Hash
}

func (t target) revision() Revision {
	name := strings.TrimPrefix(t.label+"@sha1:"+t.commit.String(), "@")
	return Revision{Name: name, Digest: name}
}

// pinnedTarget returns the target of a ref that names a commit.
func pinnedTarget(ref v1alpha1.GitRef) target {
	commit := plumbing.NewHash(ref.Commit)
	return target{label: ref.Branch, want: commit, commit: commit}
}

// resolve finds a ref among the server's. The ref's fields take precedence in the same order as in Flux.
func resolve(ref v1alpha1.GitRef, advertised *packp.AdvRefs) (target, error) {
	find := func(kind, prefix, name string) (target, error) {
		hash, found := advertised.References[prefix+name]
		if !found {
			return target{}, fmt.Errorf("the repository has no %s %q: check spec.ref", kind, name)
		}
		commit := cmp.Or(advertised.Peeled[prefix+name], hash)
		return target{label: name, want: hash, commit: commit}, nil
	}

	switch {
	case ref.Commit != "":
		return pinnedTarget(ref), nil
	case ref.Name != "":
		return find("reference", "", ref.Name)
	case ref.SemVer != "":
		tag, err := highestTag(ref.SemVer, slices.Sorted(maps.Keys(advertised.References)))
		if err != nil {
			return target{}, err
		}
		return find("tag", tagPrefix, tag)
	case ref.Tag != "":
		return find("tag", tagPrefix, ref.Tag)
	default:
		return find("branch", branchPrefix, followedBranch(ref))
	}
}

// highestTag returns the tag with the highest version in a range. Of equal versions, the last wins.
func highestTag(versionRange string, references []string) (string, error) {
	allowed, err := semver.NewConstraint(versionRange)
	if err != nil {
		return "", fmt.Errorf("spec.ref.semver: %w", err)
	}

	var tag string
	var highest *semver.Version
	for _, reference := range references {
		name, isTag := strings.CutPrefix(reference, tagPrefix)
		if !isTag {
			continue
		}
		// Lenient parsing would take a tag such as 20261225 for a version.
		version, err := semver.StrictNewVersion(strings.TrimPrefix(name, "v"))
		if err != nil || !allowed.Check(version) {
			continue
		}
		if highest == nil || !version.LessThan(highest) {
			tag = name
			highest = version
		}
	}

	if highest == nil {
		return "", fmt.Errorf("the repository has no tag in the range %q: check spec.ref", versionRange)
	}
	return tag, nil
}

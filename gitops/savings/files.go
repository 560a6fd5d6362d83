package savings

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/nebula-gitops/nebula/internal/manifests"
	"github.com/nebula-gitops/nebula/sources"
)

// manualError says why a change must be made by hand.
type manualError struct {
	error
}

var (
	// errMerged means that the files have the change already, though the cluster may not yet.
	errMerged  = errors.New("the repository has this change")
	errUnclear = errors.New("an edit of the file that defines the pool would do more or less than that, through a patch or an anchor")
)

func isManual(err error) bool {
	_, manual := errors.AsType[manualError](err)
	return manual
}

// editPool returns the files of a commit with a saving's edit made in them.
func (p *Proposer) editPool(ctx context.Context, commit string, saving Saving) ([]sources.EditedFile, error) {
	var files []sources.EditedFile
	var editErr error
	err := p.Fetcher.FetchCommit(ctx, p.Source.Spec, commit, func(folder sources.Folder) {
		files, editErr = editFolder(folder, saving)
	})
	switch {
	case err != nil:
		return nil, err
	case editErr != nil && !errors.Is(editErr, errMerged):
		return nil, manualError{editErr}
	default:
		return files, editErr
	}
}

// editFolder trusts no edit of the text until a parse has shown that it changes what it should, and nothing else.
func editFolder(folder sources.Folder, saving Saving) ([]sources.EditedFile, error) {
	before, err := manifests.Parse(folder)
	if err != nil {
		return nil, errors.New("sync refuses the folder as it is")
	}
	pool := before.Pools()[saving.Pool]
	if pool == nil {
		return nil, fmt.Errorf("the folder of this report's source does not have NodePool %s", saving.Pool)
	}
	// The saving may be from the pool in the cluster, whose providers can be in another order.
	edits := editsFor(pool.Spec, []string{saving.Edit.provider})
	at := slices.IndexFunc(edits, func(edit Edit) bool { return edit.id == saving.Edit.id })
	if at < 0 {
		return nil, errMerged
	}
	wanted := pool.DeepCopy()
	edits[at].apply(&wanted.Spec)
	if equality.Semantic.DeepEqual(wanted, pool) {
		return nil, errMerged
	}

	id := "NodePool/" + saving.Pool
	after := before
	for _, field := range edits[at].fields {
		object, found := after.Find(id)
		if !found {
			return nil, errUnclear
		}
		folder, err = folder.With(object, field)
		if err != nil {
			return nil, err
		}
		after, err = manifests.Parse(folder)
		if err != nil {
			return nil, errUnclear
		}
	}

	if !equality.Semantic.DeepEqual(after.Pools()[saving.Pool], wanted) || !sameBesides(id, before, after) {
		return nil, errUnclear
	}
	return folder.EditedFiles(), nil
}

// sameBesides reports whether two snapshots differ in no object but one.
func sameBesides(id string, before, after sources.Snapshot) bool {
	return slices.EqualFunc(before.Objects, after.Objects, func(a, b sources.Object) bool {
		return a.ID() == b.ID() && (a.ID() == id || equality.Semantic.DeepEqual(a.Stored, b.Stored))
	})
}

// Obstacles says for each saving, by its key, why it gets no pull request and must be made by hand. Most have no entry.
func (p *Proposer) Obstacles(ctx context.Context, savings []Saving) (map[string]string, error) {
	obstacles := map[string]string{}
	if len(savings) == 0 {
		return obstacles, nil
	}
	tip, err := p.Repo.BaseTip(ctx)
	if err != nil {
		return nil, err
	}
	for _, saving := range savings {
		_, err := p.editPool(ctx, tip.ID, saving)
		switch {
		case isManual(err):
			obstacles[saving.Key()] = err.Error()
		case err != nil && !errors.Is(err, errMerged):
			return nil, err
		}
	}
	return obstacles, nil
}

package runpod

import (
	"context"
	"errors"
	"net/http"
	"net/url"
)

// page is one page of any of the account's lists.
type page struct {
	// A list is nil if the answer has none at all, which must not pass for an empty one.
	Pods           *[]pod
	NetworkVolumes *[]networkVolume
	Pagination     struct {
		NextCursor  string
		HasNextPage bool
	}
}

// listAll returns the items of every page at a path, or an error.
func listAll[T any](ctx context.Context, a *api, priority priority, path string, itemsOf func(page) *[]T) ([]T, error) {
	var all []T
	query := ""
	for {
		var page page
		if err := a.call(ctx, priority, http.MethodGet, path+query, nil, &page); err != nil {
			return nil, err
		}
		items := itemsOf(page)
		nextQuery := "?cursor=" + url.QueryEscape(page.Pagination.NextCursor)
		stuck := page.Pagination.HasNextPage && (page.Pagination.NextCursor == "" || nextQuery == query)
		if items == nil || stuck {
			return nil, errors.New("RunPod's list of " + path[1:] + " is cut short")
		}

		all = append(all, *items...)
		if !page.Pagination.HasNextPage {
			return all, nil
		}
		query = nextQuery
	}
}

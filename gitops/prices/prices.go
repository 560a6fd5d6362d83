// Package prices reads the prices that providers publish, and proposes them to a fleet's catalog as a pull request.
package prices

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

// readTimeout bounds the reading of one provider's prices.
const readTimeout = 5 * time.Minute

// Reprice reads the prices of each provider that publishes them, and returns the override files that they
// change. With an error, those files have the prices that could be read. A new file's Source is under folder.
func Reprice(ctx context.Context, from []providers.Provider, folder string, files []catalog.File, today time.Time) ([]catalog.File, error) {
	var changed []catalog.File
	var failures []error
	anyPublishes := false
	for _, provider := range from {
		pricer, publishes := provider.(providers.Pricer)
		if !publishes {
			continue
		}
		anyPublishes = true

		file := fileOf(provider.Name(), folder, files)
		refreshed, err := repriceFile(ctx, pricer, file, today)
		if !slices.Equal(refreshed.Data, file.Data) {
			changed = append(changed, refreshed)
		}
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", provider.Name(), err))
		}
	}

	if !anyPublishes {
		return nil, errors.New("none of --providers publishes its prices")
	}
	return changed, errors.Join(failures...)
}

// fileOf returns a provider's override file, or a new and empty one if it has none.
func fileOf(provider, folder string, files []catalog.File) catalog.File {
	for _, file := range files {
		if file.Provider() == provider {
			return file
		}
	}
	name := provider + ".csv"
	return catalog.File{Name: name, Source: path.Join(folder, "catalog", name)}
}

// repriceFile writes into a file whatever prices could be read, even if the reading failed part-way.
func repriceFile(ctx context.Context, pricer providers.Pricer, file catalog.File, today time.Time) (catalog.File, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()

	quotes, readErr := pricer.Prices(ctx, file.IDs())
	refreshed, writeErr := file.Refresh(quotes, today.UTC())
	return refreshed, errors.Join(readErr, writeErr)
}

// Package catalog knows what each provider sells, and the price of a shape.
//
// Each provider has a built-in rate card, which is a CSV file in the folder cards. Its disks, volumes and addresses
// have another source, so they are in a second file, in cards/extras.
// Users override its rows with files of the same form.
package catalog

import (
	"cmp"
	"embed"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
)

//go:embed cards/*.csv cards/extras/*.csv
var builtInCards embed.FS

// builtInPrefix begins the source of every built-in rate card.
const builtInPrefix = "built in: "

// File is a rate card, or a set of overrides to one.
type File struct {
	// Name is <provider>.csv.
	Name string
	// Source says where the file came from. It is recorded with each price.
	Source string
	Data   []byte
}

// Provider returns the provider that the file is for.
func (f File) Provider() string {
	return strings.TrimSuffix(strings.ToLower(f.Name), ".csv")
}

// Check reports the file's faults, one a line, each with its line and column. It also
// refuses a file that is named for no provider, as its prices would silently go unused.
func (f File) Check() error {
	base, known := builtIn().cards[f.Provider()]
	if !known {
		return fmt.Errorf("the name must be a provider's: one of %s.csv", strings.Join(Providers(), ".csv, "))
	}
	_, err := base.withOverrides(f)
	return err
}

// Providers returns the names of the providers that have a built-in rate card.
func Providers() []string {
	return slices.Clone(providerNames())
}

var providerNames = sync.OnceValue(func() []string {
	var names []string
	for _, file := range builtInFiles() {
		names = append(names, file.Provider())
	}
	return sortedSet(names)
})

// CheckProvider returns an error if there is no such provider.
func CheckProvider(name string) error {
	known := providerNames()
	if slices.Contains(known, name) {
		return nil
	}
	advice := cmp.Or(suggestion(name, known), ": use "+strings.Join(known, ", "))
	return fmt.Errorf("there is no provider %q%s", name, advice)
}

// builtInFiles returns the built-in rate cards. The first line of each names its source.
func builtInFiles() []File {
	// Reading embedded files cannot fail.
	machines, _ := fs.Glob(builtInCards, "cards/*.csv")
	extras, _ := fs.Glob(builtInCards, "cards/extras/*.csv")

	var files []File
	for _, name := range slices.Concat(machines, extras) {
		data, _ := builtInCards.ReadFile(name)
		firstLine, _, _ := strings.Cut(string(data), "\n")
		files = append(files, File{
			Name:   path.Base(name),
			Source: builtInPrefix + strings.TrimPrefix(firstLine, "# Source: "),
			Data:   data,
		})
	}
	return files
}

// Catalog is the built-in rate cards with overrides applied. It is immutable.
type Catalog struct {
	// Both maps are by provider.
	cards  map[string]card
	faults map[string]error
}

// New applies overrides to the built-in rate cards. Later files win over earlier ones.
// A broken file makes its own provider's prices unknown, and leaves the others alone.
func New(overrides ...File) *Catalog {
	catalog := &Catalog{cards: map[string]card{}, faults: map[string]error{}}
	for _, file := range append(builtInFiles(), overrides...) {
		provider := file.Provider()
		merged, err := catalog.cards[provider].withOverrides(file)
		catalog.cards[provider] = merged
		if err != nil {
			firstFault, _, _ := strings.Cut(err.Error(), "\n")
			catalog.faults[provider] = fmt.Errorf("%s from %s: %s", file.Name, file.Source, firstFault)
		}
	}
	return catalog
}

// Fault says why a provider's prices are unknown. It is nil if they are known.
func (c *Catalog) Fault(provider string) error {
	return c.faults[provider]
}

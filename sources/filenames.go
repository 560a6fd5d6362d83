package sources

import (
	"path"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/nebula-gitops/nebula/catalog"
)

// priceFolder is the subfolder of a source's folder that holds its price files.
const priceFolder = "catalog"

// Concerns reports whether a file is a manifest, a kustomization or a price file of a folder.
func Concerns(folder, name string) bool {
	relative, inFolder := relativeTo(cleanPath(folder), name)
	if !inFolder || isHidden(relative) {
		return false
	}
	return isManifest(relative) || isKustomization(relative) || isPriceFile(relative) || isNamedForProvider(relative)
}

// isHidden reports whether a file's name, or that of a folder above it, begins with a dot.
func isHidden(name string) bool {
	return strings.Contains("/"+name, "/.")
}

func isManifest(name string) bool {
	extension := strings.ToLower(path.Ext(name))
	return extension == ".yaml" || extension == ".yml"
}

func isKustomization(name string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), path.Base(name))
}

// isPriceFile takes a name that is relative to the source's folder.
func isPriceFile(name string) bool {
	return strings.HasPrefix(name, priceFolder+"/") && isCSV(name)
}

// isNamedForProvider reports whether a file has a price file's name, in whatever folder.
func isNamedForProvider(name string) bool {
	file := catalog.File{Name: path.Base(name)}
	return isCSV(name) && slices.Contains(catalog.Providers(), file.Provider())
}

func isCSV(name string) bool {
	return strings.EqualFold(path.Ext(name), ".csv")
}

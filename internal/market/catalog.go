package market

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/catalog"
)

// Catalog is the price catalog with the cluster's overrides. It parses them once for each change.
type Catalog struct {
	Reader client.Reader

	mu sync.Mutex
	// versions are those of the ConfigMaps that current was made from.
	versions []string
	current  *catalog.Catalog
}

// Get returns the catalog in force. ConfigMaps apply in the order of their names.
func (c *Catalog) Get(ctx context.Context) (*catalog.Catalog, error) {
	var list corev1.ConfigMapList
	err := c.Reader.List(ctx, &list,
		client.InNamespace(v1alpha1.Namespace),
		client.HasLabels{v1alpha1.CatalogLabel},
		client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(list.Items, func(a, b corev1.ConfigMap) int { return strings.Compare(a.Name, b.Name) })
	versions := make([]string, len(list.Items))
	for i, configMap := range list.Items {
		versions[i] = configMap.ResourceVersion
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != nil && slices.Equal(versions, c.versions) {
		return c.current, nil
	}
	var files []catalog.File
	for _, configMap := range list.Items {
		files = append(files, filesOf(configMap)...)
	}
	c.current = catalog.New(files...)
	c.versions = versions
	return c.current, nil
}

func filesOf(configMap corev1.ConfigMap) []catalog.File {
	contents := map[string][]byte{}
	maps.Copy(contents, configMap.BinaryData)
	for name, text := range configMap.Data {
		contents[name] = []byte(text)
	}

	source := cmp.Or(configMap.Annotations[v1alpha1.RevisionAnnotation], "ConfigMap "+configMap.Name)
	var files []catalog.File
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		if strings.HasSuffix(strings.ToLower(name), ".csv") {
			files = append(files, catalog.File{Name: name, Source: source, Data: contents[name]})
		}
	}
	return files
}

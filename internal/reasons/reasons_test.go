package reasons_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/internal/reasons"
)

// declared reads every constant of the type Reason from the API's source.
func declared(t *testing.T) []v1alpha1.Reason {
	paths, err := filepath.Glob("../../api/v1alpha1/*.go")
	if err != nil {
		t.Fatal(err)
	}
	var found []v1alpha1.Reason
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			spec, isValue := node.(*ast.ValueSpec)
			if !isValue {
				continue
			}
			if kind, named := spec.Type.(*ast.Ident); !named || kind.Name != "Reason" {
				continue
			}
			for _, value := range spec.Values {
				text, err := strconv.Unquote(value.(*ast.BasicLit).Value)
				if err != nil {
					t.Fatal(err)
				}
				found = append(found, v1alpha1.Reason(text))
			}
		}
	}
	slices.Sort(found)
	return found
}

func TestTheTableHasEveryReasonOfTheAPI(t *testing.T) {
	var inTable []v1alpha1.Reason
	for _, origin := range []reasons.Origin{reasons.Workload, reasons.Withdrawn, reasons.FailedLaunch, reasons.LedgerOnly} {
		inTable = append(inTable, reasons.From(origin)...)
	}
	slices.Sort(inTable)
	if diff := cmp.Diff(declared(t), inTable); diff != "" {
		t.Errorf("the reasons (-in the API +in the table):\n%s", diff)
	}
}

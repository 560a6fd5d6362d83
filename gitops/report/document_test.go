package report

import (
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"github.com/nebula-gitops/nebula/api/v1alpha1"
)

func hostileName(ending string) string {
	return "\x1b[2J\x00\u009b\u202e" + strings.Repeat("a", 5000) + ending
}

func expectInert(t *testing.T, doc document) {
	t.Helper()
	invisible := func(char rune) bool { return char != '\n' && !unicode.IsGraphic(char) }
	for _, file := range doc.files("report") {
		text := string(file.Content)
		if strings.ContainsFunc(text, invisible) || strings.Contains(text, strings.Repeat("a", 400)) || !strings.Contains(text, `\x1b`) {
			t.Errorf("%s: %.2000q", file.Path, text)
		}
	}
}

func storedAndRead(t *testing.T, doc document) document {
	stored, err := doc.encode()
	ok(t, err)
	read, err := decodeDocument(stored)
	ok(t, err)
	return read
}

func TestOwnersNamesAreInertAndStayDistinct(t *testing.T) {
	doc := reportOf(t, []v1alpha1.NodeClaim{
		run(hostileName("1"), `"vision", too`, 1, 2, v1alpha1.ReasonCompleted),
		run(hostileName("2"), "vision", 1, 2, v1alpha1.ReasonCompleted),
	})
	expectInert(t, doc)

	rows := regexp.MustCompile(`(?m)^\| ml/Job/.*$`).FindAllString(doc.Markdown, -1)
	if len(rows) != 2 || rows[0] == rows[1] {
		t.Errorf("the workloads' rows are %q", rows)
	}
	if !reflect.DeepEqual(storedAndRead(t, doc), doc) {
		t.Error("the document changed in the ledger")
	}
}

func TestADocumentThatAnOlderReleaseStoredIsInert(t *testing.T) {
	rows := "BilledCost,x_Workload\n10,Job/" + hostileName("") + "\n"
	expectInert(t, storedAndRead(t, document{Markdown: "| " + hostileName("")[:200] + " |\n", CSV: rows, Unpriced: rows}))
}

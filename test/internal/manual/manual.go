// Package manual lets a test follow a page of the manual.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/nebula-gitops/nebula/test/internal/check"
)

// codeBlock matches a fenced block and the last line of text before it.
var codeBlock = regexp.MustCompile("([^\n]*)\n\n```(\\w+)\n((?s:.*?))```")

// fileName matches the end of a line that introduces a file, as in: Save this Job as `job.yaml`:
var fileName = regexp.MustCompile("as `([^`]+)`:$")

// block is a code block of a page.
type block struct {
	intro    string
	language string
	text     string
}

// Page hands out the code blocks of a page of the manual in their order, so that a test
// does what the page says, and fails if the page gains or loses a step.
type Page struct {
	t      *check.T
	unread []block
}

// Read takes the name of a file in docs.
func Read(t *check.T, name string) *Page {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(t.Root, "docs", name))
	t.OK(err)

	p := &Page{t: t}
	for _, match := range codeBlock.FindAllStringSubmatch(string(data), -1) {
		p.unread = append(p.unread, block{intro: match[1], language: match[2], text: match[3]})
	}
	check.Equal(t, "the code blocks found in "+name, len(p.unread), strings.Count(string(data), "```")/2)
	return p
}

// next takes the next block, which must be in the language and mention the topic.
// It fills in the block's placeholders, each of which must be there.
func (p *Page) next(language, topic string, placeholders map[string]string) block {
	p.t.Helper()
	if len(p.unread) == 0 {
		p.t.Fatalf("the page ends before %q", topic)
	}
	next := p.unread[0]
	p.unread = p.unread[1:]

	check.Equal(p.t, "the language of the block on "+topic, next.language, language)
	p.t.Contains(next.text, topic)
	for placeholder, value := range placeholders {
		p.t.Contains(next.text, placeholder)
		next.text = strings.ReplaceAll(next.text, placeholder, value)
	}
	return next
}

// Commands returns the next block, which must be for the shell.
func (p *Page) Commands(topic string, placeholders map[string]string) string {
	p.t.Helper()
	return p.next("sh", topic, placeholders).text
}

// SaveFile writes the next block, which must be YAML, under the name that the page gives it.
func (p *Page) SaveFile(dir, topic string, placeholders map[string]string) {
	p.t.Helper()
	file := p.next("yaml", topic, placeholders)
	name := fileName.FindStringSubmatch(file.intro)
	if name == nil {
		p.t.Fatalf("the page does not name the file after %q", file.intro)
	}

	path := filepath.Join(dir, name[1])
	p.t.OK(os.MkdirAll(filepath.Dir(path), 0o755))
	p.t.OK(os.WriteFile(path, []byte(file.text), 0o644))
}

// Finish fails if the page has a block that the test did not follow.
func (p *Page) Finish() {
	p.t.Helper()
	if len(p.unread) > 0 {
		p.t.Fatalf("the test does not follow this block:\n%s", p.unread[0].text)
	}
}

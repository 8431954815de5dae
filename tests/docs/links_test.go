package docs

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

var repository = os.DirFS("../..")

// page is what one Markdown file links to, and what a link to it may name.
type page struct {
	links   []string
	anchors []string
}

// manual holds the README, the changelog and the pages under docs, by their paths in the repository.
type manual map[string]page

var notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)

// anchorOf turns a heading into an anchor as GitHub does. A repeated heading gets a number.
func anchorOf(heading string, earlier []string) string {
	base := notInAnchor.ReplaceAllString(strings.ToLower(heading), "")
	base = strings.ReplaceAll(base, " ", "-")
	anchor := base
	for n := 1; slices.Contains(earlier, anchor); n++ {
		anchor = fmt.Sprintf("%s-%d", base, n)
	}
	return anchor
}

func parsePage(source []byte) (parsed page) {
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.Heading:
			parsed.anchors = append(parsed.anchors, anchorOf(string(node.Lines().Value(source)), parsed.anchors))
		case *ast.Link:
			parsed.links = append(parsed.links, string(node.Destination))
		case *ast.Image:
			parsed.links = append(parsed.links, string(node.Destination))
		}
		return ast.WalkContinue, nil
	})
	return parsed
}

// eachFile visits the repository's files, except those that are built or installed.
func eachFile(t *testing.T, visit func(name string, content []byte)) {
	t.Helper()
	skipped := []string{".git", "bin", "dist", "node_modules", "recordings", "testdata", "tracefold-data"}
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains(skipped, entry.Name()):
			return fs.SkipDir
		case !entry.Type().IsRegular():
			return nil
		}
		content, err := fs.ReadFile(repository, name)
		visit(name, content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func readManual(t *testing.T) manual {
	t.Helper()
	pages := manual{}
	eachFile(t, func(name string, content []byte) {
		if path.Ext(name) == ".md" {
			pages[name] = parsePage(content)
		}
	})
	return pages
}

// resolve returns the file that a link on the page from leads to, or "" for a link to another site.
func (m manual) resolve(from, link string) (string, error) {
	target, err := url.Parse(link)
	if err != nil || target.IsAbs() {
		return "", err
	}
	name := from
	if target.Path != "" {
		name = path.Join(path.Dir(from), target.Path)
	}
	if _, err := fs.Stat(repository, name); err != nil {
		return "", err
	}
	if target.Fragment != "" && !slices.Contains(m[name].anchors, target.Fragment) {
		return "", fmt.Errorf("%s has no heading #%s", name, target.Fragment)
	}
	return name, nil
}

func TestEveryLinkResolves(t *testing.T) {
	pages := readManual(t)
	for name, page := range pages {
		for _, link := range page.links {
			if _, err := pages.resolve(name, link); err != nil {
				t.Errorf("%s links to %s: %v", name, link, err)
			}
		}
	}
}

func TestTheReadmeLinksToEveryPage(t *testing.T) {
	pages := readManual(t)
	linked := map[string]bool{}
	for _, link := range pages["README.md"].links {
		name, _ := pages.resolve("README.md", link)
		linked[name] = true
	}
	for name := range pages {
		if strings.HasPrefix(name, "docs/") && !linked[name] {
			t.Errorf("README.md does not link to %s", name)
		}
	}
}

func TestEveryPageThatSourceNamesExists(t *testing.T) {
	pages := readManual(t)
	mention := regexp.MustCompile(`\bdocs/[\w/-]+\.md(#[\w-]+)?`)
	mentions := 0
	eachFile(t, func(name string, content []byte) {
		for _, link := range mention.FindAll(content, -1) {
			mentions++
			if _, err := pages.resolve("README.md", string(link)); err != nil {
				t.Errorf("%s names %s: %v", name, link, err)
			}
		}
	})
	if mentions == 0 {
		t.Error("no file names a page, though the alerts do")
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	source := "# The `up` command\n\n## Limits\n\n## Limits\n\n```\n# A comment\n[no link](nowhere)\n```\n"
	pages := manual{"README.md": parsePage([]byte(source))}
	if links := pages["README.md"].links; len(links) > 0 {
		t.Errorf("a code block gave the links %v", links)
	}
	resolves := map[string]bool{
		"#the-up-command":        true,
		"README.md#limits-1":     true,
		"https://example.com/#x": true,
		"#limits-2":              false,
		"#a-comment":             false,
		"nowhere.md":             false,
		"LICENSE#limits":         false,
	}
	for link, want := range resolves {
		if _, err := pages.resolve("README.md", link); (err == nil) != want {
			t.Errorf("%s gave the error %v", link, err)
		}
	}
}

//go:build !quick

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-rod/rod"
	"github.com/go-rod/rod/lib/input"
	"github.com/go-rod/rod/lib/proto"
	"github.com/go-rod/rod/lib/utils"

	"github.com/tracefold/tracefold/testenv"
)

var sharedChromium = sync.OnceValue(func() string { return testenv.Chromium(&scope) })

// tab is a page of the console in a browser context of its own. It fails the test if a script throws, the
// Content-Security-Policy is violated, or a request goes anywhere but the admin port.
type tab struct {
	t    *testing.T
	page *rod.Page
}

func openTab(t *testing.T, inst *installation, address string) *tab {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	browser := rod.New().Context(ctx).ControlURL(sharedChromium()).NoDefaultDevice()
	noError(t, browser.Connect())
	browser, err := browser.Incognito()
	noError(t, err)
	page, err := browser.Page(proto.TargetCreateTarget{})
	noError(t, err)
	watch := page.EachEvent(
		func(e *proto.RuntimeExceptionThrown) {
			t.Errorf("a script failed: %s", e.ExceptionDetails.Exception.Description)
		},
		func(e *proto.LogEntryAdded) {
			if e.Entry.Source == proto.LogLogEntrySourceSecurity {
				t.Errorf("the browser complains: %s", e.Entry.Text)
			}
		},
		func(e *proto.NetworkRequestWillBeSent) {
			url := strings.TrimPrefix(e.Request.URL, "blob:")
			// The browser's own icon of a date field is a data URL.
			isOwn := strings.HasPrefix(url, inst.AdminURL+"/") || strings.HasPrefix(url, "data:")
			if !isOwn || strings.Contains(url, inst.AdminToken) {
				t.Errorf("the page asked for %s", url)
			}
		},
	)
	var watching sync.WaitGroup
	watching.Go(watch)
	t.Cleanup(func() {
		_ = browser.Close()
		cancel()
		watching.Wait()
	})
	b := &tab{t, page}
	b.resize(1280)
	noError(t, page.Timeout(patience).Navigate(address))
	return b
}

func (b *tab) resize(width int) {
	noError(b.t, b.page.SetViewport(&proto.EmulationSetDeviceMetricsOverride{
		Width: width, Height: 860, DeviceScaleFactor: 1,
	}))
}

// eval returns the result of a function as text.
func (b *tab) eval(function string, args ...any) string {
	b.t.Helper()
	result, err := b.page.Timeout(patience).Eval(function, args...)
	noError(b.t, err)
	return result.Value.String()
}

// findElement gives the first element of a selector whose text holds all the phrases.
const findElement = `(selector, phrases) => [...document.querySelectorAll(selector)]
	.find(e => (phrases ?? []).every(p => e.textContent.includes(p))) ?? null`

// find waits for an element of a selector whose text holds all the phrases.
func (b *tab) find(selector string, phrases ...string) *rod.Element {
	b.t.Helper()
	element, err := b.page.Timeout(patience).Sleeper(func() utils.Sleeper {
		return utils.BackoffSleeper(20*time.Millisecond, 200*time.Millisecond, nil)
	}).ElementByJS(rod.Eval(findElement, selector, phrases))
	if err != nil {
		b.t.Fatalf("no %s with %q (%v) in:\n%s", selector, phrases, err, b.eval(`() => document.body.innerText`))
	}
	return element
}

// awaitNone waits until there is no such element.
func (b *tab) awaitNone(selector string, phrases ...string) {
	b.t.Helper()
	testenv.Eventually(b.t, patience, func() error {
		if b.eval(`(...args) => (`+findElement+`)(...args) !== null`, selector, phrases) == "true" {
			return fmt.Errorf("there is still %s with %q in:\n%s",
				selector, phrases, b.eval(`() => document.body.innerText`))
		}
		return nil
	})
}

// awaitInView is find for an element whose start a person can see without scrolling.
func (b *tab) awaitInView(selector string, phrases ...string) *rod.Element {
	b.t.Helper()
	const isInView = `(...args) => {
		const element = (` + findElement + `)(...args);
		const box = element?.getBoundingClientRect();
		return !!box && element.contains(document.elementFromPoint(box.left + box.width / 2, box.top + 8));
	}`
	b.find(selector, phrases...)
	testenv.Eventually(b.t, patience, func() error {
		if b.eval(isInView, selector, phrases) != "true" {
			return fmt.Errorf("%s with %q is out of view", selector, phrases)
		}
		return nil
	})
	return b.find(selector, phrases...)
}

func (b *tab) reload() {
	b.t.Helper()
	loaded := b.page.Timeout(patience).WaitNavigation(proto.PageLifecycleEventNameLoad)
	noError(b.t, b.page.Reload())
	loaded()
}

// click uses the mouse, at a place that must be in view.
func (b *tab) click(selector string, phrases ...string) {
	b.t.Helper()
	shape, err := b.awaitInView(selector, phrases...).Shape()
	noError(b.t, err)
	noError(b.t, b.page.Mouse.MoveTo(*shape.OnePointInside()))
	noError(b.t, b.page.Mouse.Click(proto.InputMouseButtonLeft, 1))
}

// want waits until a function gives this text.
func (b *tab) want(function, want string) {
	b.t.Helper()
	testenv.Eventually(b.t, patience, func() error {
		if got := b.eval(function); got != want {
			return fmt.Errorf("%s gives %.300q, want %.300q", function, got, want)
		}
		return nil
	})
}

// download returns the file that an action has the browser save.
func (b *tab) download(action func()) string {
	b.t.Helper()
	folder := b.t.TempDir()
	saved := b.page.Browser().Timeout(patience).WaitDownload(folder)
	action()
	data, err := os.ReadFile(filepath.Join(folder, saved().GUID))
	noError(b.t, err)
	return string(data)
}

// press focuses a control and presses Enter, so that all that the tests do is shown to work by keyboard.
func (b *tab) press(selector, label string) {
	b.t.Helper()
	b.enter(b.find(selector, label))
}

// pressIn is press for a button in the table's row that holds a phrase.
func (b *tab) pressIn(row, label string) {
	b.t.Helper()
	button, err := b.find("main tr", row, label).ElementR("button", "^"+label+"$")
	noError(b.t, err)
	b.enter(button)
}

func (b *tab) enter(control *rod.Element) {
	b.t.Helper()
	_, err := control.Eval(`() => this.focus()`)
	noError(b.t, err)
	noError(b.t, b.page.Keyboard.Type(input.Enter))
}

// fill sets the field of that name: it types into an input, and chooses a select's option by its value.
func (b *tab) fill(name, value string) {
	b.t.Helper()
	field := b.find(fmt.Sprintf("[name=%q]", name))
	typed, err := field.Eval(`value => {
		this.focus();
		this.value = this.options ? value : "";
		this.dispatchEvent(new Event("change"));
		return !this.options;
	}`, value)
	noError(b.t, err)
	if typed.Value.Bool() {
		noError(b.t, b.page.InsertText(value))
	}
}

// confirm presses a dialog's main button and waits for the words of success.
func (b *tab) confirm(label, outcome string) {
	b.t.Helper()
	b.press("dialog [type=submit]", label)
	b.find("#toast", outcome)
	b.awaitNone("dialog")
}

// look fails if text has become markup, or if the page is wider than a phone or a laptop.
// With TRACEFOLD_TEST_SCREENSHOTS naming a folder, it saves pictures there.
func (b *tab) look(name string) {
	b.t.Helper()
	if found := b.eval(`() => document.querySelectorAll("marquee").length`); found != "0" {
		b.t.Errorf("%s: text has become %s elements", name, found)
	}
	b.fit(name, 390)
	b.screenshot(name+"-phone", "light")
	b.fit(name, 1280)
	b.screenshot(name+"-dark", "dark")
	b.screenshot(name, "light")
}

func (b *tab) fit(name string, width int) {
	b.t.Helper()
	b.resize(width)
	spill := b.eval(
		`() => Math.max(...[...document.querySelectorAll("html, dialog")].map(e => e.scrollWidth - e.clientWidth))`,
	)
	if spill != "0" {
		b.t.Errorf("%s is %s px too wide for a window of %d px", name, spill, width)
	}
}

func (b *tab) screenshot(name, scheme string) {
	folder := os.Getenv("TRACEFOLD_TEST_SCREENSHOTS")
	if folder == "" {
		return
	}
	media := proto.EmulationSetEmulatedMedia{
		Features: []*proto.EmulationMediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	}
	noError(b.t, media.Call(b.page))
	picture, err := b.page.Timeout(patience).Screenshot(true, nil)
	noError(b.t, err)
	testenv.WriteFile(b.t, filepath.Join(folder, name+".png"), string(picture))
}

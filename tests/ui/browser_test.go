//go:build !race

package ui

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// eyes finds things on a page by what they say.
//
//go:embed eyes.js
var eyes string

// browser starts the one Chromium on first use.
var browser = sync.OnceValues(func() (context.Context, error) {
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath("chromium"),
		chromedp.Flag("no-sandbox", os.Getuid() == 0), // it refuses to sandbox root
	}
	for _, flag := range []string{
		"headless", "disable-gpu", "disable-quic", "no-first-run",
		"disable-background-networking", "disable-component-update", "disable-sync",
	} {
		options = append(options, chromedp.Flag(flag, true))
	}
	// Nobody sees a window's toolbar, yet Chromium would start a renderer for parts of each. It would also keep one in reserve,
	// and keep each page that a test has left.
	options = append(options, chromedp.Flag("disable-features", "WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,"+
		"InitialWebUI,WebUIReloadButton,PreloadTopChromeWebUI,SpareRendererForSitePerProcess,BackForwardCache"))
	allocator, cancelAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, _ := chromedp.NewContext(allocator) // cancelAllocator ends it too
	harness.StopBrowser = func() error {
		defer cancelAllocator()
		ctx, cancel := context.WithTimeout(ctx, harness.Patience)
		defer cancel()
		return chromedp.Cancel(ctx)
	}
	return ctx, chromedp.Do(ctx)
})

// window has cookies of its own. Opening one costs more than most tests do, so
// they take turns at a few, which also keeps them from starving each other.
type window struct {
	ctx    context.Context // nil until it is opened
	errors pageErrors
}

var idleWindows = func() chan *window {
	windows := make(chan *window, 3)
	for range cap(windows) {
		windows <- &window{}
	}
	return windows
}()

func (w *window) open() error {
	parent, err := browser()
	if err != nil {
		return err
	}
	ctx, _ := chromedp.NewContext(parent, chromedp.WithNewBrowserContext(), chromedp.WithListener(w.errors.note)) // it ends with the browser
	script := page.AddScriptToEvaluateOnNewDocumentParams{Source: "{" + eyes + "}"}
	_, err = chromedp.Call(ctx, page.AddScriptToEvaluateOnNewDocument, script)
	if err == nil {
		w.ctx = ctx
	}
	return err
}

// tab is a window that one test has to itself for a while, with a broker of its own. Its methods wait
// for what they need, and any error that the page logs fails the test.
type tab struct {
	*window
	t      *testing.T
	broker *harness.Broker
	origin string
	// part, unless empty, names the section of the page that the methods look at.
	part string
}

func needBrowser(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("-short leaves out the browser")
	}
	harness.NeedTool(t, "install Chromium as chromium on PATH", "sh", "-c", "command -v chromium")
}

// openTab makes the test parallel. The tab is blank.
func openTab(t *testing.T) tab {
	t.Helper()
	needBrowser(t)
	b := harness.Unstarted(t)
	return openTabOn(t, func() *harness.Broker { b.Start(t); return b })
}

// openTabOn waits for a window before it starts the broker.
func openTabOn(t *testing.T, start func() *harness.Broker) tab {
	t.Helper()
	w := <-idleWindows
	t.Cleanup(func() { idleWindows <- w })
	b := start()
	if w.ctx == nil {
		harness.Must(t, w.open())
	}
	p := tab{window: w, t: t, broker: b, origin: "http://" + b.Process.Addresses["http"]}
	p.do(chromedp.EmulateViewport(1280, 900))
	t.Cleanup(p.leave)
	return p
}

// leave reports the page's errors, and clears the window for the next test.
func (p tab) leave() {
	defer p.errors.forget()
	// The answer comes after every event that the page has sent.
	text, err := evaluate[string](p, "location.href + ' ' + JSON.stringify(document.body.innerText)")
	if err := errors.Join(err, p.errors.unexpected()); err != nil {
		p.t.Errorf("in the browser:\n%v", err)
	}
	if p.t.Failed() {
		p.t.Logf("the page at the end: %s", text)
	}
	p.do(chromedp.Navigate("about:blank"))
	devTools(p, network.ClearBrowserCookies, cdp.Empty{})
}

type pageErrors struct {
	mu               sync.Mutex
	logged, expected []string
	// gone has the ends of the paths of objects that the test deletes.
	gone []string
}

// note records exceptions, console errors and the browser's own, such as those of requests and the CSP.
func (e *pageErrors) note(event any) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch event := event.(type) {
	case *runtime.EventExceptionThrown:
		e.logged = append(e.logged, (&chromedp.ExceptionError{ExceptionDetails: event.ExceptionDetails}).Error())
	case *runtime.EventConsoleAPICalled:
		if event.Type == "error" || event.Type == "assert" {
			text := "console." + string(event.Type)
			for _, argument := range event.Args {
				text += " " + string(argument.Value) + argument.Description
			}
			e.logged = append(e.logged, text)
		}
	case *log.EventEntryAdded:
		if event.Entry.Level == log.EntryLevelError {
			e.logged = append(e.logged, event.Entry.URL+" "+event.Entry.Text)
		}
	}
}

func (e *pageErrors) unexpected() (err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, text := range e.logged {
		expected := slices.ContainsFunc(e.expected, func(start string) bool { return strings.HasPrefix(text, start) })
		gone := strings.Contains(text, "a status of 404 ") && slices.ContainsFunc(e.gone, func(path string) bool { return strings.Contains(text, path) })
		if !expected && !gone {
			err = errors.Join(err, errors.New(text))
		}
	}
	return err
}

func (e *pageErrors) forget() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.logged, e.expected, e.gone = nil, nil, nil
}

// allowStatus lets requests for exactly this path be refused with this status.
func (p tab) allowStatus(path string, status int) {
	p.allowFailure(path, fmt.Sprintf("the server responded with a status of %d ", status))
}

// allowGone lets requests about an object get 404 from now on. A page and its dialog
// refresh on a timer, so one may be under way when the test deletes what they show.
func (p tab) allowGone(pathEnd string) {
	p.errors.mu.Lock()
	defer p.errors.mu.Unlock()
	p.errors.gone = append(p.errors.gone, pathEnd)
}

func (p tab) allowFailure(path, cause string) {
	p.errors.mu.Lock()
	defer p.errors.mu.Unlock()
	p.errors.expected = append(p.errors.expected, p.origin+path+" Failed to load resource: "+cause)
}

func perform[T any](p tab, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(p.ctx, harness.Patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (p tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	harness.Must(p.t, harness.ErrOf(perform(p, chromedp.Steps(steps...))))
}

// devTools sends a command of the DevTools protocol.
func devTools[P, R any](p tab, command cdp.Command[P, R], parameters P) R {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, harness.Patience)
	defer cancel()
	result, err := chromedp.Call(ctx, command, parameters)
	harness.Must(p.t, err)
	return result
}

func evaluate[T any](p tab, expression string) (T, error) {
	return perform(p, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
}

// call spells a call of one of eyes' functions.
func (p tab) call(function string, arguments ...any) string {
	p.t.Helper()
	encoded, err := json.Marshal(append([]any{p.part}, arguments...))
	harness.Must(p.t, err)
	return fmt.Sprintf("eyes.%s(...%s)", function, encoded)
}

// await evaluates an expression until it has a value that check, unless nil, accepts.
func await[T any](p tab, expression string, check func(T) error) (value T) {
	p.t.Helper()
	again := false
	harness.Eventually(p.t, func() (err error) {
		if again {
			// Asking hundreds of times a second would take the processor from the page. A page that is being left has no answer.
			_, _ = evaluate[bool](p, "eyes.change()")
		}
		again = true
		if p.errors.unexpected() != nil {
			p.t.FailNow() // the tab's cleanup reports it
		}
		value, err = evaluate[T](p, expression)
		if err != nil || check == nil {
			return err
		}
		return check(value)
	})
	return value
}

func awaitValue[T any](p tab, expression string, want T) {
	p.t.Helper()
	await(p, expression, func(got T) error {
		if !reflect.DeepEqual(got, want) {
			return fmt.Errorf("%s:\n got %#v\nwant %#v", expression, got, want)
		}
		return nil
	})
}

func (p tab) within(part string) tab {
	p.part = part
	return p
}

// load opens a view as a bookmark would, with nothing left of the one before.
func (p tab) load(view string) {
	p.t.Helper()
	if await[string](p, "location.origin", nil) == p.origin {
		p.do(chromedp.Navigate("about:blank"))
	}
	p.do(chromedp.Navigate(p.origin + "/" + view))
}

// click uses the mouse on the one link, button, checkbox or summary of that name.
func (p tab) click(name string) {
	p.t.Helper()
	harness.Eventually(p.t, func() error {
		p.t.Helper()
		point := await[[2]float64](p, p.call("aim", name), nil)
		p.do(chromedp.MouseClickXY(point[0], point[1]))
		if !await[bool](p, p.call("hit"), nil) {
			return fmt.Errorf("%q moves away from the mouse", name)
		}
		return nil
	})
}

// follow clicks a link or a button, and waits for the page with that heading.
func (p tab) follow(name, heading string) {
	p.t.Helper()
	p.click(name)
	p.wantHeading(heading)
}

// submit clicks a dialog's button, and waits until the dialog has done its work and gone.
func (p tab) submit(name string) {
	p.t.Helper()
	p.wantDialogs(1)
	p.click(name)
	p.wantDialogs(0)
}

func (p tab) wantDialogs(count int) {
	p.t.Helper()
	awaitValue(p, `document.querySelectorAll("dialog").length`, count)
}

// fill replaces what the field with that label holds.
func (p tab) fill(label, text string) {
	p.t.Helper()
	await[bool](p, p.call("focus", label), nil)
	devTools(p, input.InsertText, input.InsertTextParams{Text: text})
}

func (p tab) choose(label, option string) {
	p.t.Helper()
	await[bool](p, p.call("choose", label, option), nil)
}

func (p tab) attach(label, file string) {
	p.t.Helper()
	p.do(chromedp.SetUploadFiles(chromedp.JSPath(p.call("field", label)), []string{file}))
}

// wantText waits until the page, or its open dialog, shows each text. Any white space counts as one space.
func (p tab) wantText(texts ...string) {
	p.t.Helper()
	await(p, p.call("text"), func(shown string) error {
		for _, text := range texts {
			if !strings.Contains(shown, text) {
				return fmt.Errorf("no %q in %q", text, shown)
			}
		}
		return nil
	})
}

// wantNames waits until the visible elements that match a selector are exactly those with these names.
func (p tab) wantNames(selector string, names ...string) {
	p.t.Helper()
	awaitValue(p, p.call("names", selector), append([]string{}, names...))
}

func (p tab) wantHeading(heading string) {
	p.t.Helper()
	p.within("").wantNames("h1", heading)
}

func (p tab) wantValue(label, value string) {
	p.t.Helper()
	awaitValue(p, p.call("value", label), value)
}

func TestBrowserNoticesEveryKindOfError(t *testing.T) {
	p := openTab(t)
	p.load("")
	p.allowStatus("/absent", 404)
	for script, mention := range map[string]string{
		`console.error("logged")`:                       "logged",
		`setTimeout(() => { throw Error("thrown") })`:   "thrown",
		`Promise.reject(Error("rejected"))`:             "rejected",
		`document.body.setAttribute("style", "top: 0")`: "Content Security Policy",
		`fetch("/absent-too")`:                          "/absent-too",
	} {
		harness.Must(t, harness.ErrOf(evaluate[bool](p, script+"; true")))
		harness.Eventually(t, func() error {
			if err := p.errors.unexpected(); !strings.Contains(fmt.Sprint(err), mention) {
				return errors.Join(fmt.Errorf("%s went unnoticed", script), err)
			}
			return nil
		})
	}
	p.errors.forget()
}

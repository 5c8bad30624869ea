package api

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"reflect"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/base/importfile"
	"github.com/cairnmq/cairnmq/internal/broker"
)

// Import applies files of definitions in one step, and returns a warning for each thing that it leaves out.
// With an error it has changed nothing.
func Import(b *broker.Broker, files ...importfile.File) (warnings []string, err error) {
	return ImportWith(b, b.Import, files...)
}

// ImportWith is Import through a function that stands in for the broker's.
func ImportWith(b *broker.Broker, apply func(broker.Definitions) ([]broker.Omission, error), files ...importfile.File) (warnings []string, err error) {
	d, err := decodeFiles(files)
	if err != nil {
		return nil, err
	}
	return d.importWith(apply, b, importScope{})
}

// CheckDefinitions returns the error that Import would have for files on any broker, as far as their form tells.
func CheckDefinitions(files ...importfile.File) error {
	_, err := decodeFiles(files)
	return err
}

// decodeFiles makes one document of several. As when RabbitMQ imports them one by one, the last user
// or policy of a name counts, and the first queue or exchange.
func decodeFiles(files []importfile.File) (all definitions, _ error) {
	for i, file := range files {
		var d definitions
		if err := decode(file.Text, &d); err != nil && file.Name != "" {
			return all, fmt.Errorf("%s: %w", file.Name, err)
		} else if err != nil {
			return all, err
		}
		if i == 0 {
			all = d // which saves copying the lists
		} else {
			all.add(d)
		}
	}
	return all, nil
}

func (c *call) importScope() importScope {
	if c.isSet(startShovels) {
		return importScope{c.vhost, &c.user}
	}
	return importScope{into: c.vhost}
}

func (d definitions) importWith(apply func(broker.Definitions) ([]broker.Omission, error), b *broker.Broker, scope importScope) ([]string, error) {
	t, err := translate(d, b, scope)
	if err != nil {
		return nil, err
	}
	omissions, err := apply(t.Definitions)
	if errors.Is(err, fault.NotFound) || errors.Is(err, fault.AccessRefused) {
		return nil, invalid("%v", err) // the fault is the document's, not the path's or the user's
	} else if err != nil {
		return nil, err
	}
	return append(t.warnings, convert(omissions, broker.Omission.Warning)...), nil
}

// document is definitions, with the files that they were read from.
type document struct {
	definitions
	files []importfile.File
}

// onDefinitions makes a route whose body is a document of definitions, or a form with some.
func onDefinitions[Reply any](pattern, summary string, serve func(*call, document) (Reply, error)) route {
	r := on(pattern, administrator, summary, func(c *call) (none Reply, _ error) {
		files, err := c.readFiles()
		if err != nil {
			return none, err
		}
		if err := c.reserveForImport(files); err != nil {
			return none, err
		}
		d, err := decodeFiles(files)
		if err != nil {
			return none, err
		}
		return serve(c, document{d, files})
	}, startShovels)
	r.body = reflect.TypeFor[definitions]()
	return r
}

const (
	startShovels = "start-shovels"

	maxDefinitionsSize = 32 << 20
	// importedObjectCost is what an object takes beside its strings, once decoded and once more in the broker's terms.
	importedObjectCost = 256
)

// reserveForImport reserves what decoding and translating take. That depends on the number of objects
// as much as on the size of the text, which may have one in every three bytes.
func (c *call) reserveForImport(files []importfile.File) error {
	var needed, objects int64
	for _, file := range files {
		needed += int64(len(file.Text))
		for key, value := range members(file.Text) {
			objects += int64(arrayLength(value))
			if key == "queues" {
				needed += importedSQSCost(value)
			}
		}
	}
	needed += objects * importedObjectCost
	if limit := c.options.MemoryLimit; limit > 0 && c.reserved.bytes+needed > limit {
		return refusal{http.StatusRequestEntityTooLarge, "payload_too_large",
			fmt.Sprintf("Reading %d objects would take more than the memory limit: import them in parts, or raise --memory-limit", objects)}
	}
	return c.reserve(needed)
}

func (c *call) readFiles() ([]importfile.File, error) {
	if err := c.limitBody(maxDefinitionsSize); err != nil {
		return nil, err
	}
	form, err := c.request.MultipartReader()
	if errors.Is(err, http.ErrNotMultipart) {
		text, err := c.readAll(c.request.Body, c.request.ContentLength)
		return []importfile.File{{Text: text}}, describeUnread(err)
	} else if err != nil {
		return nil, describeUnread(err)
	}
	files, err := c.readForm(form)
	if err == nil && len(files) == 0 {
		return nil, invalid("the form has no file: send one as the part 'file'")
	}
	return files, describeUnread(err)
}

func (c *call) readForm(form *multipart.Reader) (files []importfile.File, _ error) {
	for {
		part, err := form.NextPart()
		if err == io.EOF { // a form that is cut short gives an error that wraps this one
			return files, nil
		} else if err != nil {
			return nil, err
		}
		if part.FormName() == "file" || part.FileName() != "" {
			text, err := c.readPart(part)
			if err != nil {
				return nil, err
			}
			files = append(files, importfile.File{Name: part.FileName(), Text: text})
		} else if part.FormName() == "redirect" {
			c.writer.Header().Set(warningHeader, escapeWarning("ignored the form's 'redirect'"))
		}
	}
}

// readPart keeps only the room that a part needs, since a form may have thousands of tiny ones.
func (c *call) readPart(part io.Reader) ([]byte, error) {
	before := c.reserved.bytes
	text, err := c.readAll(part, -1)
	if err != nil {
		return nil, err
	}
	return bytes.Clone(text), c.reserved.resizeNow(before + int64(len(text)) + importedObjectCost)
}

func importDefinitions(c *call, d document) (done, error) {
	c.editing.Lock()
	defer c.editing.Unlock()
	defer c.logins.prune()
	if c.isSharded() && c.vhost == "" {
		outcome, err := c.importAcross(c.request.Context(), d, importPart{By: c.caller(), StartsShovels: c.isSet(startShovels)})
		c.warn(outcome.Warnings...)
		return done{}, err
	}
	warnings, err := d.importWith(c.administration().Import, c.broker, c.importScope())
	c.warn(warnings...)
	return done{}, err
}

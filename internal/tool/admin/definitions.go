package admin

import (
	"bytes"
	"context"
	"fmt"
	"mime/multipart"
	"net/http"
	"net/url"
	"os"

	"github.com/cairnmq/cairnmq/internal/base/importfile"
)

// standardStream is the file name for standard input or output.
const standardStream = "-"

// Export writes the definitions to a file. A new one is for its owner alone, since it has password hashes.
func (c *Console) Export(ctx context.Context, path string) error {
	document, _, err := c.await(ctx, c.inScope(http.MethodGet, "definitions"), doing("Exporting"))
	if err != nil {
		return err
	}
	if path == standardStream {
		return writeJSON(c.Out, document)
	}
	var text bytes.Buffer
	if err := writeJSON(&text, document); err != nil {
		return err
	}
	if err := os.WriteFile(path, text.Bytes(), 0o600); err != nil {
		return err
	}
	return c.say("Exported the definitions to %s.", path)
}

// Import applies a file of definitions, or a folder of them, in one step, and passes on the warnings.
// A dry run has the same warnings and errors, and changes nothing.
func (c *Console) Import(ctx context.Context, path string, dryRun, startShovels bool) error {
	files, skipped, err := c.readDefinitions(ctx, path)
	if err != nil {
		return err
	}
	for _, warning := range skipped {
		c.note("Warning: %s", warning)
	}
	if len(files) == 0 {
		return fmt.Errorf("there is nothing to import in %s", harmless(path))
	}
	r, err := c.inScope(http.MethodPost, "definitions").withFiles(files)
	if err != nil {
		return err
	}
	if startShovels {
		r = r.where("start-shovels", true)
	}
	if dryRun {
		return c.tryImport(ctx, r)
	}
	_, header, err := c.await(ctx, r, doing("Importing"))
	if err != nil {
		return err
	}
	c.passOnWarnings(header)
	return c.say("Imported the definitions.")
}

func (c *Console) passOnWarnings(header http.Header) {
	for _, warning := range header.Values("Cairnmq-Warning") {
		if decoded, err := url.PathUnescape(warning); err == nil {
			warning = decoded
		}
		c.note("Warning: %s", warning)
	}
}

func (c *Console) readDefinitions(ctx context.Context, path string) (_ []importfile.File, warnings []string, _ error) {
	if path != standardStream {
		return importfile.Read(path)
	}
	text, err := c.readInput(ctx)
	return []importfile.File{{Text: text}}, nil, err
}

// withFiles sends a lone document as it is, which any broker takes, and those of a folder as a form.
func (r request) withFiles(files []importfile.File) (request, error) {
	if files[0].Name == "" {
		return r.with(files[0].Text), nil
	}
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for _, file := range files {
		// Of several parts named "file", RabbitMQ would import only the last and report success. It refuses those named "files", which is safer.
		part, err := form.CreateFormFile("files", file.Name)
		if err == nil {
			_, err = part.Write(file.Text)
		}
		if err != nil {
			return r, err
		}
	}
	err := form.Close()
	r.contentType = form.FormDataContentType()
	return r.with(body.Bytes()), err
}

func (c *Console) tryImport(ctx context.Context, r request) error {
	r.path = append([]string{"dry-run"}, r.path...)
	answer, _, err := c.await(ctx, r, doing("Checking"))
	if err != nil {
		return err
	}
	var result struct{ Warnings []string }
	if err := decode(answer, &result); err != nil {
		return err
	}
	for _, warning := range result.Warnings {
		c.note("Warning: %s", warning)
	}
	return c.report(answer, "The import would succeed. Nothing was changed.")
}

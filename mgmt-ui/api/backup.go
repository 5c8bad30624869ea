package api

import "net/http"

const octetStream = "application/octet-stream"

// archive is a reply that is written as it is read.
type archive struct{}

func getBackup(*call) (archive, error) { return archive{}, nil }

func (c *call) sendBackup() {
	c.writer.Header().Set("Content-Type", octetStream)
	if c.request.Method == http.MethodHead {
		return
	}
	c.audit("backup.take", "")
	if err := c.broker.Backup(c.writer); err != nil {
		c.options.Log.Error().Err(err).Str("user", c.user.Name).Msg("a backup was cut short")
		panic(http.ErrAbortHandler) // or the client would take the part that it got for the whole
	}
	c.options.Log.Info().Str("user", c.user.Name).Msg("a backup was taken")
}

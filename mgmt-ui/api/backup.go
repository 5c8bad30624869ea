package api

import (
	"io"
	"net/http"
)

const octetStream = "application/octet-stream"

// archive is a reply that is written as it is read.
type archive struct{ write func(io.Writer) error }

func getBackup(c *call) (reply archive, err error) {
	if !c.isSharded() || c.request.Method == http.MethodHead {
		return archive{c.broker.Backup}, nil
	}
	c.editing.Lock()
	defer c.editing.Unlock()
	reply.write, err = c.options.Keeper.Backup(c.request.Context())
	return reply, err
}

func (c *call) sendBackup(reply archive) {
	c.writer.Header().Set("Content-Type", octetStream)
	if c.request.Method == http.MethodHead {
		return
	}
	c.audit("backup.take", "")
	if err := reply.write(c.writer); err != nil {
		c.options.Log.Error().Err(err).Str("user", c.user.Name).Msg("a backup was cut short")
		panic(http.ErrAbortHandler) // or the client would take the part that it got for the whole
	}
	c.options.Log.Info().Str("user", c.user.Name).Msg("a backup was taken")
}

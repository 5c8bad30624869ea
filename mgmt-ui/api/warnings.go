package api

import (
	"fmt"
	"net/url"
	"strings"
)

const warningHeader = "Cairnmq-Warning"

// A reply's warnings stay within these, since Python refuses more than 100 headers, and Node more than 16 KiB of them.
const (
	maxWarningHeaders = 90
	maxWarningBytes   = 12 << 10
)

// warn tells the client and the log of each part of a request that is left out. The log has them all.
func (c *call) warn(warnings ...string) {
	for _, warning := range warnings {
		c.options.Log.Warn().Str("warning", warning).Msg("part of a request is ignored")
	}
	c.remark(warnings...)
}

// remark tells the client alone. It is for requests that a monitoring tool repeats.
func (c *call) remark(warnings ...string) {
	size := 0
	for i, warning := range warnings {
		value := escapeWarning(warning)
		size += len(warningHeader) + len(value)
		if i == maxWarningHeaders || size > maxWarningBytes {
			c.writer.Header().Add(warningHeader, escapeWarning(fmt.Sprintf("and %d more, which are in the broker's log", len(warnings)-i)))
			return
		}
		c.writer.Header().Add(warningHeader, value)
	}
}

func escapeWarning(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

package docs

import (
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestExampleOfSettlingRunsFromThePage(t *testing.T) {
	b, source := harness.Private(t), examples(t, "docs/settle.md", "python")[0]
	harness.Equal(t, "output", b.FirstLineOf(t, prepareExample(t, "python", source)), "order 1001 is back after: too many requests\n")
}

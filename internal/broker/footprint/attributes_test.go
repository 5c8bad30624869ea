package footprint_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/internal/attribute"
)

func TestAttributesAndTagsAreCounted(t *testing.T) {
	r := newRig(t)
	tags := map[string]string{}
	for i := range 50 {
		tags[fmt.Sprint("key-", i)] = strings.Repeat("v", 100)
	}
	for i := range 100 {
		r.must(r.Attributes.Create(fmt.Sprint("q", i), map[string]string{"Policy": "{}" + strings.Repeat(" ", 16_000)}, tags))
	}
	r.compare("with a policy and 50 tags on each queue")
	for i := range 100 {
		r.must(r.Attributes.Update(fmt.Sprint("q", i), func(s attribute.Set) (attribute.Set, error) { return s.With(map[string]string{"Policy": ""}) }))
	}
	r.compare("without the policies")
}

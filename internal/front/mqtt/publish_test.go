package mqtt

import (
	"math"
	"testing"

	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/front/socket"
)

func TestAliasesOfLongTopicsTakeFromABudgetUntilTheyGo(t *testing.T) {
	partials := &socket.Partials{Budget: 1 << 20, Share: new(budget.Share)}
	c := &connection{server: &Server{Options: Options{Partials: partials}}}
	c.aliases = map[uint32][]byte{}
	long := make([]byte, math.MaxUint16)
	for range 20 {
		c.setAlias(1, long)
	}
	if partials.Tight() {
		t.Fatal("an alias that was replaced is still charged")
	}
	for alias := range uint32(10) {
		c.setAlias(alias+1, long)
	}
	if !partials.Tight() {
		t.Fatal("ten long topics are not charged")
	}
	c.dropAliases()
	if partials.Tight() {
		t.Fatal("the aliases of a closed connection are still charged")
	}
}

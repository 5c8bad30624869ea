package mqtt

import (
	"math"
	"testing"

	"github.com/cairnmq/cairnmq/internal/front/socket"
)

func TestAliasesOfLongTopicsTakeFromABudgetUntilTheyGo(t *testing.T) {
	budget := &socket.Partials{Budget: 1 << 20}
	c := &connection{server: &Server{Options: Options{Partials: budget}}}
	c.aliases = map[uint32][]byte{}
	long := make([]byte, math.MaxUint16)
	for range 20 {
		c.setAlias(1, long)
	}
	if budget.Tight() {
		t.Fatal("an alias that was replaced is still charged")
	}
	for alias := range uint32(10) {
		c.setAlias(alias+1, long)
	}
	if !budget.Tight() {
		t.Fatal("ten long topics are not charged")
	}
	if c.dropAliases(); budget.Tight() {
		t.Fatal("the aliases of a closed connection are still charged")
	}
}

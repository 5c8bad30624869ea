package budget

import (
	"slices"
	"testing"
)

func TestEveryShareHasAStableKeyAndAdvice(t *testing.T) {
	var keys []string
	for _, part := range Divide(1 << 30).Usage(0) {
		keys = append(keys, part.Key)
		if part.Name == "" || part.Advice == "" {
			t.Errorf("%+v lacks a name or advice", part)
		}
	}
	want := []string{"messages", "lanes", "topology", "clients", "deliveries", "outboxes", "partials", "calls", "samples", "keys", "ids", "scheduled", "shovels", "audit", "relays", "other"}
	if !slices.Equal(keys, want) {
		t.Errorf("the keys are %q, want %q", keys, want)
	}
}

func TestUsageEndsWithWhatIsInNoShare(t *testing.T) {
	shares := Divide(1 << 30)
	shares.Topology.Charge(300)
	shares.Calls.Charge(50)
	for _, row := range []struct {
		shares     *Shares
		live, want int64
	}{{shares, 1000, 650}, {shares, 200, 0}, {nil, 1000, 1000}} {
		parts := row.shares.Usage(row.live)
		if got := parts[len(parts)-1].Used; got != row.want {
			t.Errorf("of %d live bytes, %d are in no share, want %d", row.live, got, row.want)
		}
	}
}

func TestPartsFillOneLimitAndGiveAllBackWhenTheyLeave(t *testing.T) {
	node := Divide(800)
	first, leave := node.Part()
	second, _ := node.Part()
	first.Calls.Charge(60)
	first.Calls.Overdraw(500)
	second.Calls.Charge(40)
	if !second.Calls.Full() || second.Calls.Own() != 40 || node.Calls.Held() != 600 {
		t.Errorf("a part has %d of the %d bytes held", second.Calls.Own(), node.Calls.Held())
	}
	leave()
	first.Calls.Refund(60) // as by a call that outlives its broker
	if held := node.Calls.Held(); held != 40 {
		t.Errorf("%d bytes are held, want 40", held)
	}
}

package broker

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/cairnmq/cairnmq/internal/access"
)

func (p *pair) wantSameCatalog() {
	p.first.t.Helper()
	if first, second := p.first.broker.Accounts(), p.second.broker.Accounts(); !reflect.DeepEqual(first, second) {
		p.first.t.Fatalf("shard 1 has\n%+v\nand shard 0\n%+v", second, first)
	}
	if first, second := p.first.broker.Placements(), p.second.broker.Placements(); !slices.Equal(first, second) {
		p.first.t.Fatalf("shard 1 has the placements %v, and shard 0 %v", second, first)
	}
}

// changeCatalog may ask for what is refused, such as a permission for a user who does not exist.
func (p *pair) changeCatalog(random *rand.Rand) {
	b, user, vhost := p.first.broker, pick(random, "ann", "bob"), pick(random, "v", "w", "x")
	switch random.IntN(7) {
	case 0:
		_ = b.Delete(Key{Kind: KindUser, User: user})
	case 1:
		_ = b.Delete(Key{Kind: KindVHost, VHost: vhost})
	case 2:
		_ = b.Delete(Key{Kind: KindPermission, User: user, VHost: vhost})
	case 3:
		_, _ = b.Apply(Definitions{Users: []access.User{{Name: user, Tags: []string{fmt.Sprint("tag", random.IntN(9))}}}})
	case 4:
		_, _ = b.Apply(Definitions{VHosts: []VHost{{Name: vhost, Description: fmt.Sprint(random.IntN(9))}}})
	default:
		_, _ = b.Apply(Definitions{Permissions: []Permission{{User: user, VHost: vhost, Read: fmt.Sprint(random.IntN(9))}}})
	}
}

func TestAShardFollowsTheCatalogThroughLateUpdatesAndRestarts(t *testing.T) {
	for seed := range seeds(10) {
		p, random := newEmptyPair(t), rand.New(rand.NewPCG(seed, 0))
		var late []CatalogUpdate
		for range 40 {
			for range random.IntN(6) {
				p.changeCatalog(random)
			}
			has, _ := p.second.broker.Follow(CatalogUpdate{})
			update, err := p.first.broker.CatalogSince(pick(random, has, 0))
			p.first.must(err)
			late = append(late, update)
			if s := p.shard(random.IntN(2)); random.IntN(5) == 0 {
				s.must(s.broker.Close())
				s.start()
			}
			if random.IntN(3) == 0 {
				continue
			}
			p.spread()
			_, err = p.second.broker.Follow(pick(random, late...))
			p.first.must(err)
			p.wantSameCatalog()
		}
		p.close()
	}
}

func TestAVHostThatIsDeletedAndMadeAgainUnseenIsEmpty(t *testing.T) {
	p := newEmptyPair(t)
	p.move(1)
	p.second.connect().declare("old")
	p.first.must(p.first.broker.Delete(Key{Kind: KindVHost, VHost: "/"}))
	p.first.apply(Definitions{
		VHosts: []VHost{{Name: "/"}}, Placements: []Placement{{VHost: "/", Shard: 1}}, Permissions: []Permission{{User: "guest", VHost: "/", Configure: ".*"}},
	})
	p.spread()
	if _, exists := p.second.connect().counts("old"); exists {
		t.Error("the new vhost has a queue of the old one")
	}
}

func TestANewVHostGoesToTheShardWithTheFewest(t *testing.T) {
	p := newEmptyPair(t)
	p.first.apply(Definitions{VHosts: []VHost{{Name: "a"}, {Name: "b"}, {Name: "c"}}})
	want := []Placement{{VHost: "/"}, {VHost: "a", Shard: 1}, {VHost: "b"}, {VHost: "c", Shard: 1}}
	if got := p.first.broker.Placements(); !slices.Equal(got, want) {
		t.Errorf("the placements are %v", got)
	}
}

package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/cairnmq/cairnmq/internal/front/socket"
	"github.com/cairnmq/cairnmq/store/kv"
)

// answer serves a connection from another node, or from whoever has found the port.
func (n *Node) answer(conn net.Conn) {
	l := newLink(n.life, tls.Server(conn, n.links.config))
	r := request{Reads: kv.FirstFormat}
	err := readJSON(l, &r)
	if err == nil {
		// Links between nodes have descriptors kept for them. A relayed client counts here until the broker has found room for it.
		if slot := socket.SlotOf(conn); r.Purpose != toRelay {
			slot.Forget()
		} else if slot.Admit() == nil {
			defer slot.Forget()
		}
		err = n.serve(l, r)
		if err != nil {
			refuse(l, err)
		}
	} else if !errors.Is(err, io.EOF) && n.life.Err() == nil {
		n.strangers.Warn().Stringer("peer", conn.RemoteAddr()).Err(err).Msg("a caller at the cluster's port did not prove that it has this node's secret")
	}
	// A relayed client, or a link for requests, now belongs to a server.
	if err != nil || r.Purpose != toRelay && r.Purpose != toRequest {
		_ = l.Close()
	}
}

func (g *Group) checkCaller(r request) error {
	switch self := g.identity.Load(); {
	case r.To != g.config.Name:
		return fmt.Errorf("the node at the address of %s is named %s", r.To, g.config.Name)
	case r.Purpose == toGreet, r.Purpose == toAsk:
	case self == nil:
		return fmt.Errorf("node %s has not joined a cluster", r.To)
	case self.Cluster != r.Cluster:
		return fmt.Errorf("node %s belongs to another cluster", r.To)
	case r.ToID != 0 && r.ToID != self.ID:
		return fmt.Errorf("node %s has a new data folder", r.To)
	case r.Reads < g.Replica.Format():
		return tooOld(r.From.Name, r.Reads, g.Replica.Format())
	}
	return nil
}

// serve returns an error only if it has not replied.
func (n *Node) serve(l link, r request) error {
	g, release := n.useGroup(r.Serial)
	if g == nil {
		return fmt.Errorf("node %s has no replica of that shard", n.config.Name)
	}
	defer release()
	if err := g.checkCaller(r); err != nil {
		return err
	}
	switch r.Purpose {
	case toGreet:
		return n.greet(l)
	case toJoin:
		return g.answerJoin(l, r.From)
	case toSend, toShare:
		return n.receive(l, r)
	case toCheckpoint:
		defer context.AfterFunc(g.life, func() { _ = l.Close() })()
		return g.receiveCheckpoint(l, r)
	case toRelay:
		return n.admitRelayed(l, r.Client, r.From)
	case toAsk:
		return n.answerQuestion(l, r.Question)
	case toReport:
		return n.receiveReports(l, r.From)
	case toFetchMap:
		return n.sendMap(l)
	case toRequest:
		return n.admitRequests(l)
	}
	return fmt.Errorf("node %s does not know the request %q: it needs a newer release", r.To, r.Purpose)
}

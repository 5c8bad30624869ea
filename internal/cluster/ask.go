package cluster

// Beside Raft, a node answers questions from whoever has the cluster's secret. The package only carries them.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

const (
	maxAnswer     = 4 << 20
	answerTimeout = 10 * time.Second
)

// Ask returns the answer of the member with an id.
func (n *Node) Ask(ctx context.Context, id uint64, question []byte) ([]byte, error) {
	to, listed := n.view.Load().roster.byID(id)
	if !listed {
		return nil, errors.New("the node is not a member of the cluster")
	}
	return ask(ctx, to.Name, question, func(ctx context.Context, r request) (link, reply, error) { return n.call(ctx, to, r) })
}

// AskAny is for a program that is no node. It returns the answer of the first node that gives one.
func AskAny(ctx context.Context, addresses map[string]string, secret, question []byte) ([]byte, error) {
	l, failures := newLinks(secret)
	if failures != nil {
		return nil, failures
	}
	for _, name := range slices.Sorted(maps.Keys(addresses)) {
		answer, err := ask(ctx, name, question, func(ctx context.Context, r request) (link, reply, error) { return l.call(ctx, addresses[name], r) })
		if err == nil {
			return answer, nil
		}
		failures = errors.Join(failures, err)
	}
	return nil, failures
}

func ask(ctx context.Context, name string, question []byte, call func(context.Context, request) (link, reply, error)) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	l, _, err := call(ctx, request{Purpose: toAsk, To: name, Question: question})
	if err != nil {
		return nil, err
	}
	defer func() { _ = l.Close() }()
	var outcome reply
	if err := readJSON(l, &outcome); err != nil {
		return nil, fmt.Errorf("node %s has not answered: %w", name, err)
	} else if outcome.Refusal != "" {
		return nil, refusal(outcome.Refusal)
	}
	return readFrame(l, maxAnswer)
}

// answerQuestion first accepts, since the answer may take longer than a call may.
func (n *Node) answerQuestion(l link, question []byte) error {
	if !l.accept() {
		return nil
	}
	answer, err := n.config.Answer(question, l.RemoteAddr().String())
	_ = l.SetDeadline(time.Now().Add(answerTimeout)) // on a closed link the writes fail too, and nobody is left to tell
	if err != nil {
		refuse(l, err)
	} else if writeJSON(l, reply{}) == nil {
		_, _ = l.Write(append(frameHeader(answer), answer...))
	}
	return nil
}

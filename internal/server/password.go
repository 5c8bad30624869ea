package server

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/budget"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/cluster"
	"github.com/cairnmq/cairnmq/internal/server/memory"
	"github.com/cairnmq/cairnmq/internal/sharding"
)

// ResetPassword sets an administrator's password in the folder of a single node that is stopped.
func ResetPassword(dataDir, user, password string) error {
	if files, err := os.ReadDir(dataDir); err != nil {
		return err
	} else if len(files) == 0 {
		return fmt.Errorf("%s is empty", dataDir)
	}
	if err := checkUnsharded(stoppedFolder(dataDir)); err != nil {
		return err
	}
	// Opening a broker lets what is due happen, as any start would. But it must not drop what only a setting of serve keeps.
	options := broker.Options{Store: stoppedFolder(dataDir), OfflineMessages: 1 << 62}
	options.Store.Shares = budget.Divide(0)
	options.Store.PagingBudget, options.Log = memory.MinLimit, options.Store.Log
	b, err := broker.Open(options)
	if err != nil {
		return err
	}
	b.BeginStop()
	return errors.Join(b.As(broker.Caller{Protocol: "folder"}).ResetPassword(user, access.NewPassword(password)), b.Close())
}

// passwordReset has a hash, so the password itself never leaves the command.
type passwordReset struct {
	User      string `json:"user"`
	Algorithm string `json:"algorithm"`
	Hash      []byte `json:"hash"`
}

// ResetClusterPassword has the leader of a running cluster set an administrator's password.
func ResetClusterPassword(ctx context.Context, nodes map[string]string, secret []byte, user, password string) error {
	hashed := access.NewPassword(password)
	refusal, err := cluster.AskAny(ctx, nodes, secret, question{Reset: &passwordReset{user, hashed.Algorithm, []byte(hashed.Hash)}}.encode())
	if err == nil && len(refusal) > 0 {
		return errors.New(string(refusal))
	}
	return err
}

// resetPassword returns the leader's refusal as its answer. An error has the caller go on to the next node.
func (m *Member) resetPassword(r passwordReset, from string) (refusal []byte, _ error) {
	s, err := m.serverOf(0)
	if err != nil || !s.http.open.TryRLock() {
		return nil, fmt.Errorf("node %s does not lead", m.config.Node)
	}
	defer s.http.open.RUnlock()
	by := s.broker.As(broker.Caller{Protocol: "cluster", Address: from})
	if err := by.ResetPassword(r.User, access.Password{Algorithm: r.Algorithm, Hash: string(r.Hash)}); err != nil {
		return []byte(err.Error()), nil
	}
	// The command waits only so long for its answer.
	ctx, cancel := context.WithTimeout(m.stopping, 2*sharding.ElectionPatience)
	defer cancel()
	if err := s.keeper.Spread(ctx); err != nil {
		return fmt.Appendf(nil, "the password is stored, but is not in force everywhere: %v, and will get it as soon as it can", err), nil
	}
	return nil, nil
}

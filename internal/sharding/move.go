package sharding

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/cluster"
)

// The Keeper drives each move, by the steps that internal/broker/move.go explains. A placement that says
// "moving" is all that is stored of one, and a copy that fails starts again.

const (
	// A move is given up after so many copies have failed, or when nothing could be copied for so long. The vhost is closed meanwhile.
	maxFailedCopies = 5
	movePatience    = 30 * time.Second
)

// Move begins to take a vhost to a shard. To name the shard that a vhost is leaving gives that move up.
func (k *Keeper) Move(ctx context.Context, by broker.Caller, vhost string, to int) error {
	p, exists := k.broker.Placement(vhost)
	if exists && p.IsMoving() && p.Shard == to {
		k.broker.Audit(by, vhost, broker.Deed{Action: "vhost.move", Object: vhost, Detail: fmt.Sprintf("to shard %d is given up", p.To)})
		return k.endMove(ctx, p, 0)
	}
	// A vhost is not closed for a move that could not even begin.
	if exists && k.node.Map() != nil && p.Shard != to {
		if err := k.spreadTo(ctx, []int{p.Shard, to}); err != nil {
			return err
		}
		for _, id := range []int{p.Shard, to} {
			if _, _, err := k.node.Leader(id); err != nil && k.node.Unserved(id) > ElectionPatience {
				return err
			}
		}
	}
	defer k.publish()
	return k.broker.As(by).BeginMove(vhost, to)
}

// Copied returns the bytes that the move which is under way has copied.
func (k *Keeper) Copied() int64 { return k.copied.Load() }

func (k *Keeper) keepMoving() {
	for m := (*cluster.Map)(nil); k.rest(idlePause, m); {
		m = k.node.Map()
		for vhost, home := range m.VHosts {
			if home.MovingTo == nil {
				continue
			}
			if p, _ := k.broker.Placement(vhost); p.IsMoving() {
				k.carry(p)
			}
		}
	}
}

// carry returns when a move has ended, either way, or the Keeper stops.
func (k *Keeper) carry(moving broker.Placement) {
	defer k.copied.Store(0)
	log := k.log.With().Str("vhost", moving.VHost).Int("from", moving.Shard).Int("to", moving.To).Logger()
	start, lastCopy, failedCopies := time.Now(), time.Now(), 0
	for k.isUnderWay(moving) {
		lastID, err := k.copyOnce(moving)
		if k.copied.Load() > 0 {
			lastCopy, failedCopies = time.Now(), failedCopies+1
		}
		switch {
		case !k.isUnderWay(moving):
		case err == nil:
			log.Info().Int64("bytes", k.copied.Load()).Dur("took_ms", time.Since(start)).Msg("a vhost has been copied to another shard")
			_ = k.endMove(k.life, moving, lastID) // a shard that has not heard of it will
		case failedCopies >= maxFailedCopies || time.Since(lastCopy) > movePatience:
			log.Error().Err(err).Msg("a move is given up: the vhost stays where it was")
			_ = k.endMove(k.life, moving, 0)
		default:
			log.Warn().Err(err).Msg("a vhost could not be copied: trying again")
		}
		if k.isUnderWay(moving) {
			pause(k.life, 5*tendPause)
		}
	}
}

func (k *Keeper) isUnderWay(moving broker.Placement) bool {
	p, _ := k.broker.Placement(moving.VHost)
	return p == moving && k.life.Err() == nil
}

func (k *Keeper) copyOnce(moving broker.Placement) (lastID uint64, _ error) {
	k.copied.Store(0)
	if err := k.spreadTo(k.life, []int{moving.Shard, moving.To}); err != nil {
		return 0, err
	}
	answer, err := receiveCall.Open(k.life, k.peers, moving.To, moving)
	if err != nil {
		return 0, err
	}
	defer func() { _ = answer.Close() }()
	for lines, advancedAt := json.NewDecoder(answer), time.Now(); k.isUnderWay(moving); {
		var progress copyProgress
		if err := lines.Decode(&progress); err != nil {
			return 0, fmt.Errorf("shard %d has stopped answering: %w", moving.To, err)
		} else if progress.Failure != "" {
			return 0, errors.New(progress.Failure)
		}
		if k.copied.Swap(progress.Bytes) != progress.Bytes {
			advancedAt = time.Now()
		}
		if progress.LastID != 0 {
			return progress.LastID, nil
		} else if time.Since(advancedAt) > 2*movePatience {
			return 0, errors.New("the copy has come to a standstill")
		}
	}
	return 0, errors.New("the move has ended")
}

func (k *Keeper) endMove(ctx context.Context, moving broker.Placement, lastID uint64) error {
	k.switching.Lock()
	defer k.switching.Unlock()
	if err := k.broker.EndMove(moving, lastID); err != nil {
		return err
	}
	return k.spreadTo(ctx, []int{moving.Shard, moving.To})
}

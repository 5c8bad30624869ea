package server

import (
	"cmp"
	"errors"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/broker"
)

// openBroker returns a broker that has all the users and objects that its first client may expect.
func (p *process) openBroker(config Config) (*broker.Broker, error) {
	options := broker.Options{Store: config.storeOptions(), Now: config.Now, OnRelease: p.timings.ObserveRelease, Alarm: p.alarmOf(config), Log: config.Log}
	options.OfflineMessages = cmp.Or(config.MQTTOfflineMessages, defaultOfflineMessages)
	options.Store.OnSync, options.Store.Shares = p.timings.ObserveSync, p.shares
	if p.tokens != nil {
		options.Tokens = p.tokens
	}
	if t := config.term; t != nil {
		options.Store.Replica, options.Store.Replicate, options.Store.Shares = t.group.Replica, t.office.Replicate, t.shares
		options.Store.Shard, options.Store.IDFloor = t.group.Shard(), t.group.Serial()
		options.NodesBehind, options.Cluster = t.group.Behind, t.group.Cluster()
	}
	if config.DefaultUser != "" {
		options.FirstUser = func() access.User {
			return access.User{Name: config.DefaultUser, Password: access.NewPassword(config.DefaultPassword), Tags: []string{access.Administrator}}
		}
	}
	b, err := broker.Open(options)
	if err != nil || b.Shard() != 0 {
		return b, err
	}
	// With shards, the import has to wait until the others can be reached.
	if _, isSharded := b.Layout(); !isSharded {
		if err := loadDefinitions(b, config); err != nil {
			return nil, errors.Join(err, b.Close())
		}
	}
	if _, exists := b.User(config.DefaultUser); config.DefaultUser != "" && !exists {
		config.Log.Warn().Str("user", config.DefaultUser).Msg("the default user was not created: the data folder is not new")
	}
	warnOfIdleAnonymousUser(b, config)
	return b, nil
}

// alarmOf returns the alarm that blocks a broker's publishers.
func (p *process) alarmOf(config Config) *alarm.Alarm {
	if config.term != nil && config.term.group.Shard() != 0 {
		return &config.term.alarm
	}
	return &p.alarm
}

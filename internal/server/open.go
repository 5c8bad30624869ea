package server

import (
	"cmp"
	"errors"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/broker"
)

// openBroker returns a broker that has all the users and objects that its first client may expect.
func (p *process) openBroker(config Config) (*broker.Broker, error) {
	options := broker.Options{Store: config.storeOptions(), Now: config.Now, OnRelease: p.timings.ObserveRelease, Alarm: &p.alarm, Log: config.Log}
	options.OfflineMessages = cmp.Or(config.MQTTOfflineMessages, defaultOfflineMessages)
	options.Store.OnSync = p.timings.ObserveSync
	if p.tokens != nil {
		options.Tokens = p.tokens
	}
	if config.office != nil {
		options.Store.Replica, options.Store.Replicate = config.node.Replica, config.office.Replicate
		options.NodesBehind = config.node.Behind
	}
	if config.DefaultUser != "" {
		options.FirstUser = func() access.User {
			return access.User{Name: config.DefaultUser, Password: access.NewPassword(config.DefaultPassword), Tags: []string{access.Administrator}}
		}
	}
	b, err := broker.Open(options)
	if err != nil {
		return nil, err
	}
	if err := loadDefinitions(b, config); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	if _, exists := b.User(config.DefaultUser); config.DefaultUser != "" && !exists {
		config.Log.Warn().Str("user", config.DefaultUser).Msg("the default user was not created: the data folder is not new")
	}
	warnOfIdleAnonymousUser(b, config)
	return b, nil
}

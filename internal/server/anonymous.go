package server

import "github.com/cairnmq/cairnmq/internal/broker"

// warnOfIdleAnonymousUser only warns, since an administrator needs the broker running to add the user or the permission.
func warnOfIdleAnonymousUser(b *broker.Broker, config Config) {
	if name := config.SQSAnonymousUser; name != "" && !b.Principal(name, broker.DefaultVHost).Admitted() {
		config.Log.Warn().Str("user", name).Msg("--sqs-anonymous-user lets nobody in until that user exists, and has a permission in the vhost /")
	}
}

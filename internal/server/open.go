package server

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/rs/zerolog"

	"github.com/cairnmq/cairnmq/internal/auth"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/metrics"
	"github.com/cairnmq/cairnmq/mgmt-ui/api"
	"github.com/cairnmq/cairnmq/store"
)

// openBroker returns a broker that has all the users and objects that its first client may expect.
func openBroker(config Config, timings metrics.Timings) (*broker.Broker, error) {
	options := broker.Options{Store: config.storeOptions(), Now: config.Now, OnRelease: timings.ObserveRelease, Log: config.Log}
	options.OfflineMessages = cmp.Or(config.MQTTOfflineMessages, defaultOfflineMessages)
	options.TopologyBudget, options.ClientBudget = config.MemoryLimit/topologyShare, config.MemoryLimit/clientShare
	options.Store.OnSync = timings.ObserveSync
	if config.office != nil {
		options.Store.Replica, options.Store.Replicate = config.node.Replica, config.office.Replicate
	}
	if config.DefaultUser != "" {
		options.FirstUser = func() auth.User {
			return auth.User{Name: config.DefaultUser, Password: auth.NewPassword(config.DefaultPassword), Tags: []string{auth.Administrator}}
		}
	}
	b, err := broker.Open(options)
	if err != nil {
		return nil, err
	}
	if config.DefinitionsFile != "" {
		if err := importDefinitions(b, config); err != nil && config.office != nil {
			config.Log.Error().Err(err).Str("file", config.DefinitionsFile).Msg("cannot import the definitions: serving without them")
		} else if err != nil {
			return nil, errors.Join(fmt.Errorf("--definitions %s: %w", config.DefinitionsFile, err), b.Close())
		}
	}
	if _, exists := b.User(config.DefaultUser); config.DefaultUser != "" && !exists {
		config.Log.Warn().Str("user", config.DefaultUser).Msg("the default user was not created: the data folder is not new")
	}
	return b, nil
}

// tryDefinitions finds what is wrong with the file itself. What it refers to may be in the cluster alone.
func tryDefinitions(config Config) error {
	document, err := os.ReadFile(config.DefinitionsFile)
	if err != nil {
		return err
	}
	return api.CheckDefinitions(document)
}

func importDefinitions(b *broker.Broker, config Config) error {
	document, err := os.ReadFile(config.DefinitionsFile)
	if err != nil {
		return err
	}
	warnings, err := api.Import(b, document)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		config.Log.Warn().Str("warning", warning).Msg("part of the definitions is ignored")
	}
	config.Log.Info().Str("file", config.DefinitionsFile).Msg("imported the definitions")
	return nil
}

// Restore makes a data folder from a backup.
func Restore(dataDir string, backup io.Reader) error {
	return store.Restore(store.Options{Dir: dataDir, MemTableSize: maxMemTable, Log: zerolog.Nop()}, backup)
}

package server

import (
	"fmt"

	"github.com/cairnmq/cairnmq/internal/base/importfile"
	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/mgmt-ui/api"
)

// loadDefinitions imports those that the configuration names, if any. In a cluster a failure is
// only logged: the other nodes would fail in the same way, and leave nobody to serve.
func loadDefinitions(b *broker.Broker, config Config) error {
	if config.DefinitionsFile == "" {
		return nil
	}
	if err := importDefinitions(b, config); err != nil && config.office != nil {
		config.Log.Error().Err(err).Str("file", config.DefinitionsFile).Msg("cannot import the definitions: serving without them")
	} else if err != nil {
		return fmt.Errorf("--definitions %s: %w", config.DefinitionsFile, err)
	}
	return nil
}

// tryDefinitions checks only the form of the file. The vhosts and users that it refers to may exist only in the cluster.
func tryDefinitions(config Config) error {
	files, _, err := importfile.Read(config.DefinitionsFile)
	if err != nil {
		return err
	}
	return api.CheckDefinitions(files...)
}

func importDefinitions(b *broker.Broker, config Config) error {
	files, skipped, err := importfile.Read(config.DefinitionsFile)
	if err != nil {
		return err
	}
	warnings, err := api.Import(b, files...)
	if err != nil {
		return err
	}
	for _, warning := range append(skipped, warnings...) {
		config.Log.Warn().Str("warning", warning).Msg("part of the definitions is ignored")
	}
	config.Log.Info().Str("file", config.DefinitionsFile).Msg("imported the definitions")
	return nil
}

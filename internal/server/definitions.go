package server

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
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
	if err := importDefinitions(b, config); err != nil && config.term != nil {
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
	// Each node of a cluster comes to this when it first leads, and would undo what has been changed since another imported the files.
	var marks []broker.ImportMark
	if config.term != nil && b.OffersJobs() {
		marks = append(marks, markOf(files))
		if b.HasImported(marks[0]) {
			config.Log.Info().Str("file", config.DefinitionsFile).Msg("the cluster has imported these definitions before")
			return nil
		}
	}
	warnings, err := api.ImportWith(b, func(d broker.Definitions) ([]broker.Omission, error) {
		d.Imports = marks
		return b.As(broker.Caller{Protocol: "definitions"}).Import(d)
	}, files...)
	if err != nil {
		return err
	}
	logImport(config, append(skipped, warnings...))
	return nil
}

// importAcrossShards is loadDefinitions for shard 0 of a cluster with a map. It tries again for as long as a shard cannot be reached.
func (s *Server) importAcrossShards(config Config) {
	files, skipped, err := importfile.Read(config.DefinitionsFile)
	mark := markOf(files)
	if err == nil && s.broker.HasImported(mark) {
		config.Log.Info().Str("file", config.DefinitionsFile).Msg("the cluster has imported these definitions before")
		return
	}
	var warnings []string
	for again := err == nil; again; {
		warnings, err = s.api.ImportAcross(s.http.life, broker.Caller{Protocol: "definitions"}, files...)
		again = errors.Is(err, fault.Unavailable)
		if again {
			select {
			case <-time.After(time.Second):
			case <-s.broker.Stopping():
				return
			}
		}
	}
	if err == nil {
		_, err = s.broker.Apply(broker.Definitions{Imports: []broker.ImportMark{mark}})
	}
	if err != nil {
		config.Log.Error().Err(err).Str("file", config.DefinitionsFile).Msg("cannot import the definitions: serving without them")
		return
	}
	logImport(config, append(skipped, warnings...))
}

func logImport(config Config, warnings []string) {
	for _, warning := range warnings {
		config.Log.Warn().Str("warning", warning).Msg("part of the definitions is ignored")
	}
	config.Log.Info().Str("file", config.DefinitionsFile).Msg("imported the definitions")
}

// markOf goes by the contents alone, since nodes may have the files in different places.
func markOf(files []importfile.File) broker.ImportMark {
	digest := sha256.New()
	for _, file := range files {
		digest.Write(file.Text)
	}
	return broker.ImportMark{Digest: hex.EncodeToString(digest.Sum(nil))}
}

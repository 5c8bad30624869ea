package broker

import (
	"encoding/json"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/stored"
	"github.com/cairnmq/cairnmq/store"
	"github.com/cairnmq/cairnmq/store/kv"
)

// Outline is the little that a node needs to know of its replica while it runs no broker.
type Outline struct {
	Users       map[string]access.User
	ClusterName string
}

// ReadOutline goes over all definitions. The cluster has the given name unless one is stored.
func ReadOutline(replica *kv.Replica, clusterName string) (Outline, error) {
	o := Outline{map[string]access.User{}, clusterName}
	err := store.ScanDefinitions(replica.DB, func(d store.Definition) {
		switch r := decodeRecord(stored.Fields{Table: d.Fields}).(type) {
		case user:
			o.Users[r.Name] = access.User(r)
		case Parameter:
			if r.Name == ClusterNameParameter {
				_ = json.Unmarshal([]byte(r.Value), &o.ClusterName) // a value that is no text names nothing
			}
		}
	})
	return o, err
}

package api

import (
	"cmp"
	"fmt"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/broker"
)

type accessKeyView struct {
	ID string `json:"access_key_id"`
	grantee
	CreatedAt string `json:"created_at"`
}

// The label has the id too, so that a search finds the key which a log names.
func (k accessKeyView) label() label { return label{name: k.User + " " + k.ID} }

func viewAccessKey(k access.Key) accessKeyView {
	return accessKeyView{k.ID, grantee{k.User, k.VHost}, k.CreatedAt.Format(time.RFC3339)}
}

func accessKeys(c *call) []accessKeyView {
	return keep(convert(c.broker.AccessKeys(), viewAccessKey), func(k accessKeyView) bool { return c.pathAllows("user", k.User) })
}

type accessKeyRequest struct {
	VHost string `json:"vhost" jsonschema:"the one in which the key acts; / unless given"`
}

type newAccessKeyView struct {
	accessKeyView
	Secret string `json:"secret_access_key" jsonschema:"no later answer has it"`
}

func addAccessKey(c *call, wanted accessKeyRequest) (newAccessKeyView, error) {
	user, vhost := c.path("user"), cmp.Or(wanted.VHost, broker.DefaultVHost)
	// A new key is as good as a new password. Deleting one is always allowed, since it may have leaked.
	if err := c.checkUnprotected(user); err != nil {
		return newAccessKeyView{}, err
	}
	key, err := c.administration().AddAccessKey(user, vhost)
	if err != nil {
		return newAccessKeyView{}, err
	}
	c.logChange().Str("access_key_id", key.ID).Str("vhost", vhost).Msg("management request")
	if !c.broker.Principal(user, vhost).Admitted() {
		c.remark(fmt.Sprintf("the key can do nothing until user '%s' has a permission in vhost '%s'", user, vhost))
	} else if user == access.Guest {
		c.remark("the keys of user 'guest' work only from loopback")
	}
	return newAccessKeyView{viewAccessKey(key), key.Secret}, nil
}

func deleteAccessKey(c *call) (done, error) {
	return done{}, c.administration().DeleteAccessKey(c.path("user"), c.path("id"))
}

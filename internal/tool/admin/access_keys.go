package admin

import (
	"context"
	"net/http"
)

type accessKey struct {
	ID          string `json:"access_key_id"`
	Secret      string `json:"secret_access_key"`
	User, VHost string
	CreatedAt   string `json:"created_at"`
}

// ListAccessKeys prints the keys of a user, or with no name those of all, in every vhost.
func (c *Console) ListAccessKeys(ctx context.Context, user string) error {
	r := route(http.MethodGet, "access-keys")
	if user != "" {
		r = route(http.MethodGet, "users", user, "access-keys")
	}
	return list(c, c.whole(ctx, r), row{"ID", "USER", "VHOST", "CREATED"}, func(k accessKey) row { return row{k.ID, k.User, k.VHost, k.CreatedAt} })
}

// AddAccessKey makes a key for a user in the vhost. It prints only the two variables that Amazon's clients read, so the output can be an env file.
func (c *Console) AddAccessKey(ctx context.Context, user string) error {
	answer, header, err := c.await(ctx, route(http.MethodPost, "users", user, "access-keys").with(object{"vhost": c.VHost}), doing("Waiting for the broker"))
	if err != nil {
		return err
	}
	c.passOnWarnings(header)
	if c.JSON {
		return writeJSON(c.Out, answer)
	}
	var key accessKey
	if err := decode(answer, &key); err != nil {
		return err
	}
	c.note("Added a key for user '%s' in vhost '%s'. Its secret is shown only now.", key.User, key.VHost)
	if err := c.say("AWS_ACCESS_KEY_ID=%s", key.ID); err != nil {
		return err
	}
	return c.say("AWS_SECRET_ACCESS_KEY=%s", key.Secret)
}

// DeleteAccessKey deletes one of a user's keys.
func (c *Console) DeleteAccessKey(ctx context.Context, user, id string) error {
	return c.change(ctx, route(http.MethodDelete, "users", user, "access-keys", id), "Deleted the key %s of '%s'.", id, user)
}

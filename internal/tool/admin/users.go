package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

type user struct {
	Name      string
	Tags      []string
	Hash      string `json:"password_hash"`
	Algorithm string `json:"hashing_algorithm"`
	Limits    object
}

// ListUsers prints the users.
func (c *Console) ListUsers(ctx context.Context) error {
	return list(c, c.whole(ctx, route(http.MethodGet, "users")), row{"NAME", "TAGS", "PASSWORD", "LIMITS"}, func(u user) row {
		password := "none"
		if u.Hash != "" {
			password = u.Algorithm[strings.LastIndex(u.Algorithm, "_")+1:]
		}
		return row{u.Name, strings.Join(u.Tags, ","), password, spell(u.Limits)}
	})
}

func (c *Console) user(ctx context.Context, name string) (u user, err error) {
	err = c.call(ctx, route(http.MethodGet, "users", name), &u)
	return u, err
}

func putUser(name string, tags []string, credentials object) request {
	credentials["tags"] = append([]string{}, tags...) // never null
	return route(http.MethodPut, "users", name).with(credentials)
}

// AddUser creates a user, and refuses to replace one.
func (c *Console) AddUser(ctx context.Context, name string, tags []string, withPassword bool) error {
	if _, err := c.user(ctx, name); err == nil {
		return fmt.Errorf("user '%s' exists: change it with set-password or set-tags", harmless(name))
	} else if !refusedWith(err, http.StatusNotFound) {
		return err
	}
	credentials := object{"password_hash": ""}
	if withPassword {
		password, err := c.newPassword(ctx)
		if err != nil {
			return err
		}
		credentials = object{"password": password}
	}
	return c.change(ctx, putUser(name, tags, credentials), "Added user '%s', who needs set-permissions to use a vhost.", name)
}

// SetPassword changes a user's password, and keeps the tags.
func (c *Console) SetPassword(ctx context.Context, name string) error {
	u, err := c.user(ctx, name)
	if err != nil {
		return err
	}
	password, err := c.newPassword(ctx)
	if err != nil {
		return err
	}
	return c.change(ctx, putUser(name, u.Tags, object{"password": password}), "Set the password of '%s'.", name)
}

// SetTags replaces a user's tags, and keeps the password.
func (c *Console) SetTags(ctx context.Context, name string, tags []string) error {
	u, err := c.user(ctx, name)
	if err != nil {
		return err
	}
	return c.change(ctx, putUser(name, tags, object{"password_hash": u.Hash, "hashing_algorithm": u.Algorithm}), "Set the tags of '%s'.", name)
}

// DeleteUser deletes a user with all permissions, which closes that user's connections.
func (c *Console) DeleteUser(ctx context.Context, name string) error {
	return c.change(ctx, route(http.MethodDelete, "users", name), "Deleted user '%s'.", name)
}

// ListPermissions prints the permissions in every vhost.
func (c *Console) ListPermissions(ctx context.Context) error {
	type permission struct{ User, VHost, Configure, Write, Read string }
	header := row{"USER", "VHOST", "CONFIGURE", "WRITE", "READ"}
	return list(c, c.whole(ctx, route(http.MethodGet, "permissions")), header, func(p permission) row {
		return row{p.User, p.VHost, p.Configure, p.Write, p.Read}
	})
}

// SetPermissions gives a user three patterns of names in the vhost.
func (c *Console) SetPermissions(ctx context.Context, name, configure, write, read string) error {
	r := route(http.MethodPut, "permissions", c.VHost, name).with(object{"configure": configure, "write": write, "read": read})
	return c.change(ctx, r, "Set the permissions of '%s' in vhost '%s'.", name, c.VHost)
}

// ClearPermissions shuts a user out of the vhost.
func (c *Console) ClearPermissions(ctx context.Context, name string) error {
	return c.change(ctx, route(http.MethodDelete, "permissions", c.VHost, name), "Cleared the permissions of '%s' in vhost '%s'.", name, c.VHost)
}

// ResetPassword asks for a password, and has a function set it. That needs no login.
func (c *Console) ResetPassword(ctx context.Context, name string, reset func(password string) error) error {
	password, err := c.newPassword(ctx)
	if err != nil {
		return err
	}
	if err := reset(password); err != nil {
		return errors.New(harmless(err.Error()))
	}
	return c.say("Set the password of '%s'.", name)
}

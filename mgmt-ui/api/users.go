package api

import (
	"cmp"
	"encoding/base64"
	"errors"
	"maps"
	"slices"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/broker"
)

type userSettings struct {
	PasswordHash     *string `json:"password_hash"`
	HashingAlgorithm string  `json:"hashing_algorithm"`
	Tags             *tags   `json:"tags"`
	Limits           limits  `json:"limits"`

	// The fields from here on are only read, and never written.
	Password      *string           `json:"password,omitempty"`
	Administrator *flag             `json:"administrator,omitempty" jsonschema:"what RabbitMQ had before tags"`
	Permissions   map[string]rights `json:"permissions,omitempty" jsonschema:"by vhost, for a new user only"`
}

type userDefinition struct {
	Name string `json:"name"`
	userSettings
}

func (u userDefinition) label() label { return label{name: u.Name} }

func defineUsers(d broker.Definitions) []userDefinition {
	limitsOf := groupLimits(d.Limits, func(l broker.Limit) string { return l.User })
	return convert(d.Users, func(u access.User) userDefinition {
		hash := base64.StdEncoding.EncodeToString([]byte(u.Password.Hash))
		return userDefinition{u.Name, userSettings{PasswordHash: &hash, HashingAlgorithm: u.Password.Algorithm, Tags: new(tags(u.Tags)), Limits: limitsOf[u.Name]}}
	})
}

// replacing returns the user who takes the place of one, and keeps the password if the settings say nothing of it.
func (s userSettings) replacing(u access.User, exists bool) (_ access.User, err error) {
	name := u.Name
	u.Tags = s.tags()
	hasText, hasHash := s.Password != nil && *s.Password != "", s.PasswordHash != nil && *s.PasswordHash != ""
	switch {
	case hasText && hasHash:
		err = invalid("user '%s' has both a password and a password_hash: give one", name)
	case hasText:
		u.Password = access.NewPassword(*s.Password)
	case hasHash:
		u.Password, err = s.hashedPassword(name)
	case s.Password != nil || s.PasswordHash != nil || !exists:
		u.Password = access.Password{Algorithm: cmp.Or(s.HashingAlgorithm, access.SHA256)}
	}
	return u, err
}

func (s userSettings) tags() []string {
	switch {
	case s.Tags != nil:
		return *s.Tags
	case s.Administrator != nil && bool(*s.Administrator):
		return []string{access.Administrator}
	default:
		return nil
	}
}

const notNew = "ignored the 'permissions' inside the user, which are for a new one only"

func (s userSettings) firstPermissions(user string) []broker.Permission {
	return convert(slices.Sorted(maps.Keys(s.Permissions)), func(vhost string) broker.Permission {
		return permission{grantee{user, vhost}, s.Permissions[vhost]}.record()
	})
}

func (s userSettings) hashedPassword(user string) (access.Password, error) {
	hash, err := base64.StdEncoding.DecodeString(*s.PasswordHash)
	if err != nil {
		return access.Password{}, invalid("user '%s' has an invalid password_hash: %v", user, err)
	}
	// Old exports name no algorithm, but the length of the hash tells which it is.
	for _, algorithm := range []string{access.MD5, access.SHA512, access.Argon2id} {
		if guess := (access.Password{Algorithm: algorithm, Hash: string(hash)}); s.HashingAlgorithm == "" && guess.Check() == nil {
			return guess, nil
		}
	}
	return access.Password{Algorithm: cmp.Or(s.HashingAlgorithm, access.SHA256), Hash: string(hash)}, nil
}

func users(c *call) []userDefinition {
	return keep(defineUsers(c.broker.Accounts()), func(u userDefinition) bool { return c.pathAllows("user", u.Name) })
}

func usersWithoutPermissions(c *call) []userDefinition {
	d := c.broker.Accounts()
	return keep(defineUsers(d), func(u userDefinition) bool {
		return !slices.ContainsFunc(d.Permissions, func(p broker.Permission) bool { return p.User == u.Name })
	})
}

// findUser refuses a path that names a user who does not exist.
func (c *call) findUser() error {
	if _, exists := c.broker.User(c.path("user")); !exists && c.path("user") != "" {
		return errNotFound
	}
	return nil
}

// protectedTag keeps a user from the routes that change one user. An import can still take it away.
const protectedTag = "protected"

func (c *call) checkUnprotected(name string) error {
	if user, _ := c.broker.User(name); slices.Contains(user.Tags, protectedTag) {
		return invalid("Protected users cannot be modified via the HTTP API: import user '%s' without the tag '%s' first", name, protectedTag)
	}
	return nil
}

func putUser(c *call, settings userSettings) (stored, error) {
	c.editing.Lock()
	defer c.editing.Unlock()
	if settings.Tags == nil && settings.Administrator == nil {
		return false, invalid("'tags' is missing")
	}
	name := c.path("user")
	current, exists := c.broker.User(name)
	current.Name = name
	user, err := settings.replacing(current, exists)
	if err := cmp.Or(c.checkExistence(broker.Key{Kind: broker.KindUser, User: name}, exists), c.checkUnprotected(name), err); err != nil {
		return false, err
	}
	d := broker.Definitions{Users: []access.User{user}, Limits: settings.Limits.records("", name)}
	if !exists {
		d.Permissions = settings.firstPermissions(name)
	} else if len(settings.Permissions) > 0 {
		c.warn(notNew)
	}
	_, err = c.grant(d)
	return stored(!exists), err
}

func deleteUser(c *call) (done, error) {
	if err := c.checkUnprotected(c.path("user")); err != nil {
		return done{}, err
	}
	return remove(broker.KindUser)(c)
}

type userNames struct {
	Users []string `json:"users" required:"true"`
}

func deleteUsers(c *call, names userNames) (done, error) {
	for _, name := range names.Users {
		if err := c.checkUnprotected(name); err != nil {
			return done{}, err
		}
	}
	for _, name := range names.Users {
		if err := c.delete(broker.Key{Kind: broker.KindUser, User: name}); err != nil && !errors.Is(err, fault.NotFound) {
			return done{}, err
		}
	}
	return done{}, nil
}

package oauth

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
)

// claims are all that a token says.
type claims map[string]any

func (c claims) text(name string) string {
	text, _ := c[name].(string)
	return text
}

func (c claims) holder(config Config, expiry time.Time) (access.User, error) {
	// A token of a program may have no subject but the client that it was issued to.
	token := &access.Token{Subject: cmp.Or(c.text("sub"), c.text("client_id")), Expiry: expiry}
	for _, name := range config.NameClaims {
		token.Name = cmp.Or(token.Name, c.text(name))
	}
	token.Name = cmp.Or(token.Name, token.Subject)
	if token.Subject == "" {
		return access.User{}, errors.New("the token has neither a sub nor a client_id")
	} else if fault.CheckNames(token.Subject, token.Name) != nil {
		return access.User{}, fmt.Errorf("the token's subject or name has more than %d bytes", fault.MaxNameLength)
	}
	holder := access.User{Name: token.Name, Token: token}
	for _, claim := range append([]string{"scope"}, config.ScopeClaims...) {
		for _, scope := range scopesAt(map[string]any(c), claim, config.Audience) {
			scope, isOurs := strings.CutPrefix(scope, config.Audience+".")
			tag, isTag := strings.CutPrefix(scope, "tag:")
			switch {
			case !isOurs:
			case !isTag:
				token.Scopes = append(token.Scopes, c.expand(scope))
			case !slices.Contains(holder.Tags, tag):
				holder.Tags = append(holder.Tags, tag)
			}
		}
	}
	return holder, nil
}

// scopesAt follows a path with dots into a value, and through any lists on the way. What it finds there is scopes
// with spaces between them, or a list of such, or an object that has them under the audience, without its prefix.
func scopesAt(value any, path, audience string) (scopes []string) {
	switch value := value.(type) {
	case string:
		if path == "" {
			return strings.Fields(value)
		}
	case []any:
		for _, item := range value {
			scopes = append(scopes, scopesAt(item, path, audience)...)
		}
	case map[string]any:
		if path == "" {
			for _, scope := range scopesAt(value[audience], "", audience) {
				scopes = append(scopes, audience+"."+scope)
			}
			return scopes
		}
		// A claim's own name may have dots, since some providers demand that it be a URL.
		if whole, found := value[path]; found {
			return scopesAt(whole, "", audience)
		}
		first, rest, _ := strings.Cut(path, ".")
		return scopesAt(value[first], rest, audience)
	}
	return scopes
}

var variable = regexp.MustCompile(`\{[^{}]+}`)

// expand puts claims in the place of variables such as {sub}. Each matches only itself, even if it has a star.
func (c claims) expand(scope string) string {
	return variable.ReplaceAllStringFunc(scope, func(found string) string {
		name := found[1 : len(found)-1]
		if value := c.text(name); value != "" && name != "vhost" {
			return access.EscapeInScope(value)
		}
		return found
	})
}

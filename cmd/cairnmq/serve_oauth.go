package main

import (
	"errors"

	"github.com/cairnmq/cairnmq/internal/access/oauth"
	"github.com/cairnmq/cairnmq/internal/server"
)

type oauthFlags struct {
	Audience     string   `name:"oauth-audience" group:"OAuth 2" placeholder:"NAME" help:"Take tokens that are for this audience. With a dot, it begins their scopes."`
	Issuer       string   `name:"oauth-issuer" group:"OAuth 2" placeholder:"URL" help:"Who issues them. It leads to the keys, unless one of the next two flags does."`
	JWKSURL      string   `name:"oauth-jwks-url" group:"OAuth 2" placeholder:"URL" help:"Where the issuer's keys are."`
	KeyFile      string   `name:"oauth-key-file" group:"OAuth 2" placeholder:"FILE" help:"Or those keys, public and in PEM."`
	ScopeClaims  []string `name:"oauth-scope-claims" group:"OAuth 2" placeholder:"CLAIM" help:"Claims that have scopes beside scope, such as realm_access.roles, with commas between."`
	NameClaims   []string `name:"oauth-name-claims" group:"OAuth 2" placeholder:"CLAIM" help:"Claims to take the user's name from, ahead of sub and client_id."`
	ClientID     string   `name:"oauth-client-id" group:"OAuth 2" placeholder:"ID" help:"The public client that the web UI logs in as."`
	ClientScopes []string `name:"oauth-client-scopes" group:"OAuth 2" placeholder:"SCOPE" help:"The scopes that it asks for (default: openid,profile)."`
}

func (f *oauthFlags) configureOAuth(config *server.Config) error {
	hasKeys := f.Issuer+f.JWKSURL+f.KeyFile != ""
	switch {
	case !hasKeys && f.Audience+f.ClientID == "" && len(f.ScopeClaims)+len(f.NameClaims)+len(f.ClientScopes) == 0:
		return nil
	case !hasKeys || f.Audience == "":
		return errors.New("tokens need --oauth-audience, and --oauth-issuer, --oauth-jwks-url or --oauth-key-file")
	case f.JWKSURL != "" && f.KeyFile != "":
		return errors.New("give --oauth-jwks-url or --oauth-key-file, not both")
	case f.ClientID != "" && (f.Issuer == "" || config.HTTP+config.HTTPS == ""):
		return errors.New("--oauth-client-id needs --oauth-issuer, and --http or --https")
	case len(f.ClientScopes) > 0 && f.ClientID == "":
		return errors.New("--oauth-client-scopes does nothing without --oauth-client-id")
	case len(f.ClientScopes) == 0:
		f.ClientScopes = []string{"openid", "profile"}
	}
	config.OAuth = &oauth.Config{
		Issuer: f.Issuer, KeysURL: f.JWKSURL, KeyFile: f.KeyFile, Audience: f.Audience, ScopeClaims: f.ScopeClaims, NameClaims: f.NameClaims,
		ClientID: f.ClientID, ClientScopes: f.ClientScopes, Log: config.Log,
	}
	return nil
}

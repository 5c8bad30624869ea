// Package access answers two questions: who is this client, and what may it do?
//
// A way to log in, such as a password, a certificate or an access Key, ends in the name of a User. The
// Directory gives that user an Account in a vhost, and the Account has the Principal
// that is in force: a name, tags and rights that never change. A change of rights
// replaces the Principal. A Token carries its own rights, and gets an Account that no Directory knows.
// The package stores nothing, and never takes the gate.
package access

import "slices"

// Guest is the name and the password of the user that exists at first start.
// Everybody knows that password, so the user may log in from loopback only.
const Guest = "guest"

// The tags that mean something. Others are kept and ignored.
const (
	Administrator = "administrator"
	Monitoring    = "monitoring"
	Policymaker   = "policymaker"
	Management    = "management"
	// Impersonator may publish with any user_id.
	Impersonator = "impersonator"
)

// TagWorks reports whether a tag is one of those.
func TagWorks(tag string) bool {
	return slices.Contains([]string{Administrator, Monitoring, Policymaker, Management, Impersonator}, tag)
}

// User is somebody who may log in. It is a value: a change replaces it.
type User struct {
	Name     string
	Password Password
	Tags     []string
	// Token is nil for a stored user. Its holder has no password, and is in no Directory.
	Token *Token
}

// NewGuest returns the built-in user. A password that everybody knows needs no slow hash.
func NewGuest() User {
	return User{Name: Guest, Password: newPassword(SHA256, Guest), Tags: []string{Administrator}}
}

// Is reports whether the user has a tag, or a higher one that includes it.
func (u User) Is(tag string) bool {
	return slices.ContainsFunc(u.Tags, func(held string) bool {
		return held == tag ||
			held == Administrator && tag != Impersonator ||
			tag == Management && (held == Monitoring || held == Policymaker)
	})
}

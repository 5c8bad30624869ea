package broker

import (
	"slices"
	"strings"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/fault"
)

// ResetPassword gives an administrator a new password. If the broker has no administrator left, it makes the user one.
func (a Administration) ResetPassword(name string, password access.Password) error {
	b := a.broker
	b.administering.Lock()
	defer b.administering.Unlock()
	var administrators []string
	for _, u := range b.Accounts().Users {
		if u.Is(access.Administrator) {
			administrators = append(administrators, u.Name)
		}
	}
	u, _ := b.User(name)
	if len(administrators) == 0 {
		u.Tags = append(slices.Clone(u.Tags), access.Administrator)
	} else if !slices.Contains(administrators, name) {
		return fault.NotFound.Errorf("'%s' is not among the administrators, who are: %s", name, strings.Join(administrators, ", "))
	}
	u.Name, u.Password = name, password
	_, _, err := b.applyLocked(a.by, Definitions{Users: []access.User{u}}, false)
	return err
}

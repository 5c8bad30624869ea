package broker

// Rights is what a user may do in a vhost, as of one moment. Asking it holds nobody up.
type Rights struct {
	grant      *grant
	permission Permission
}

// Rights returns none if the user has no permission in the vhost.
func (b *Broker) Rights(user, vhost string) (r Rights) {
	b.store.Gate.RLock()
	defer b.store.Gate.RUnlock()
	if v := b.vhosts[vhost]; v != nil {
		r.grant = v.grants[user]
		r.permission, _ = lookup[Permission](b.records, Key{Kind: KindPermission, VHost: vhost, User: user})
	}
	return r
}

// On names the rights that the user has on a queue or an exchange.
func (r Rights) On(name string) (names []string) {
	for _, one := range []right{configure, write, read} {
		if len(name) <= maxNameLength && r.grant.allows(one, name) {
			names = append(names, one.String())
		}
	}
	return names
}

// OnAny names the rights that are not set to one of the two usual patterns for nothing.
func (r Rights) OnAny() (names []string) {
	for one, source := range [...]string{configure: r.permission.Configure, write: r.permission.Write, read: r.permission.Read} {
		if source != "" && source != "^$" {
			names = append(names, right(one).String())
		}
	}
	return names
}

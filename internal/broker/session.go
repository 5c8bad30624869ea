package broker

// Session is one user's access to a vhost. Its methods check the user's rights
// as they are at that moment. They take the gate, so the caller must have no Batch open.
type Session struct {
	vhost *vhost
	user  string
	// clientID is that of an MQTT client.
	clientID string
	// isSystem is for the broker's own changes, which need no rights.
	isSystem bool

	// client is nil until Attach. The lock of the broker's clients guards attached and channels.
	client   Client
	attached bool
	channels int
	// exclusive is guarded by the gate.
	exclusive map[*Queue]struct{}
}

func (v *vhost) system() *Session { return &Session{vhost: v, isSystem: true} }

// Close deletes the session's exclusive queues, and undoes Attach.
func (s *Session) Close() error {
	defer s.detach()
	gate := &s.vhost.store.Gate
	gate.RLock()
	none := len(s.exclusive) == 0
	gate.RUnlock()
	if none {
		return nil
	}
	return s.vhost.change(func() error {
		for q := range s.exclusive {
			s.vhost.removeQueue(q)
			s.vhost.pace(removalCost)
		}
		return nil
	})
}

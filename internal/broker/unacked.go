package broker

import "context"

// DeliveryHolder is a Client that may hold unacked messages of queues.
type DeliveryHolder interface {
	// Unsettled shows each of them to a function, which it calls with no lock held.
	Unsettled(visit func(Unsettled))
}

// BrowseUnacked returns a page of a queue's unacked messages, with all that is known of their holders.
func (s *Session) BrowseUnacked(ctx context.Context, name string, query Query) (UnackedPage, error) {
	return s.Backlog.BrowseUnacked(ctx, name, query, func(visit func(Unsettled)) {
		for _, other := range s.broker.clients.all() {
			if holder, holds := other.client.(DeliveryHolder); holds && other.vhost == s.vhost {
				holder.Unsettled(visit)
			}
		}
	})
}

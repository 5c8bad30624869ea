package metrics

import "github.com/cairnmq/cairnmq/internal/shovel"

func (c collector) collectShovels(s scrape) {
	if c.Shovels == nil {
		return
	}
	for _, one := range c.Shovels() {
		name, vhost := label{"shovel", one.Name}, label{"vhost", one.VHost}
		s.counter("cairnmq_shovel_messages_total", "Messages that the shovel's target has confirmed.", one.Forwarded, name, vhost)
		for _, state := range []shovel.State{shovel.Stopped, shovel.Starting, shovel.Running, shovel.Blocked, shovel.Terminated} {
			s.gauge("cairnmq_shovel_state", "1 for the state that the shovel is in.", oneIf(state == one.State), name, label{"state", string(state)}, vhost)
		}
	}
}

package broker

import (
	"fmt"
	"testing"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/base/alarm"
	"github.com/cairnmq/cairnmq/internal/schedule"
)

// steer has the commands of TestScripts for names and series.
//
//	series NAME...                             shows each one's state
//	steer pause|resume|run NAME | steer move NAME until=TIME
//	awaited QUEUE...                           how many messages are scheduled for each
//	jump TIME                                  moves the clock at once, as a suspended machine would
//	alarm on|off | write PATTERN               the user's right to write
func (s *script) steer(t *testing.T, name string, c *command) (err error) {
	switch name {
	case "series":
		for _, name := range c.words {
			s.saySeries(name)
		}
	case "steer":
		id := s.named(c.words[1])[0].ID
		switch c.words[0] {
		case "pause":
			_, err = s.Scheduled.Pause(id)
		case "resume":
			_, err = s.Scheduled.Resume(id)
		case "run":
			err = s.Scheduled.RunNow(id)
		default:
			_, err = s.Scheduled.Reschedule(id, s.broker.Now().Add(s.timeUntil(c.take("until"))))
		}
	case "awaited":
		for _, name := range c.words {
			s.say("%s awaits %d", name, s.info(name).Scheduled)
		}
	case "jump":
		s.advance(s.timeUntil(c.words[0]))
	case "alarm":
		s.alarm.Set(alarm.Memory, c.words[0] == "on")
	case "write":
		_, err = s.broker.Apply(Definitions{Permissions: []Permission{{"/", "guest", Everything, c.words[0], Everything}}})
	default:
		t.Fatalf("unknown command %q", name)
	}
	return err
}

// named returns what waits under a name, as a user who may do everything sees it.
func (r *rig) named(name string) []schedule.Waiting {
	r.t.Helper()
	if _, exists := r.broker.User("operator"); !exists {
		operator, _ := r.broker.User("guest")
		operator.Name = "operator"
		r.apply(Definitions{Users: []access.User{operator}, Permissions: []Permission{{"/", "operator", Everything, Everything, Everything}}})
	}
	session, err := r.broker.Connect("operator", "/")
	r.must(err)
	page, err := session.Scheduled.List(ScheduledFilter{Name: name}, schedule.ID{}, 100)
	r.must(err)
	return page.Items
}

func (s *script) saySeries(name string) {
	found := s.named(name)
	if len(found) == 0 {
		s.say("%s has ended", name)
	}
	for _, w := range found {
		text := fmt.Sprintf("%s is due at %v, after %d runs", name, w.DueAt().Sub(startOfTests), w.Series.Runs)
		if w.Series.Unroutable > 0 {
			text += fmt.Sprintf(", %d of them unroutable", w.Series.Unroutable)
		}
		if w.Series.Paused != schedule.NotPaused {
			text += fmt.Sprint(", paused: ", w.Series.Paused)
		}
		s.say("%s", text)
	}
}

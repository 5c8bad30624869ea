package broker

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cairnmq/cairnmq/internal/access"
	"github.com/cairnmq/cairnmq/internal/attribute"
	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/shard"
)

const fastestRedrive = 500

// Redrives is SQS's move tasks, which empty a dead-letter queue. Each is a task that replays or moves, so starting
// one takes read on that queue and write on the default exchange. Whoever may read the queue may list and cancel them.
type Redrives struct{ session *Session }

// redrive is what a task that Redrives has started keeps of its request.
type redrive struct {
	// sourceID tells the queue from an earlier one of its name. It is 0 for any other task.
	sourceID    uint64
	destination string
	perSecond   int
}

// RedriveInfo is a move task at one moment.
type RedriveInfo struct {
	// Destination is empty if each message goes back to where it died. Status is RUNNING, COMPLETED, CANCELLED or FAILED.
	Handle, Source, Destination, Status, FailureReason string
	// PerSecond is 0 for no limit.
	PerSecond int
	StartedAt time.Time
	// ToMove is how many messages were ready at the start.
	Moved, ToMove int64
}

var errRedriveRuns = attribute.Refuse(attribute.ErrParameter, "There is already a task running. Only one active task is allowed for a source queue arn at a given time.")

func allowReading(p *access.Principal, name string) error { return p.Allow(access.Read, "queue", name) }

func (r Redrives) findSource(name string) (*shard.Queue, error) {
	return r.session.Attributes.find(name, r.session.Attributes.judge(allowReading, name))
}

// Start begins to move the ready messages of a queue that some RedrivePolicy names. Without a destination each goes back to where it died.
func (r Redrives) Start(source, destination string, perSecond int) (RedriveInfo, error) {
	s := r.session
	from, err := r.findSource(source)
	if err == nil {
		err = r.check(from, destination, perSecond)
	}
	if err != nil {
		return RedriveInfo{}, err
	}
	source, destination = from.Spec().Name, strings.Clone(destination)
	work := Task{Queue: source, Action: "replay", redrive: redrive{from.ID(), destination, perSecond}}
	if destination != "" {
		work.Action = "move"
	}
	// Like a replay it goes on during an alarm, since it may be the way to empty the queue that has caused it.
	work.Run = func(ctx context.Context, report func(Outcome)) (Outcome, error) {
		which := Selection{Rate: float64(perSecond), Progress: report}
		if destination == "" {
			return s.Backlog.Replay(ctx, source, which)
		}
		return s.Backlog.Move(ctx, source, which, MoveTarget{Queue: destination})
	}
	started, err := s.StartTask(work)
	if err != nil {
		return RedriveInfo{}, err
	}
	return describeRedrive(started), nil
}

func (r Redrives) check(from *shard.Queue, destination string, perSecond int) error {
	if perSecond < 0 || perSecond > fastestRedrive {
		return attribute.Refuse(attribute.ErrParameter, "Value %d for parameter MaxNumberOfMessagesPerSecond is invalid. Reason: It must be from 1 to %d.", perSecond, fastestRedrive)
	}
	if len(r.session.vhost.queuesForSQS(isSourceOf(from.Spec().Name))) == 0 {
		return attribute.Refuse(attribute.ErrParameter, "Source queue must be configured as a Dead Letter Queue.")
	}
	if destination == "" {
		return nil
	}
	switch to, err := r.session.Attributes.Get(destination); {
	case err != nil:
		return err
	case destination == from.Spec().Name:
		return attribute.Refuse(attribute.ErrParameter, "Source queue arn and destination queue arn cannot be the same.")
	case to.FIFO() != from.Attributes().FIFO():
		return attribute.Refuse(attribute.ErrParameter, "The source queue and destination queue must be of the same queue type.")
	}
	return nil
}

// List returns up to so many move tasks of a queue, the newest first. Like any task, one is forgotten an hour after its end, and at a restart.
func (r Redrives) List(source string, limit int) (all []RedriveInfo, _ error) {
	from, err := r.findSource(source)
	if err != nil {
		return nil, err
	}
	for _, t := range slices.Backward(r.tasks()) {
		if t.redrive.sourceID == from.ID() && len(all) < limit {
			all = append(all, describeRedrive(t))
		}
	}
	return all, nil
}

func (r Redrives) tasks() []TaskInfo { return r.session.broker.Tasks(r.session.vhost.plane.Name()) }

func (r Redrives) find(handle string) (TaskInfo, error) {
	for _, t := range r.tasks() {
		if t.ID == handle && t.redrive.sourceID != 0 {
			return t, nil
		}
	}
	return TaskInfo{}, fault.NotFound.Errorf("Task does not exist.")
}

// Cancel ends a move task that is running, and returns how many messages it has moved. Those stay where they are.
func (r Redrives) Cancel(handle string) (moved int64, _ error) {
	t, err := r.find(handle)
	if err == nil {
		err = allowReading(r.session.actor.Account().Principal(), t.Queue)
	}
	if err != nil {
		return 0, err
	}
	if t.State != TaskRunning {
		return 0, attribute.Refuse(attribute.ErrParameter, "Only active tasks can be cancelled.")
	}
	if err := r.session.broker.CancelTask(context.Background(), handle); err != nil {
		return 0, err
	}
	t, err = r.find(handle)
	return int64(t.Progress.Done), err
}

var redriveStatuses = map[TaskState]string{TaskRunning: "RUNNING", TaskDone: "COMPLETED", TaskCancelled: "CANCELLED", TaskFailed: "FAILED"}

func describeRedrive(t TaskInfo) RedriveInfo {
	info := RedriveInfo{
		Handle: t.ID, Source: t.Queue, Destination: t.redrive.destination, Status: redriveStatuses[t.State], PerSecond: t.redrive.perSecond,
		StartedAt: t.StartedAt, Moved: int64(t.Progress.Done), ToMove: int64(t.Progress.Total),
	}
	switch {
	case t.State == TaskFailed:
		info.FailureReason = t.Failure()
	case t.State == TaskDone && t.Progress.Skipped > 0:
		info.Status, info.FailureReason = redriveStatuses[TaskFailed], describeSkips(t.Progress.Skips)
	}
	return info
}

// describeSkips names the cause that has left most messages behind, in SQS's words where it has some.
func describeSkips(skips map[Skip]int) string {
	commonest := slices.MaxFunc(slices.Collect(maps.Keys(skips)), func(a, b Skip) int {
		return cmp.Or(cmp.Compare(skips[a], skips[b]), cmp.Compare(b.Cause, a.Cause), cmp.Compare(b.Queue, a.Queue))
	})
	switch commonest.Cause {
	case SkipNotDeadLetter:
		return "CouldNotDetermineMessageSource"
	case SkipQueueMissing:
		return "AWS.SimpleQueueService.NonExistentQueue"
	default:
		return strings.TrimSpace(fmt.Sprintf("%d messages were left behind: %s %s", skips[commonest], commonest.Cause, commonest.Queue))
	}
}

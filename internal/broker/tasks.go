package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/cairnmq/cairnmq/internal/base/fault"
	"github.com/cairnmq/cairnmq/internal/shard"
)

// A task is work on a queue's messages that goes on after the call that asked for it. It is the
// same work as that call would do, in a goroutine of its own, with the rights of its user.
//
// Nothing of a task is stored. Each of its steps is atomic and needs no later one, so a task may end
// anywhere and lose nothing: at a cancel, a stop, a crash or a change of leader. The work itself finds
// that its queue has been deleted or its rights are gone, since it checks both at every step.

const (
	// So many tasks may run at once. One user cannot take all the places.
	maxTasks, maxTasksOfUser = 64, 16
	// Tasks that have ended are listed for so long, and so many of them.
	endedTaskLifetime, maxEndedTasks = time.Hour, 256
	// A running task is charged for the messages of one step, and an ended one for its record.
	runningTaskWeight, endedTaskWeight = 512 << 10, 2 << 10
)

// TaskState says whether a task runs, or how it ended.
type TaskState string

// The states. A task that is running takes one of the others, and keeps it.
const (
	TaskRunning   TaskState = "running"
	TaskDone      TaskState = "done"
	TaskCancelled TaskState = "cancelled"
	TaskFailed    TaskState = "failed"
)

var (
	errTaskCancelled = errors.New("the task was cancelled")
	errStopping      = fault.Conflict.Errorf("the broker is stopping")
)

// Task is work that is to run in the background.
type Task struct {
	Queue, Action string
	// Weight is the bytes that Run keeps of its request.
	Weight int64
	// Run reports once when it has checked its request, before it changes anything, and then as it goes.
	Run func(ctx context.Context, report func(Outcome)) (Outcome, error)

	redrive redrive
}

// TaskInfo is a task at one moment.
type TaskInfo struct {
	ID, VHost, Queue, Action, User string
	State                          TaskState
	StartedAt, EndedAt             time.Time
	Progress                       Outcome
	// Owner is the id of its user.
	Owner string
	// Err is why it failed.
	Err error

	redrive redrive
}

// Failure tells the task's user why it failed, or is empty.
func (t TaskInfo) Failure() string {
	if _, refused := errors.AsType[fault.Kind](t.Err); refused {
		return t.Err.Error()
	} else if t.Err != nil {
		return "The task failed; the broker's log has the cause"
	}
	return ""
}

// TaskCounts has how many tasks are running, and for each other state how many have ever ended in it.
type TaskCounts map[TaskState]int64

type backgroundTask struct {
	TaskInfo
	weight int64
	cancel context.CancelCauseFunc
	// begun is closed at the first report, and ended when Run has returned.
	begun, ended chan struct{}
	// listed is set at the first report, and dropped when the task's vhost is deleted.
	listed, dropped bool
}

// tasks is those of a broker. Its lock is the last to be taken, and guards every task's fields.
type tasks struct {
	mu sync.Mutex
	// all is in the order of their starts.
	all     []*backgroundTask
	endings TaskCounts
	stopped bool
	running sync.WaitGroup
}

// StartTask returns once a task has checked its request. If that fails there is no task, and the error is Run's.
func (s *Session) StartTask(work Task) (TaskInfo, error) {
	b := s.broker
	ctx, cancel := context.WithCancelCause(context.Background())
	t := &backgroundTask{
		TaskInfo: TaskInfo{
			ID: strings.ToLower(rand.Text()), VHost: s.vhost.plane.Name(), Queue: strings.Clone(work.Queue), Action: work.Action,
			User: s.actor.User(), Owner: s.actor.UserID(), State: TaskRunning, StartedAt: b.Now(), redrive: work.redrive,
		},
		weight: runningTaskWeight + work.Weight, cancel: cancel, begun: make(chan struct{}), ended: make(chan struct{}),
	}
	if err := b.admitTask(t); err != nil {
		return TaskInfo{}, err
	}
	go b.runTask(ctx, t, work)
	select {
	case <-t.begun:
	case <-t.ended:
	}
	b.tasks.mu.Lock()
	defer b.tasks.mu.Unlock()
	if !t.listed {
		return TaskInfo{}, t.Err
	}
	return t.TaskInfo, nil
}

func (b *Broker) admitTask(t *backgroundTask) error {
	b.tasks.mu.Lock()
	defer b.tasks.mu.Unlock()
	running, ofUser, share := 0, 0, &b.Shares().Calls
	for _, other := range b.tasks.all {
		if other.State != TaskRunning {
			continue
		}
		if t.redrive.sourceID != 0 && other.redrive.sourceID == t.redrive.sourceID {
			return errRedriveRuns
		}
		running++
		if other.Owner == t.Owner {
			ofUser++
		}
	}
	const remedy = "wait for one to end, or cancel one"
	switch {
	case b.tasks.stopped:
		return errStopping
	case ofUser == maxTasksOfUser:
		return shard.NoRoom("user '%s' has %d tasks running, which is the most: %s", t.User, ofUser, remedy)
	case running == maxTasks:
		return shard.NoRoom("the broker has %d tasks running, which is the most: %s", running, remedy)
	// Tasks may last for hours, so they leave half of the share to calls. The first needs no room, or others could lock operators out.
	case running > 0 && share.Limit > 0 && share.Used()+t.weight > share.Limit/2:
		return shard.NoRoom("%s leave no memory for another task: %s, or raise --memory-limit", share.Name, remedy)
	}
	share.Charge(t.weight)
	b.tasks.all = append(b.tasks.all, t)
	b.tasks.running.Add(1)
	return nil
}

func (b *Broker) runTask(ctx context.Context, t *backgroundTask, work Task) {
	defer b.tasks.running.Done()
	defer close(t.ended)
	defer t.cancel(nil)
	begin := sync.OnceFunc(func() {
		t.listed = true
		close(t.begun)
	})
	last, err := work.Run(ctx, func(p Outcome) {
		b.tasks.mu.Lock()
		defer b.tasks.mu.Unlock()
		t.Progress = p
		begin()
	})
	if errors.Is(err, context.Canceled) {
		err = context.Cause(ctx)
	}
	b.tasks.mu.Lock()
	if err == nil {
		begin()
	}
	b.endTaskLocked(t, last, err)
	info, listed := t.TaskInfo, t.listed
	b.tasks.mu.Unlock()
	if listed {
		b.log.Info().Str("task", info.ID).Str("user", info.User).Str("vhost", info.VHost).Str("queue", info.Queue).Str("action", info.Action).
			Str("state", string(info.State)).Int("done", last.Done).Int("skipped", last.Skipped).Err(info.Err).Msg("a task has ended")
	}
}

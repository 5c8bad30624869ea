package sqs

import (
	"cmp"
	"errors"

	"github.com/cairnmq/cairnmq/internal/base/fault"
)

// notFoundAsResource is for the actions that name a queue by its ARN, or a task by its handle.
func notFoundAsResource(err error) error {
	if errors.Is(err, fault.NotFound) {
		return resourceNotFound.errorf("%v", err)
	}
	return err
}

type startMoveTask struct {
	SourceArn, DestinationArn    string
	MaxNumberOfMessagesPerSecond *int64
}

func (r *startMoveTask) run(c *call) (any, error) {
	const fastest = 500
	source, sourceErr := nameInARN("SourceArn", r.SourceArn)
	perSecond, rateErr := inRange("MaxNumberOfMessagesPerSecond", r.MaxNumberOfMessagesPerSecond, 0, 1, fastest)
	var destination string
	var destinationErr error
	if r.DestinationArn != "" {
		destination, destinationErr = nameInARN("DestinationArn", r.DestinationArn)
	}
	if err := cmp.Or(sourceErr, destinationErr, rateErr); err != nil {
		return nil, err
	}
	started, err := c.session.Redrives.Start(source, destination, int(perSecond))
	return struct{ TaskHandle string }{started.Handle}, notFoundAsResource(err)
}

type listMoveTasks struct {
	SourceArn  string
	MaxResults *int64
}

type moveTask struct {
	TaskHandle                        string `json:",omitempty"`
	Status, SourceArn                 string
	DestinationArn, FailureReason     string `json:",omitempty"`
	MaxNumberOfMessagesPerSecond      int    `json:",omitempty"`
	ApproximateNumberOfMessagesMoved  int64
	ApproximateNumberOfMessagesToMove int64
	StartedTimestamp                  int64
}

func (r *listMoveTasks) run(c *call) (any, error) {
	const most = 10
	source, sourceErr := nameInARN("SourceArn", r.SourceArn)
	limit, limitErr := inRange("MaxResults", r.MaxResults, 1, 1, most)
	if err := cmp.Or(sourceErr, limitErr); err != nil {
		return nil, err
	}
	found, err := c.session.Redrives.List(source, int(limit))
	if err != nil {
		return nil, notFoundAsResource(err)
	}
	tasks := make([]moveTask, len(found))
	for i, one := range found {
		tasks[i] = moveTask{
			Status: one.Status, SourceArn: r.SourceArn, FailureReason: one.FailureReason, MaxNumberOfMessagesPerSecond: one.PerSecond,
			ApproximateNumberOfMessagesMoved: one.Moved, ApproximateNumberOfMessagesToMove: one.ToMove, StartedTimestamp: one.StartedAt.UnixMilli(),
		}
		if one.Status == "RUNNING" {
			tasks[i].TaskHandle = one.Handle
		}
		if one.Destination != "" {
			tasks[i].DestinationArn = c.arnOf(one.Destination)
		}
	}
	return struct{ Results []moveTask }{tasks}, nil
}

type cancelMoveTask struct{ TaskHandle string }

func (r *cancelMoveTask) run(c *call) (any, error) {
	if r.TaskHandle == "" {
		return nil, missing("TaskHandle")
	}
	moved, err := c.session.Redrives.Cancel(r.TaskHandle)
	return struct{ ApproximateNumberOfMessagesMoved int64 }{moved}, notFoundAsResource(err)
}

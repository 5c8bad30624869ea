package task

// Group is some tasks that can be kept from running, all at once. Its fields are guarded by its Runner's lock.
type Group struct {
	runner         *Runner
	holds, running int
	// parked are the tasks whose turn came while the group was held. They still count as woken.
	parked []*Task
}

// NewGroup returns one that has no tasks, and is not held.
func (r *Runner) NewGroup() *Group { return &Group{runner: r} }

// NewTask returns a Task at rest.
func (g *Group) NewTask(in Pool, run func()) *Task {
	t := g.runner.NewTaskIn(in, run)
	t.group = g
	return t
}

// Hold returns when none of the tasks is running. None starts until each Hold has had its Release, and no wake is lost.
func (g *Group) Hold() {
	r := g.runner
	r.mu.Lock()
	defer r.mu.Unlock()
	g.holds++
	for g.running > 0 {
		r.idle.Wait()
	}
}

// Release undoes one Hold.
func (g *Group) Release() {
	r := g.runner
	r.mu.Lock()
	defer r.mu.Unlock()
	g.holds--
	if g.holds > 0 {
		return
	}
	for _, t := range g.parked {
		t.woken = false
		r.wakeLocked(t)
	}
	g.parked = nil
}

// admitLocked reports whether a task may run now, and parks it if not. A nil Group admits all.
func (g *Group) admitLocked(t *Task) bool {
	switch {
	case g == nil:
	case g.holds > 0:
		g.parked = append(g.parked, t)
		return false
	default:
		g.running++
	}
	return true
}

// leaveLocked follows the run of a task that was admitted.
func (g *Group) leaveLocked() {
	if g == nil {
		return
	}
	g.running--
	if g.running == 0 && g.holds > 0 {
		g.runner.idle.Broadcast()
	}
}

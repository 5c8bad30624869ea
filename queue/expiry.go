package queue

import "github.com/cairnmq/cairnmq/dlx"

// expire discards what has run out at the head of each lane, and among the
// returned. The rest of what has run out arrives by a Read.
func (q *Queue) expire(now int64) {
	for _, l := range q.lanes {
		q.expireIn(l, now)
	}
	if q.keys != nil {
		q.expireLines(now)
	}
}

func (q *Queue) expireIn(l *lane, now int64) {
	if q.isStill() { // What was purged must not become a dead letter.
		return
	}
	for l.nextReturnedDeadline() <= now && q.mayDiscard() {
		q.discard(q.takeReturned(l, l.returned.byDeadline.First()), dlx.Expired)
	}
	for l.HeadExpired(now) && q.mayDiscard() {
		m, ref, ok := l.Head()
		if !ok {
			break
		}
		q.takeHead(l, m, ref)
		q.discard(ref, dlx.Expired)
	}
	if q.settings.rules.Retention > 0 {
		q.dropOutlived(l, now)
	}
}

// trim drops the oldest messages of the lowest priority until the queue is within its limits.
func (q *Queue) trim() {
	if q.settings.overflow != dropHead || q.isStill() {
		return
	}
	count, bytes := q.Ready()
	for (count > q.settings.maxLength || bytes > q.settings.maxBytes) && q.mayDiscard() {
		l := q.laneToTrim()
		m, ref, ok := l.first()
		if !ok {
			q.touchIfLine(l.Lane)
			return
		}
		q.takeFirst(l, m, ref)
		q.discard(ref, dlx.MaxLen)
		count, bytes = count-1, bytes-ref.BodySize()
	}
}

// laneToTrim returns the lane or the line with the oldest ready message in the lowest priority that has one.
func (q *Queue) laneToTrim() (chosen *lane) {
	for _, l := range q.lanes {
		if l.readyCount() > 0 && (chosen == nil || chosen.Number()&^dueRetryBit != l.Number()) {
			chosen = l
		}
	}
	if q.keys == nil || q.keys.parked.ready == 0 {
		return chosen
	}
	oldest := q.keys.byAge.First()
	if chosen == nil || oldest.Number() < chosen.Number()&^dueRetryBit ||
		oldest.Number() == chosen.Number() && oldest.age.number < chosen.firstSequence() {
		return &oldest.lane
	}
	return chosen
}

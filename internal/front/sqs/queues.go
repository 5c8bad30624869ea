package sqs

import "encoding/base64"

type queueURLReply struct {
	QueueURL string `json:"QueueUrl"`
}

type createQueue struct {
	QueueName  string
	Attributes map[string]string
	Tags       map[string]string `json:"tags"`
}

func (r *createQueue) run(c *call) (any, error) {
	if err := c.session.Attributes.Create(r.QueueName, r.Attributes, r.Tags); err != nil {
		return nil, err
	}
	return queueURLReply{c.urlOf(r.QueueName)}, nil
}

type getQueueURL struct{ QueueName string }

func (r *getQueueURL) run(c *call) (any, error) {
	if r.QueueName == "" {
		return nil, missing("QueueName")
	}
	if _, err := c.session.Attributes.Get(r.QueueName); err != nil {
		return nil, err
	}
	return queueURLReply{c.urlOf(r.QueueName)}, nil
}

type deleteQueue struct{ onQueue }

func (r *deleteQueue) run(c *call) (any, error) {
	name, _, err := r.find(c)
	if err != nil {
		return nil, err
	}
	const ifUnused, ifEmpty = false, false
	_, err = c.session.Topology.DeleteQueue(name, ifUnused, ifEmpty)
	return emptyReply{}, err
}

type purgeQueue struct{ onQueue }

func (r *purgeQueue) run(c *call) (any, error) {
	name, _, err := r.find(c)
	if err != nil {
		return nil, err
	}
	_, err = c.session.Visibility.Purge(name)
	return emptyReply{}, err
}

// paging is the part of a request that asks for a page of queues. A token is the last name of the page before.
type paging struct {
	MaxResults *int64
	NextToken  string
}

func (p paging) list(c *call, find func(after string, limit int) (names []string, more bool, err error)) (urls []string, nextToken string, _ error) {
	const most = 1000
	limit, err := inRange("MaxResults", p.MaxResults, most, 1, most)
	if err != nil {
		return nil, "", err
	}
	after, err := base64.RawURLEncoding.DecodeString(p.NextToken)
	if err != nil {
		return nil, "", invalidValue("NextToken", p.NextToken, "No list has returned it")
	}
	names, more, err := find(string(after), int(limit))
	if err != nil {
		return nil, "", err
	}
	urls = make([]string, len(names))
	for i, name := range names {
		// One by one, since the caller has chosen the host, which may be long.
		urls[i] = c.urlOf(name)
		if err := c.memory.Grow(int64(len(urls[i]))); err != nil {
			return nil, "", err
		}
	}
	if more && p.MaxResults != nil {
		nextToken = base64.RawURLEncoding.EncodeToString([]byte(names[len(names)-1]))
	}
	return urls, nextToken, nil
}

type listQueues struct {
	paging
	QueueNamePrefix string
}

func (r *listQueues) run(c *call) (any, error) {
	urls, nextToken, err := r.list(c, func(after string, limit int) ([]string, bool, error) {
		return c.session.Attributes.List(r.QueueNamePrefix, after, limit)
	})
	return struct {
		URLs      []string `json:"QueueUrls,omitempty"`
		NextToken string   `json:",omitempty"`
	}{urls, nextToken}, err
}

type listDeadLetterSources struct {
	onQueue
	paging
}

func (r *listDeadLetterSources) run(c *call) (any, error) {
	name, _, err := r.find(c)
	if err != nil {
		return nil, err
	}
	urls, nextToken, err := r.list(c, func(after string, limit int) ([]string, bool, error) {
		return c.session.Attributes.DeadLetterSources(name, after, limit)
	})
	return struct {
		URLs      []string `json:"queueUrls"`
		NextToken string   `json:",omitempty"`
	}{urls, nextToken}, err
}

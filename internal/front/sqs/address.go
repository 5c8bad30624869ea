package sqs

import (
	"net/url"
	"strings"

	"github.com/cairnmq/cairnmq/internal/attribute"
	"github.com/cairnmq/cairnmq/internal/base/fault"
)

// account is in every URL and ARN that goes out. Of one that comes in only the queue's name counts, so those that a program has from Amazon go on working.
const account = "000000000000"

// onQueue is the part of a request that names its queue.
type onQueue struct {
	QueueURL string `json:"QueueUrl"`
}

// find returns the queue's name and attributes. Each action calls it first, since a missing queue is the error that counts.
func (q onQueue) find(c *call) (name string, _ attribute.Set, _ error) {
	name, err := nameInURL(q.QueueURL)
	if err != nil {
		return "", attribute.Set{}, err
	}
	set, err := c.session.Attributes.Get(name)
	return name, set, err
}

// nameInURL also takes a bare name, as SQS does.
func nameInURL(queueURL string) (string, error) {
	if queueURL == "" {
		return "", missing("QueueUrl")
	}
	if isName(queueURL, fault.MaxNameLength, "-_.") {
		return queueURL, nil
	}
	if parsed, err := url.Parse(queueURL); err == nil {
		path := strings.Trim(parsed.EscapedPath(), "/")
		if path == "" && parsed.Host != "" {
			return "", errNoQueue
		}
		if last := strings.LastIndexByte(path, '/'); last >= 0 {
			return url.PathUnescape(path[last+1:]) // EscapedPath is always valid
		}
	}
	return "", invalidAddress.errorf("The address %.200s is not valid for this endpoint. A queue's URL ends in /%s/NAME.", queueURL, account)
}

// urlOf escapes the name, since one that AMQP has declared may have any characters.
func (c *call) urlOf(name string) string {
	base := c.PublicURL
	switch {
	case base != "":
	case c.request.TLS != nil:
		base = "https://" + c.request.Host
	default:
		base = "http://" + c.request.Host
	}
	return base + "/" + account + "/" + url.PathEscape(name)
}

func (c *call) arnOf(name string) string {
	return "arn:aws:sqs:" + c.region + ":" + account + ":" + name
}

func nameInARN(parameter, arn string) (string, error) {
	if arn == "" {
		return "", missing(parameter)
	}
	name, valid := attribute.QueueOfARN(arn)
	if !valid {
		return "", invalidValue(parameter, arn, "It is not the ARN of a queue")
	}
	return name, nil
}

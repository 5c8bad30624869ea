package awssdk

import (
	"context"
	"crypto/rand"
	"os"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"gocloud.dev/pubsub"
	"gocloud.dev/pubsub/awssnssqs"
	"gocloud.dev/pubsub/batcher"
	"gocloud.dev/pubsub/driver"
	"gocloud.dev/pubsub/drivertest"
)

func TestGocloudsConformanceSuite(t *testing.T) {
	drivers := sqsDrivers{connect(t)}
	drivertest.RunConformanceTests(t, func(context.Context, *testing.T) (drivertest.Harness, error) { return drivers, nil }, nil)
}

// sqsDrivers gives the suite the drivers of package awssnssqs. That exports them only wrapped in a Topic or a
// Subscription, so they are caught on their way into pubsub's constructors, which are variables.
type sqsDrivers struct{ client *sqs.Client }

// queueTopic remembers its queue, which is also that of its subscription.
type queueTopic struct {
	driver.Topic
	url string
}

func (d sqsDrivers) topic(ctx context.Context, url string) driver.Topic {
	caught, wrap := queueTopic{url: url}, pubsub.NewTopic
	defer func() { pubsub.NewTopic = wrap }()
	pubsub.NewTopic = func(topic driver.Topic, _ *batcher.Options) *pubsub.Topic {
		caught.Topic = topic
		return nil
	}
	awssnssqs.OpenSQSTopic(ctx, d.client, url, nil)
	return caught
}

func (d sqsDrivers) subscription(ctx context.Context, url string) (caught driver.Subscription) {
	wrap := pubsub.NewSubscription
	defer func() { pubsub.NewSubscription = wrap }()
	pubsub.NewSubscription = func(subscription driver.Subscription, _, _ *batcher.Options) *pubsub.Subscription {
		caught = subscription
		return nil
	}
	awssnssqs.OpenSubscription(ctx, d.client, url, nil)
	return caught
}

func missingQueueURL() string { return os.Getenv("AWS_ENDPOINT_URL") + "/000000000000/missing" }

// leaveBehind stands for a clean-up, since the broker and its queues go when the test ends.
func leaveBehind() {}

func (d sqsDrivers) CreateTopic(ctx context.Context, _ string) (driver.Topic, func(), error) {
	queue, err := d.client.CreateQueue(ctx, &sqs.CreateQueueInput{QueueName: new(rand.Text())})
	if err != nil {
		return nil, nil, err
	}
	return d.topic(ctx, *queue.QueueUrl), leaveBehind, nil
}

func (d sqsDrivers) CreateSubscription(ctx context.Context, topic driver.Topic, _ string) (driver.Subscription, func(), error) {
	return d.subscription(ctx, topic.(queueTopic).url), leaveBehind, nil
}

func (d sqsDrivers) MakeNonexistentTopic(ctx context.Context) (driver.Topic, error) {
	return d.topic(ctx, missingQueueURL()), nil
}

func (d sqsDrivers) MakeNonexistentSubscription(ctx context.Context) (driver.Subscription, func(), error) {
	return d.subscription(ctx, missingQueueURL()), leaveBehind, nil
}

func (sqsDrivers) MaxBatchSizes() (sends, acks int)    { return 10, 10 }
func (sqsDrivers) SupportsMultipleSubscriptions() bool { return false }
func (sqsDrivers) Close()                              {}

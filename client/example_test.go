package client_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"time"

	"github.com/cairnmq/cairnmq/client"
)

func Example() {
	url, stopBroker := exampleBroker() // such as amqp://guest:guest@127.0.0.1:5672/
	defer stopBroker()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	c, err := client.Dial(ctx, url)
	check(err)
	defer func() { _ = c.Close() }()
	check(c.Declare(ctx, client.Topology{
		Exchanges: []client.Exchange{{Name: "shop", Type: "topic"}},
		Queues: []client.Queue{
			{Name: "mail", Retry: client.Retry{Min: time.Second, Max: time.Hour}, MaxDeliveries: 10, DeadLetterKey: "mail-failed"},
			{Name: "mail-failed"},
		},
		Bindings: []client.Binding{{Exchange: "shop", Queue: "mail", Key: "order.*"}},
	}))
	check(c.Publish(ctx, "shop", "order.paid", client.Message{Body: []byte("1001")}))

	check(c.Consume(ctx, "mail", func(_ context.Context, d *client.Delivery) error {
		fmt.Printf("%s: %s\n", d.RoutingKey, d.Body)
		stop()
		return nil
	}, client.WithConcurrency(8)))
	// Output: order.paid: 1001
}

func ExampleClient_Cancel() {
	c, done := exampleClient("reminders")
	defer done()
	ctx := context.Background()

	check(c.Publish(ctx, "", "reminders", client.Message{ID: "order-1001", Delay: 30 * time.Minute}))
	n, err := c.Cancel(ctx, "", "order-1001")
	check(err)
	fmt.Println("cancelled", n)
	// Output: cancelled 1
}

func ExampleRecurrence() {
	c, done := exampleClient("reports")
	defer done()
	ctx := context.Background()

	nightly := client.Message{Name: "sales", Recurrence: client.Recurrence{Cron: "30 2 * * *", Zone: "Europe/Berlin"}}
	for range 3 { // as three replicas of a service would
		check(c.Publish(ctx, "", "reports", nightly))
	}
	n, err := c.CancelMatching(ctx, "", client.Match{Name: "sales", RoutingKey: "reports"})
	check(err)
	fmt.Println("cancelled", n)
	// Output: cancelled 1
}

func ExampleClient_Receive() {
	c, done := exampleClient("videos")
	defer done()
	ctx := context.Background()
	check(c.Publish(ctx, "", "videos", client.Message{Body: []byte("intro.mp4")}))

	leases, err := c.Receive(ctx, "videos", 10, time.Minute)
	check(err)
	for _, lease := range leases {
		check(lease.Extend(ctx, time.Hour))
		fmt.Printf("encoding %s\n", lease.Body)
		check(lease.Ack(ctx))
	}
	// Output: encoding intro.mp4
}

func ExampleClient_Request() {
	c, done := exampleClient("shout")
	defer done()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	go func() {
		_ = c.Consume(ctx, "shout", func(ctx context.Context, d *client.Delivery) error {
			return c.Reply(ctx, d, client.Message{Body: bytes.ToUpper(d.Body)})
		})
	}()

	reply, err := c.Request(ctx, "", "shout", client.Message{Body: []byte("hello")})
	check(err)
	fmt.Printf("%s\n", reply.Body)
	// Output: HELLO
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

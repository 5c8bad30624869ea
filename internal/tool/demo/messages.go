package demo

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

type order struct {
	Number     int    `json:"order"`
	Customer   string `json:"customer"`
	Region     string `json:"region"`
	Items      []item `json:"items"`
	TotalCents int    `json:"total_cents"`
}

type item struct {
	Name       string `json:"name"`
	Quantity   int    `json:"quantity"`
	PriceCents int    `json:"price_cents"`
}

var (
	// regulars place a fifth of the orders, so their messages often wait for each other.
	regulars  = []string{"alpine-club", "camp-supplies", "hill-guides", "scout-troop", "trek-tours"}
	regions   = []string{"eu", "us", "us", "apac"}
	catalogue = []item{
		{Name: "Trail map", PriceCents: 1200},
		{Name: "Wool socks", PriceCents: 1850},
		{Name: "Compass", PriceCents: 2900},
		{Name: "Head torch", PriceCents: 4500},
		{Name: "Rain jacket", PriceCents: 13900},
	}
)

func newOrder(number int) order {
	o := order{Number: number, Customer: fmt.Sprintf("customer-%04d", rand.N(10000)), Region: regions[rand.N(len(regions))]}
	if rand.N(5) == 0 {
		o.Customer = regulars[rand.N(len(regulars))]
	}
	for _, i := range rand.Perm(len(catalogue))[:1+rand.N(3)] {
		bought := catalogue[i]
		bought.Quantity = 1 + rand.N(2)
		o.Items = append(o.Items, bought)
		o.TotalCents += bought.Quantity * bought.PriceCents
	}
	return o
}

// message is a publish that is ready to go.
type message struct {
	exchange, key string
	amqp.Publishing
}

func send(ch *amqp.Channel, messages ...message) (err error) {
	for _, m := range messages {
		err = errors.Join(err, ch.Publish(m.exchange, m.key, false, false, m.Publishing))
	}
	return err
}

func (o order) message(exchange, key, kind string) message {
	body, _ := json.Marshal(o) // it holds only numbers and strings
	return message{exchange, key, amqp.Publishing{
		MessageId: fmt.Sprintf("%s-order-%d", kind, o.Number), AppId: "shop", Timestamp: time.Now(),
		DeliveryMode: amqp.Persistent, ContentType: "application/json", Body: body,
	}}
}

// event says that the order was placed, or paid.
func (o order) event(what string) message {
	m := o.message("orders", "order."+what+"."+o.Region, what)
	m.Headers = amqp.Table{"x-partition-key": o.Customer}
	return m
}

// eventFor is an event that goes to one queue alone.
func (o order) eventFor(queue, what string) message {
	m := o.event(what)
	m.exchange, m.key = "", queue
	return m
}

// settlement ends a delivery with the outcome retry or reject, and says why.
func settlement(d amqp.Delivery, outcome, why string) message {
	return message{"amq.settle", outcome, amqp.Publishing{Headers: amqp.Table{"x-delivery-tag": int64(d.DeliveryTag), "x-error": why}}}
}

// misspelt has a key that no binding matches.
func (o order) misspelt() message {
	return o.message("orders", "orders.refunded."+o.Region, "refunded")
}

// timeout is due within six hours, and more often soon than late.
func (o order) timeout() message {
	const soonest, spread = 30 * time.Second, 6 * time.Hour
	delay := soonest + time.Duration(math.Pow(rand.Float64(), 3)*float64(spread))
	m := o.message("orders", "payment.timeout", "timeout")
	m.Headers = amqp.Table{"x-deliver-in": delay.Milliseconds()}
	return m
}

// reminder is named for its customer, so each visit moves it to half an hour later.
func reminder(customer string) message {
	return message{"", "reminders", amqp.Publishing{
		Headers:      amqp.Table{"x-schedule-name": "cart-" + customer, "x-deliver-in": (30 * time.Minute).Milliseconds()},
		DeliveryMode: amqp.Persistent, ContentType: "text/plain", Body: []byte("Your cart is waiting, " + customer),
	}}
}

// recurringJobs may be sent any number of times: each has a name, and keeps its next run.
func recurringJobs() []message {
	job := func(body string, headers amqp.Table) message {
		return message{"", "reports", amqp.Publishing{Headers: headers, DeliveryMode: amqp.Persistent, ContentType: "text/plain", Body: []byte(body)}}
	}
	return []message{
		job("Add up the day's sales", amqp.Table{"x-schedule-name": "nightly-sales", "x-schedule-cron": "30 2 * * *", "x-schedule-zone": "Europe/Berlin"}),
		job("Count the stock", amqp.Table{"x-schedule-name": "stock-check", "x-schedule-every": time.Minute.Milliseconds()}),
	}
}

// label has a binary body.
func (o order) label() message {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = fmt.Fprintf(packer, "Order %d\nTo %s (%s)\n", o.Number, o.Customer, o.Region) // a buffer takes all
	_ = packer.Close()
	m := o.message("documents", "", "label")
	m.ContentType, m.Body = "application/gzip", packed.Bytes()
	m.Headers = amqp.Table{"kind": "label", "region": o.Region}
	return m
}

package mqtt

import (
	"strconv"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestUserPropertiesNameAMessageAndMakeItRecur(t *testing.T) {
	f := harness.FleetOf5(t)
	d := f.Guest().Subscribe(1, "t")
	publish := func(body string, pairs ...string) {
		properties := paho.UserProperties{{Key: "x-schedule-name", Value: "n"}}
		for i := 0; i < len(pairs); i += 2 {
			properties.Add(pairs[i], pairs[i+1])
		}
		d.Accepted(&paho.Publish{Topic: "t", QoS: 1, Payload: []byte(body), Properties: &paho.PublishProperties{User: properties}})
	}
	publish("replaced", "x-deliver-in", strconv.Itoa(harness.Never))
	publish("dropped", "x-schedule-mode", "keep")
	publish("run", "x-schedule-every", "60000", "x-deliver-in", "1")
	properties := d.Want("t run 1").Properties.User
	harness.Equal(t, "properties", []any{len(properties), properties[0].Key}, []any{1, "x-scheduled-at"})

	will := harness.MQTTLogin{Will: &paho.WillMessage{Topic: "t"}, More: func(c *paho.Connect, _ *paho.ClientConfig) {
		c.WillProperties = &paho.WillProperties{User: paho.UserProperties{{Key: "x-schedule-name", Value: "n"}}}
	}}
	harness.Equal(t, "a will with a name is refused", f.Try(will).Code != 0, true)
}

package mqtt

import (
	"net/http"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// Every password is "secret", under a hash that is quick to check.
const deviceDefinitions = `{
	"vhosts": [{"name": "/"}, {"name": "shop"}],
	"users": [
		{"name": "device", "password_hash": "c2FsdL7ekDhtRQzqi3e4IviIcGXk5avxMsL53M/Mf71Mul41", "hashing_algorithm": "rabbit_password_hashing_sha256", "tags": []},
		{"name": "reader", "password_hash": "c2FsdL7ekDhtRQzqi3e4IviIcGXk5avxMsL53M/Mf71Mul41", "hashing_algorithm": "rabbit_password_hashing_sha256", "tags": []},
		{"name": "writer", "password_hash": "c2FsdL7ekDhtRQzqi3e4IviIcGXk5avxMsL53M/Mf71Mul41", "hashing_algorithm": "rabbit_password_hashing_sha256", "tags": []}
	],
	"permissions": [
		{"user": "device", "vhost": "/", "configure": "^mqtt-subscription-.*", "write": "^(amq\\.topic|mqtt-subscription-.*)$", "read": "^(amq\\.topic|mqtt-subscription-.*)$"},
		{"user": "reader", "vhost": "/", "configure": "", "write": "", "read": "^amq\\.topic$"},
		{"user": "writer", "vhost": "/", "configure": "", "write": "^amq\\.topic$", "read": ""},
		{"user": "reader", "vhost": "shop", "configure": "", "write": ".*", "read": ".*"}
	],
	"topic_permissions": [
		{"user": "device", "vhost": "/", "exchange": "amq.topic", "write": "^devices\\.{client_id}\\..*", "read": "^devices\\.{client_id}\\..*"}
	]
}`

func eachPahoWithUsers(t *testing.T, test func(*testing.T, harness.Fleet), flags ...string) {
	harness.EachPaho(t, func(t *testing.T, f harness.Fleet) {
		f.Console(t).Run("definitions import", harness.FileOf(t, deviceDefinitions))
		test(t, f)
	}, flags...)
}

func TestMQTTLogins(t *testing.T) {
	eachPahoWithUsers(t, func(t *testing.T, f harness.Fleet) {
		for as, code := range map[string]byte{
			harness.Nobody: f.Code(5, 0x87), "reader wrong": f.Code(4, 0x86), "stranger secret": f.Code(4, 0x86), "reader ": f.Code(4, 0x86),
			"shop:writer secret": f.Code(5, 0x87), "absent:reader secret": f.Code(5, 0x87), "/:reader secret": 0,
		} {
			harness.Equal(t, "code for "+as, f.Try(harness.MQTTLogin{As: as}).Code, code)
		}
		inShop, inDefault := f.Join(harness.MQTTLogin{ID: "same", As: "shop:reader secret"}).Subscribe(1, "#"), f.Join(harness.MQTTLogin{ID: "same"}).Subscribe(1, "#")
		inShop.Publish(1, "t", "shop")
		inDefault.Publish(1, "t", "default")
		inShop.Publish(1, "t", "end")
		inShop.Want("t shop 1", "t end 1")
		inDefault.Want("t default 1")
	})
}

func TestMQTTAnonymousClientsActAsTheNamedUser(t *testing.T) {
	eachPahoWithUsers(t, func(t *testing.T, f harness.Fleet) {
		d := f.Join(harness.MQTTLogin{As: harness.Nobody}).Subscribe(1, "t")
		f.Guest().Publish(1, "t", "a")
		d.Want("t a 1")
		d.WantForbidden("t")
		harness.Equal(t, "code for a wrong password", f.Try(harness.MQTTLogin{As: "reader wrong"}).Code, f.Code(4, 0x86))
	}, "--mqtt-anonymous-user", "reader")
}

func TestMQTTTakeoverIsOnlyForTheSameUser(t *testing.T) {
	eachPahoWithUsers(t, func(t *testing.T, f harness.Fleet) {
		login, intruder := harness.MQTTLogin{ID: "meter", Persistent: true}, harness.MQTTLogin{ID: "meter", As: "reader secret"}
		first := f.Join(login).Subscribe(1, "t")
		harness.Equal(t, "code for another user", f.Try(intruder).Code, f.Code(5, 0x87))
		first.Publish(1, "t", "a")
		first.Want("t a 1")
		f.WantInSessions(0)
		second := f.Join(login)
		first.WantEnded(0x8e)
		second.Leave()
		f.WantConnections(0)
		harness.Equal(t, "code for another user, with the client away", f.Try(intruder).Code, f.Code(5, 0x87))
		f.Guest().Publish(1, "t", "b")
		f.Join(login).Want("t b 1")
	})
}

func TestMQTTPermissions(t *testing.T) {
	eachPahoWithUsers(t, func(t *testing.T, f harness.Fleet) {
		watcher := f.Join(harness.MQTTLogin{As: "reader secret"}).Subscribe(1, "#")
		writer := f.Join(harness.MQTTLogin{As: "writer secret"})
		harness.Equal(t, "code without read", writer.TrySubscribe("t", 1), f.Code(0x80, 0x87))
		f.Join(harness.MQTTLogin{As: "reader secret"}).WantForbidden("t")

		for _, id := range []string{"d1", "d.1"} {
			d := f.Join(harness.MQTTLogin{ID: id, As: "device secret"}).Subscribe(1, "devices/"+id+"/#")
			for _, filter := range []string{"#", "devices/+/state", "devices/d2/#", "$share/g/devices/d2/#", "devices/d/1/#"} {
				harness.Equal(t, "code for "+filter, d.TrySubscribe(filter, 1), f.Code(0x80, 0x87))
			}
			d.Publish(1, "devices/"+id+"/state", "on")
			d.Want("devices/" + id + "/state on 1")
			watcher.Want("devices/" + id + "/state on 1")
			d.WantForbidden("devices/d2/state")
		}
		for id, filter := range map[string]string{"+": "devices/+/#", "*": "devices/+/#", "d1/state": "devices/d1/state/#", "d.*": "devices/d1/#"} {
			harness.Equal(t, "code for client id "+id, f.Join(harness.MQTTLogin{ID: id, As: "device secret"}).TrySubscribe(filter, 1), f.Code(0x80, 0x87))
		}
		foreignWill := harness.MQTTLogin{ID: "d3", As: "device secret", Will: &paho.WillMessage{Topic: "devices/d2/state"}}
		harness.Equal(t, "code for a will in another's topic", f.Try(foreignWill).Code, f.Code(5, 0x87))
		writer.Publish(1, "end", "x")
		watcher.Want("end x 1")
	})
}

func TestMQTTSessionsFollowChangesOfPermission(t *testing.T) {
	eachPahoWithUsers(t, func(t *testing.T, f harness.Fleet) {
		away := harness.MQTTLogin{ID: "away", As: "reader secret", Persistent: true}
		f.Join(away).Subscribe(1, "t").Leave()
		f.WantConnections(0)
		reader, writer := f.Join(harness.MQTTLogin{As: "reader secret"}).Subscribe(1, "t"), f.Join(harness.MQTTLogin{As: "writer secret"})
		writer.Publish(1, "other", "x")
		f.Console(t).Run("definitions import", harness.FileOf(t, `{"permissions": [
			{"user": "reader", "vhost": "/", "configure": "", "write": "", "read": ""},
			{"user": "writer", "vhost": "/", "configure": "", "write": "", "read": ""}
		]}`))
		reader.WantEnded(0x87)
		writer.WantForbidden("t")
		f.Guest().Publish(1, "t", "no longer theirs")
		f.WantInSessions(0)

		back := f.Join(away)
		status, _ := f.Request(t, http.MethodDelete, "/api/users/reader", "guest", "guest")
		harness.Equal(t, "status", status, http.StatusNoContent)
		back.WantEnded(0x98)
		harness.Equal(t, "resumed by another user", f.Join(harness.MQTTLogin{ID: "away", Persistent: true}).Resumed, false)
	})
}

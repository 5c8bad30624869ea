package mqtt

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestMosquittoClientsUseSessionsAndRetainedMessages(t *testing.T) {
	eachMosquitto(t, func(t *testing.T, m mosquitto) {
		const session = "sub -i meter -c -q 2 -t a/+ -t $share/g/jobs"
		m.run(session + " -E")
		m.WantConnections(0)
		c := m.Connect(t)
		c.Must(c.DeclareQueue("worker", harness.Traits{}))
		c.Bind("worker", "amq.topic", "a.*")
		m.run("pub -t a/v1.2 -m one -q 1")
		m.run("pub -t jobs -m two -q 1")
		m.run("pub -t state/* -m on -q 1 -r")
		m.run("pub -t a/* -m three -q 2")
		m.Restart(t, syscall.SIGKILL)
		m.run(session+" -C 3", "a/v1.2 one 1 0", "jobs two 1 0", "a/* three 2 0")
		m.run("sub -t +/+ -C 1", "state/* on 0 1")
		m.Connect(t).WantQueue("worker", "one", "three")
	})
}

func TestMosquittoClientsLeaveWills(t *testing.T) {
	eachMosquitto(t, func(t *testing.T, m mosquitto) {
		watcher := m.Guest().Subscribe(2, "#")
		m.run("pub -t live -m x")
		watcher.Want("live x 0")
		m.run("pub -t live -m y -q 1 --will-topic polite --will-payload x")
		watcher.Want("live y 1")
		m.listen("sub --will-topic gone --will-payload x --will-qos 2").kill()
		watcher.Want("gone x 2")
	})
}

func TestMosquittoClientsCarryPropertiesOverTLS(t *testing.T) {
	needMosquitto(t)
	b := harness.Secured(t, "--mqtts", harness.AnyPort)
	m := mosquitto{harness.Fleet{Broker: b.Broker, T: t, Version: 5}, "mqttv5", "mqtts"}
	trust := " --cafile " + b.Authority.CertFile
	m.run("pub -t t -m x -q 2 -r -D publish content-type a/b -D publish response-topic r/v1.2 -D publish correlation-data 42 -D publish user-property k v" + trust)
	m.run("sub -t t -q 2 -C 1 -D subscribe subscription-identifier 7 -D connect receive-maximum 1 -F %p,%C,%R,%D,%P,%S"+trust, "x,a/b,r/v1.2,42,k:v,7")
}

func TestMosquittoClientsMatchWhatMQTTSaysAtTheLowerQoS(t *testing.T) {
	eachMosquitto(t, func(t *testing.T, m mosquitto) {
		wild, plain := m.listen("sub -q 1 -t +/+ -t $end"), m.listen("sub -q 0 -t a/* -t a.b -t $SYS/# -t $end")
		for i, topic := range strings.Fields("a/b a.b a/* a/b.c a/b/c $SYS/a $end") {
			m.run(fmt.Sprint("pub -m x -t ", topic, " -q ", 1+i%2))
		}
		wild.want("a/b x 1 0", "a/* x 1 0", "a/b.c x 1 0", "$end x 1 0")
		plain.want("a.b x 0 0", "a/* x 0 0", "$SYS/a x 0 0", "$end x 0 0")
		down := m.listen("sub -q 2 -t down/+")
		m.Connect(t).MustPublish("amq.topic", "down.v1/2", harness.Persistent("a"))
		down.want("down/v1.2 a 2 0")
	})
}

func TestMosquittoClientsShareASubscription(t *testing.T) {
	eachMosquitto(t, func(_ *testing.T, m mosquitto) {
		first, second := m.listen("sub -q 1 -t $share/g/jobs"), m.listen("sub -q 1 -t $share/g/jobs")
		for i, member := range []subscriber{second, first, second} {
			m.WantInSessions(0)
			m.run(fmt.Sprint("pub -t jobs -q 1 -m ", i))
			member.want(fmt.Sprint("jobs ", i, " 1 0"))
		}
	})
}

func TestMosquittoClientsUnsubscribeAndMeetTheOfflineLimit(t *testing.T) {
	eachMosquitto(t, func(t *testing.T, m mosquitto) {
		m.run("sub -i meter -c -q 1 -t a -t b -E")
		m.says("sub -i meter -c -q 1 -t c -U b -W 1 -d", "received UNSUBACK")
		m.WantConnections(0)
		for _, topic := range []string{"b", "a", "a", "a"} {
			m.run("pub -q 1 -m x -t " + topic)
		}
		m.WantSeries(t, `cairnmq_messages_dropped_total{cause="maxlen"} 1`)
		m.run("sub -i meter -c -q 1 -t a -C 2", "a x 1 0", "a x 1 0")
	}, "--mqtt-offline-messages", "2")
}

func TestMosquittoClientsLogInAndKeepToTheirRights(t *testing.T) {
	eachMosquitto(t, func(t *testing.T, m mosquitto) {
		m.Console(t).Run("definitions import", harness.FileOf(t, deviceDefinitions))
		m.says("pub -t t -m x -u guest -P wrong", "bad user name or password")
		m.says("pub -t t -m x anonymously", "not authori")
		m.run("pub -t t -m shop -q 1 -r -u shop:reader -P secret")
		m.run("sub -t t -C 1 -u shop:reader -P secret", "t shop 0 1")

		const device = " -i d1 -u device -P secret"
		watcher := m.listen("sub -i watcher -q 1 -t #")
		m.says("sub -t devices/d2/# -E"+device, "denied")
		m.says("pub -t devices/d2/state -m x -q 1"+device, map[string]string{"mqttv311": "connection was lost", "mqttv5": "not authorized"}[m.protocol])
		m.says("pub -t devices/d1/state -m x -i watcher -u device -P secret", "not authori")
		m.run("pub -t devices/d1/state -m on -q 1" + device)
		watcher.want("devices/d1/state on 1 0")
	})
}

func TestMosquittoClientsMayBeAnonymousAndTakeOver(t *testing.T) {
	eachMosquitto(t, func(t *testing.T, m mosquitto) {
		first := m.listen("sub -i meter -c -q 1 -t t anonymously")
		m.WantInSessions(0)
		harness.Must(t, first.Process.Signal(syscall.SIGSTOP)) // or it would take the session back
		m.run("pub -t t -m a -q 1")
		m.says("sub -i meter -c -q 1 -t t -C 1", "t a 1 0")
		m.WantConnections(0)
	}, "--mqtt-anonymous-user", "guest")
}

func TestMosquittoClientsAreKeptAliveByTheirPings(t *testing.T) {
	eachMosquitto(t, func(t *testing.T, m mosquitto) {
		watcher := m.listen("sub -k 5 -t gone --will-topic gone --will-payload watcher --will-retain")
		start := time.Now()
		harness.Must(t, m.listen("sub -k 5 --will-topic gone --will-payload frozen").Process.Signal(syscall.SIGSTOP))
		watcher.want("gone frozen 0 0")
		harness.WantNoSooner(t, start, 7500)
	})
}

func TestMosquittoClientsOf5UseAliasesOptionsAndTheirOwnLimits(t *testing.T) {
	m := mosquittoOf5(t)
	small := m.listen("sub -q 1 -t t --retain-as-published -D connect maximum-packet-size 100")
	m.run("pub -t t -q 1 -m " + strings.Repeat("x", 93))
	// The repeats name the topic by its alias alone.
	m.says("pub -d -t t -m x -q 1 -r --repeat 2 -D publish topic-alias 64", "'(null)'")
	small.want("t x 1 1", "t x 1 1")

	const session = "sub -i meter -c -q 2 -t slow -D connect receive-maximum 1"
	m.run(session + " -E")
	m.run("pub -t slow -m x -q 2 --repeat 3")
	var steps []string
	for line := range strings.Lines(m.says(session + " -C 3 -d")) {
		if strings.Contains(line, "received PUBLISH") || strings.Contains(line, "sending PUBCOMP") {
			steps = append(steps, strings.Fields(line)[3])
		}
	}
	harness.Equal(t, "with room for one", strings.Join(steps[:5], " "), "PUBLISH PUBCOMP PUBLISH PUBCOMP PUBLISH")
}

func TestMosquittoClientsOf5GetReasonCodes(t *testing.T) {
	m := mosquittoOf5(t, "--max-message-size", "1KiB")
	c := m.Connect(t)
	c.Bind(c.QueueWith(harness.Traits{Args: harness.Limit(0, "reject-publish")}), "amq.topic", "full")
	m.says("pub -d -q 1 -m x -t nobody", "RC:16")
	m.says("pub -q 1 -m x -t full", "Quota exceeded")
	m.says("pub -d -q 1 -m x -t "+strings.Repeat("x", 256), "RC:16")
	m.says("pub -d -q 1 -t t -m "+strings.Repeat("x", 1025), "DISCONNECT (149)")
	m.says("pub -t t -m x -D connect authentication-method other", "Bad authentication method")
}

func TestMosquittoClientsOf5SeeTimeDelayWillsAndEndMessagesAndSessions(t *testing.T) {
	m := mosquittoOf5(t)
	watcher := m.listen("sub -t gone")
	m.run("sub -i brief -c -x 1 -q 1 -t t -E")
	m.run("sub -i meter -c -x 600 -q 1 -t t -E")
	m.WantConnections(1)
	m.run("pub -t t -q 1 -m stale -D publish message-expiry-interval 1")
	m.run("pub -t t -q 1 -m fresh")
	doomed, start := m.listen("sub -i doomed -c -x 600 --will-topic gone --will-payload x -D will will-delay-interval 2"), time.Now()
	doomed.kill()
	watcher.want("gone x 0 0")
	harness.WantNoSooner(t, start, 2000)
	m.WantSeries(t, `cairnmq_mqtt_sessions{vhost="/"} 3`)
	m.run("sub -i meter -c -x 600 -q 1 -t t -C 1", "t fresh 1 0")
}

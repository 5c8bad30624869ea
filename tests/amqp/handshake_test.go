package amqp

import (
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestStartOffersVersionMechanismsAndLocale(t *testing.T) {
	start := harness.Connect(t).Dial().Greet()
	harness.Equal(t, "version", start.Take(2), []byte{0, 9})
	start.LongString() // the server properties
	mechanisms := strings.Fields(start.LongString())
	slices.Sort(mechanisms)
	harness.Equal(t, "mechanisms", mechanisms, []string{"AMQPLAIN", "ANONYMOUS", "PLAIN"})
	harness.Equal(t, "locales", start.LongString(), "en_US")
}

func TestServerPropertiesHoldWhatClientsLookFor(t *testing.T) {
	properties := harness.Connect(t).Conn.Properties
	for _, name := range []string{"product", "version", "platform", "cluster_name", "copyright", "information"} {
		if text, _ := properties[name].(string); text == "" {
			t.Errorf("property %s is %#v, want some text", name, properties[name])
		}
	}
	capabilities, _ := properties["capabilities"].(amqp.Table)
	for _, name := range []string{
		"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify",
		"connection.blocked", "consumer_priorities", "authentication_failure_close", "per_consumer_qos",
		"direct_reply_to",
	} {
		harness.Equal(t, name, capabilities[name], true)
	}
}

func TestCairnMQAnswersAsRabbitMQAndGivesItsOwnNameBeside(t *testing.T) {
	harness.OnlyCairnMQ(t, "these properties are CairnMQ's own")
	properties := harness.Connect(t).Conn.Properties
	harness.Equal(t, "product", properties["product"], "RabbitMQ")
	harness.Equal(t, "version", properties["version"], "4.2.0")
	harness.Equal(t, "cairnmq_product", properties["cairnmq_product"], "CairnMQ")
	if version, _ := properties["cairnmq_version"].(string); version == "" {
		t.Errorf("cairnmq_version is %#v, want some text", properties["cairnmq_version"])
	}
}

func TestEveryOfferedMechanismLogsIn(t *testing.T) {
	for mechanism, response := range map[string]func(user, password string) []byte{
		"PLAIN":     harness.PlainResponse,
		"AMQPLAIN":  harness.AmqplainResponse,
		"ANONYMOUS": func(string, string) []byte { return nil },
	} {
		t.Run(mechanism, func(t *testing.T) {
			w := harness.Connect(t).Dial()
			w.Authenticate(mechanism, response(w.URI.Username, w.URI.Password))
			w.Want(0, harness.ConnectionTune)
			w.Open(harness.UsualTuning, w.URI.Vhost)
			w.Want(0, harness.ConnectionOpenOk)
		})
	}
}

func TestBadCredentialsAreRefused(t *testing.T) {
	type row struct {
		mechanism string
		response  []byte
	}
	harness.Each(t, map[string]row{
		"wrong password":               {"PLAIN", harness.PlainResponse("guest", "wrong")},
		"unknown user":                 {"PLAIN", harness.PlainResponse("nobody", "guest")},
		"wrong password with AMQPLAIN": {"AMQPLAIN", harness.AmqplainResponse("guest", "wrong")},
	}, func(t *testing.T, r row) {
		w := harness.Connect(t).Dial()
		w.Authenticate(r.mechanism, r.response)
		w.WantConnectionClose(403, "Login was refused using authentication mechanism "+r.mechanism+"...")
	})
}

func TestUnknownMechanismEndsTheConnection(t *testing.T) {
	w := harness.Connect(t).Dial()
	w.Authenticate("TELEPATHY", nil)
	w.WantEnd()
}

func TestOpeningAChannelBeforeLoginEndsTheConnection(t *testing.T) {
	w := harness.Connect(t).Dial()
	w.Greet()
	w.Send(harness.ChannelOpen.On(1, ""))
	w.WantEnd()
}

func TestUnknownVhostIsRefused(t *testing.T) {
	harness.Each(t, map[string]string{"named": "nowhere", "empty": ""}, func(t *testing.T, vhost string) {
		w := harness.Connect(t).Dial()
		w.Login()
		w.Open(harness.UsualTuning, vhost)
		harness.Equal(t, "blamed method", w.WantConnectionClose(530, "vhost "+vhost+" not found"), harness.ConnectionOpen)
	})
}

func TestTuneOffersTheUsualLimits(t *testing.T) {
	harness.Equal(t, "offer", harness.Connect(t).Dial().Login(), harness.Tuning{ChannelMax: 2047, FrameMax: 131072, Heartbeat: 60})
}

func TestTuningOutsideTheOfferEndsTheConnection(t *testing.T) {
	harness.Each(t, map[string]harness.Tuning{
		"unlimited channels": {ChannelMax: 0, FrameMax: 131072},
		"too many channels":  {ChannelMax: 2048, FrameMax: 131072},
		"unlimited frames":   {ChannelMax: 2047, FrameMax: 0},
		"too large frames":   {ChannelMax: 2047, FrameMax: 131073},
		"too small frames":   {ChannelMax: 2047, FrameMax: 4095},
	}, func(t *testing.T, tune harness.Tuning) {
		w := harness.Connect(t).Dial()
		w.Login()
		w.Open(tune, w.URI.Vhost)
		w.WantEnd()
	})
}

func TestWrongProtocolHeaderIsAnsweredWithAHeader(t *testing.T) {
	type row struct{ sent, answerStarts string }
	harness.Each(t, map[string]row{
		"another revision": {"AMQP\x00\x00\x09\x02", harness.ProtocolHeader},
		// Which version to suggest to a stranger depends on which are spoken.
		"another protocol": {"GET / HT", "AMQP"},
	}, func(t *testing.T, r row) {
		w := harness.Connect(t).Dial()
		w.Send([]byte(r.sent))
		answer := make([]byte, len(harness.ProtocolHeader))
		harness.Must(t, harness.ErrOf(io.ReadFull(w.In, answer)))
		if !strings.HasPrefix(string(answer), r.answerStarts) {
			t.Fatalf("answer is %q, want a protocol header starting %q", answer, r.answerStarts)
		}
		w.WantHangUp()
	})
}

var briskTuning = harness.Tuning{ChannelMax: 2047, FrameMax: 131072, Heartbeat: 1}

func TestHeartbeatsAloneKeepAConnectionAlive(t *testing.T) {
	w := harness.Connect(t).TunedWire(briskTuning)
	// Long enough for a silent client to have been dropped.
	for start := time.Now(); time.Since(start) < 4*time.Second; {
		w.WantFrame(harness.FrameHeartbeat, 0)
		w.Send(harness.Frame(harness.FrameHeartbeat, 0, nil))
	}
	w.Sync(1)
}

func TestSilentClientIsDroppedWithoutACloseMethod(t *testing.T) {
	w := harness.Connect(t).TunedWire(briskTuning)
	w.WantFrame(harness.FrameHeartbeat, 0)
	w.WantHangUp()
}

func TestClientCloseIsAnswered(t *testing.T) {
	w := harness.Connect(t).Wire()
	w.Send(harness.ConnectionClose.On(0, 200, "goodbye", 0, 0))
	w.Want(0, harness.ConnectionCloseOk)
}

func TestRarelyUsedMethodsAreAnswered(t *testing.T) {
	w := harness.Connect(t).Wire()
	w.Send(harness.AccessRequest.On(1, "/data", harness.Bits()))
	harness.Equal(t, "ticket", w.Want(1, harness.AccessRequestOk).Number(2), 1)
	w.Send(harness.ChannelFlow.On(1, harness.Bits(1)))
	harness.Equal(t, "active", w.Want(1, harness.ChannelFlowOk).Number(1), 1)
	w.Send(harness.ConnectionUpdateSecret.On(0, harness.Long([]byte(w.URI.Password)), "refresh"))
	w.Want(0, harness.ConnectionUpdateSecretOk)
}

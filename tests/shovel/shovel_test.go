package shovel

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

const (
	parameter = "/api/parameters/shovel/%2F/s"
	status    = "/api/shovels/vhost/%2F/s"
)

// value is that of a shovel from the queue "from" to the queue "to".
func value(source, target string, more ...string) string {
	return fmt.Sprintf(`{"value": {"src-uri": %q, "src-queue": "from", "dest-uri": %q, "dest-queue": "to"%s}}`, source, target, strings.Join(append([]string{""}, more...), ", "))
}

// fill publishes the numbers from one on, and waits for their confirms.
func fill(c *harness.Client, queue string, from, count int) {
	c.T.Helper()
	for i := from; i < from+count-1; i++ {
		c.Must(c.Post("", queue, harness.Persistent(strconv.Itoa(i))))
	}
	c.Send(queue, strconv.Itoa(from+count-1))
}

// wantNumbers takes all numbers below a count, in order. One may come again after a failure.
func wantNumbers(c *harness.Client, queue string, count int) (repeats int) {
	c.T.Helper()
	deliveries, err := c.Consume(queue, "", true, false, false, false, nil)
	c.Must(err)
	for next := 0; next < count; {
		switch got, _ := strconv.Atoi(string(harness.Receive(c.T, deliveries).Body)); {
		case got > next:
			c.T.Fatalf("got %d, want %d", got, next)
		case got == next:
			next++
		default:
			repeats++
		}
	}
	return repeats
}

func TestKillingEachSideInTurnLosesNothing(t *testing.T) {
	harness.Each(t, map[string]int{"at the source": 0, "at the target": 1, "at a third broker": 2}, func(t *testing.T, runsAt int) {
		const rounds, each = 3, 4000
		first := harness.Private(t)
		brokers := []*harness.Broker{first, first.Another(t)}
		if runsAt == 2 {
			brokers = append(brokers, first.Another(t))
		}
		var cables []*harness.Cable
		var uris []string
		for _, b := range brokers {
			cables = append(cables, harness.LayCable(t, b.Process.Addresses["amqp"]))
			uris = append(uris, "amqp://"+cables[len(cables)-1].Addr().String())
		}
		uris[runsAt] = "amqp://"
		harness.Must(t, first.Connect(t).DeclareQueue("from", harness.Traits{}))
		host := brokers[runsAt].AsGuest(t)
		host.Want(http.StatusCreated, "PUT "+parameter, value(uris[0], uris[1], `"src-prefetch-count": 20`))
		for round := range rounds {
			host.Await(status, `"state":"running"`)
			fill(first.Connect(t), "from", round*each, each)
			victim := round % len(brokers)
			cables[victim].Redirect("")
			brokers[victim].Restart(t, syscall.SIGKILL)
			cables[victim].Redirect(brokers[victim].Process.Addresses["amqp"])
		}
		host.Await(status, `"state":"running"`)
		t.Log("repeats:", wantNumbers(brokers[1].Connect(t), "to", rounds*each))
		first.AsGuest(t).Await("/api/queues/%2F/from", `"messages":0`)
	})
}

func TestAMessageCrossesTwoSocketsUnchanged(t *testing.T) {
	b := harness.Private(t)
	c, sent := b.Connect(t), harness.FullMessage()
	sent.Body = harness.Noise(1, 300_000)
	b.AsGuest(t).Want(http.StatusCreated, "PUT "+parameter, value(b.URL, b.URL))
	b.AsGuest(t).Await(status, `"state":"running"`)
	c.Must(c.DeclareQueue("direct", harness.Traits{}))
	c.MustPublish("", "direct", sent)
	c.MustPublish("", "from", sent)
	c.WantReady("to", 1)
	harness.Equal(t, "message", harness.AsPublished(c.MustGet("to")), harness.AsPublished(c.MustGet("direct")))
	b.WantSeries(t, `cairnmq_shovel_messages_total{shovel="s",vhost="/"} 1`, `cairnmq_shovel_state{shovel="s",state="running",vhost="/"} 1`)
}

// onEitherKind runs a test with a URI for a local side, and with one for a remote side.
func onEitherKind(t *testing.T, test func(c *harness.Client, guest harness.Caller, uri string)) {
	harness.Each(t, map[string]bool{"local": true, "remote": false}, func(t *testing.T, isLocal bool) {
		b := harness.Private(t)
		uri := b.URL
		if isLocal {
			uri = "amqp://"
		}
		test(b.Connect(t), b.AsGuest(t), uri)
	})
}

func TestAShovelDeletesItselfAfterWhatItWasToMove(t *testing.T) {
	onEitherKind(t, func(c *harness.Client, guest harness.Caller, uri string) {
		c.Must(c.DeclareQueue("from", harness.Traits{}))
		fill(c, "from", 0, 2500)
		for _, step := range []struct {
			after string
			moved int
		}{{"0", 0}, {"7", 7}, {`"queue-length"`, 2500}, {`"queue-length"`, 2500}} {
			guest.Want(http.StatusCreated, "PUT "+parameter, value(uri, uri, `"src-delete-after": `+step.after))
			guest.Await(parameter, "Not Found")
			c.WantReady("to", step.moved)
			c.WantReady("from", 2500-step.moved)
		}
		harness.Equal(c.T, "repeats", wantNumbers(c, "to", 2500), 0)
	})
}

func TestAShovelWaitsForATargetThatRefuses(t *testing.T) {
	onEitherKind(t, func(c *harness.Client, guest harness.Caller, uri string) {
		c.Must(c.DeclareQueue("from", harness.Traits{}))
		c.Must(c.DeclareQueue("to", harness.Traits{Args: harness.Limit(3, "reject-publish")}))
		fill(c, "from", 0, 10)
		guest.Want(http.StatusCreated, "PUT "+parameter, value(uri, uri))
		guest.Await(status, `"blocked_status":"blocked"`, `"forwarded":3`)
		harness.Equal(c.T, "repeats", wantNumbers(c, "to", 10), 0)
	})
}

func TestAShovelThatWaitsForOneQueueGivesTheOthersNoCopies(t *testing.T) {
	b := harness.Private(t)
	c, guest := b.Connect(t), b.AsGuest(t)
	c.Must(c.DeclareQueue("from", harness.Traits{}))
	c.Must(c.DeclareQueue("full", harness.Traits{Args: harness.Limit(3, "reject-publish")}))
	c.Bind("full", "amq.fanout", "")
	other := c.BoundQueue("amq.fanout", "")
	fill(c, "from", 0, 10)
	guest.Want(http.StatusCreated, "PUT "+parameter, `{"value": {"src-uri": "amqp://", "src-queue": "from", "dest-uri": "amqp://", "dest-exchange": "amq.fanout"}}`)
	guest.Await(status, `"blocked_status":"blocked"`, `"forwarded":3`)
	harness.Equal(t, "repeats", wantNumbers(c, "full", 10)+wantNumbers(c, other, 10), 0)
}

func TestAShovelWhoseSourceHangsUpWhileItIsBlockedTakesNoMoreUntilThereIsRoom(t *testing.T) {
	far := harness.Private(t)
	b := far.Another(t)
	source, c, guest := far.Connect(t), b.Connect(t), b.AsGuest(t)
	source.Must(source.DeclareQueue("from", harness.Traits{}))
	c.Must(c.DeclareQueue("to", harness.Traits{Args: harness.Limit(3, "reject-publish")}))
	fill(source, "from", 0, 10)
	guest.Want(http.StatusCreated, "PUT "+parameter, value("amqp://"+far.Process.Addresses["amqp"], "amqp://"))
	guest.Await(status, `"blocked_status":"blocked"`, `"forwarded":3`)
	far.AsGuest(t).Await("/api/queues/%2F/from", `"messages":7`)
	far.AsGuest(t).Want(http.StatusNoContent, "DELETE /api/connections/username/guest")
	guest.Await(status, `"state":"terminated"`)
	guest.Await(status, `"blocked_status":"blocked"`)
	far.Connect(t).WantReady("from", 7)
	harness.Equal(t, "repeats", wantNumbers(c, "to", 10), 1)
}

func TestAShovelMakesAgainATargetQueueThatIsDeleted(t *testing.T) {
	onEitherKind(t, func(c *harness.Client, guest harness.Caller, uri string) {
		guest.Want(http.StatusCreated, "PUT "+parameter, value(uri, uri))
		guest.Await(status, `"state":"running"`)
		c.Must(harness.ErrOf(c.QueueDelete("to", false, false, false)))
		c.Send("from", "kept")
		guest.Await(status, `"forwarded":1`)
		c.WantQueue("to", "kept")
	})
}

func TestAShovelBetweenExchangesRewritesAsItIsTold(t *testing.T) {
	onEitherKind(t, func(c *harness.Client, guest harness.Caller, uri string) {
		queue := c.BoundQueue("amq.direct", "eu.paid")
		guest.Want(http.StatusCreated, "PUT "+parameter, fmt.Sprintf(`{"value": {"src-uri": %q, "src-exchange": "amq.topic", "src-exchange-key": "eu.#",
			"dest-uri": [%[1]q], "dest-exchange": "amq.direct", "dest-publish-properties": {"app_id": "copy"}, "dest-add-forward-headers": true}}`, uri))
		guest.Await(status, `"state":"running"`)
		c.MustPublish("amq.topic", "eu.paid", harness.Persistent("a"))
		d := c.MustConsume(queue).Want("a")
		hop := d.Headers["x-shovelled"].([]any)[0].(amqp.Table)
		harness.Equal(c.T, "rewritten", []any{d.AppId, hop["shovel-name"], strings.Contains(fmt.Sprint(hop), "guest")}, []any{"copy", "s", false})
	})
}

func TestAShovelStopsWhileItsTargetHasAnAlarm(t *testing.T) {
	b := harness.Private(t)
	full := b.Another(t, "--disk-free-limit", "1000TB")
	c := b.Connect(t)
	c.Must(c.DeclareQueue("from", harness.Traits{}))
	c.Send("from", "a", "b")
	for host, uris := range map[*harness.Broker][2]string{b: {"amqp://", full.URL}, full: {b.URL, "amqp://"}} {
		host.AsGuest(t).Want(http.StatusCreated, "PUT "+parameter, value(uris[0], uris[1]))
		host.AsGuest(t).Await(status, `"blocked_status":"blocked"`, `"forwarded":0`)
		host.Console(t).Run("shovels stop s")
		c.WantReady("from", 2)
	}
}

func TestALocalSideHasItsCreatorsPresentRights(t *testing.T) {
	b := harness.Private(t)
	c, guest := b.Connect(t), b.AsGuest(t)
	ann := guest.AddUser("ann", "policymaker")
	guest.Want(http.StatusCreated, "PUT /api/vhosts/payroll")
	for _, barred := range []string{value(b.URL, "amqp://"), value("amqp://", "amqps://?cacertfile=/etc/passwd"), value("amqp:///payroll", "amqp://"), value("amqp://", "amqp://", `"dest-verbatim": true`)} {
		ann.Want(http.StatusUnauthorized, "PUT "+parameter, barred)
	}
	ann.Want(http.StatusCreated, "PUT "+parameter, value("amqp://", "amqp://"))
	ann.Await(status, `"state":"running"`)
	allow := func(write, read string) {
		guest.Want(http.StatusNoContent, "PUT /api/permissions/%2F/ann", fmt.Sprintf(`{"configure": ".*", "write": %q, "read": %q}`, write, read))
	}
	for _, rights := range [][3]string{{"", ".*", "write access"}, {".*", "", "the source"}} {
		allow(rights[0], rights[1])
		c.Send("from", "a")
		ann.Await(status, `"state":"terminated"`, rights[2])
		harness.Equal(t, "forwarded without the right", c.Inspect("to").Messages, 0)
		allow(".*", ".*")
		c.WantQueue("to", "a")
	}
}

func TestOnlyAdministratorsSeeAPassword(t *testing.T) {
	b := harness.Private(t)
	guest := b.AsGuest(t)
	ann := guest.AddUser("ann", "policymaker")
	remote := "amqp://nobody:hunter2@" + b.Process.Addresses["amqp"]
	seen := guest.Want(http.StatusBadRequest, "PUT "+parameter, value("amqp://nobody:12/hunter2@host", "amqp://"))
	guest.Want(http.StatusCreated, "PUT "+parameter, value(remote, "amqp://"))
	seen += guest.Await(status, "ACCESS_REFUSED") + ann.Await(parameter, "src-uri") + ann.Await("/api/parameters", "src-uri") + guest.Await("/api/audit", "shovel.create")
	seen += b.Console(t).Run("shovels") + b.Scrape(t)
	guest.Await(parameter, "hunter2")
	ann.Want(http.StatusNoContent, "POST "+status+"/stop")
	ann.Want(http.StatusUnauthorized, "POST "+status+"/start")
	seen += b.Stop(t, syscall.SIGTERM)
	if strings.Contains(seen, "hunter2") {
		t.Errorf("the password is in %s", seen)
	}
}

func TestAnImportedShovelIsStoppedUnlessTheImportStartsIt(t *testing.T) {
	console, c := harness.Operated(t)
	c.Must(c.DeclareQueue("from", harness.Traits{}))
	c.Send("from", "a")
	file := harness.FileOf(t, `{"parameters": [{"component": "shovel", "vhost": "/", "name": "s", `+value("amqp://", "amqp://")[1:]+`]}`)
	if _, warnings, err := console.Try("definitions import", file); err != nil || !strings.Contains(warnings, "stored stopped") {
		t.Fatal(warnings, err)
	}
	c.Restart(syscall.SIGKILL)
	console = c.Broker.Console(t)
	console.WantShown("s stopped 0", "shovels")
	c.WantReady("from", 1)
	console.Run("definitions import --start-shovels", file)
	console.Run("definitions import", file) // which leaves one that is the same as it is
	c.Broker.AsGuest(t).Await(status, `"state":"running"`, `"forwarded":1`)
	console.WantShown(`"src-queue": "from"`, "definitions export")
	console.Run("shovels delete s")
	c.WantConsumerCount("from", 0)
}

func TestAShovelSendsNoCopiesByAnotherBrokersDefaultExchange(t *testing.T) {
	onEitherKind(t, func(c *harness.Client, guest harness.Caller, uri string) {
		c.Must(c.DeclareQueue("from", harness.Traits{}))
		c.MustPublish("", "from", harness.Headed("a", amqp.Table{"CC": []any{"bystander"}}))
		c.Must(c.DeclareQueue("bystander", harness.Traits{}))
		guest.Want(http.StatusCreated, "PUT "+parameter, value(uri, uri))
		guest.Await(status, `"forwarded":1`)
		c.WantQueue("to", "a")
		c.WantQueue("bystander")
	})
}

func TestStartingAShovelThatHasFailedTriesAgainAtOnce(t *testing.T) {
	harness.Each(t, map[string]string{"by start": "POST " + status + "/start", "by setting it again": "PUT " + parameter}, func(t *testing.T, request string) {
		b := harness.Private(t)
		c, guest := b.Connect(t), b.AsGuest(t)
		patient := value("amqp://", "amqp://", `"src-predeclared": true`, `"reconnect-delay": 3600`)
		guest.Want(http.StatusCreated, "PUT "+parameter, patient)
		guest.Await(status, `"state":"terminated"`)
		c.Must(c.DeclareQueue("from", harness.Traits{}))
		guest.Want(http.StatusNoContent, request, patient)
		guest.Await(status, `"state":"running"`)
		guest.Await("/api/audit", "started: from queue 'from' at amqp:///%2F to queue 'to'")
	})
}

func TestAnImportLeavesAShovelRunningWhoseKeysAreOnlyInAnotherOrder(t *testing.T) {
	guest := harness.Private(t).AsGuest(t)
	guest.Want(http.StatusCreated, "PUT "+parameter, value("amqp://", "amqp://"))
	guest.Want(http.StatusNoContent, "POST /api/definitions", `{"parameters": [{"component": "shovel", "vhost": "/", "name": "s",
		"value": {"dest-queue": "to", "dest-uri": "amqp://", "src-queue": "from", "src-uri": "amqp://"}}]}`)
	guest.Await(status, `"state":"running"`)
}

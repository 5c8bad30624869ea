package api

import (
	"bytes"
	"encoding/json"
	"fmt"
	"mime/multipart"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/internal/access"
)

func TestAnImportKeepsWhatExistsAndTakesTheRest(t *testing.T) {
	r := newRig(t)
	r.do(201, "PUT queues/%2F/old", `{"durable":true,"arguments":{"x-max-length":5}}`)
	r.do(201, "PUT exchanges/%2F/x", `{"durable":true,"type":"topic"}`)
	const document = `{
		"exchanges": [{"vhost":"/","name":"x","type":"direct"}, {"vhost":"/","name":"amq.own","type":"topic"}, {"vhost":"/","name":"amq.topic","type":"topic"}],
		"queues": [
			{"vhost":"/","name":"old","arguments":{"x-max-length":9}}, {"vhost":"/","name":"amq.left-over"}, {"vhost":"/","name":"new"},
			{"vhost":"/","name":"brief","durable":false,"arguments":{"x-queue-type":"quorum"}}],
		"bindings": [
			{"vhost":"/","source":"x","destination":"old","destination_type":"queue"},
			{"vhost":"/","source":"x","destination":"amq.left-over","destination_type":"queue"},
			{"vhost":"/","source":"amq.own","destination":"new","destination_type":"queue"}]}`
	want := []string{
		"kept the existing exchange 'x' in vhost '/': inequivalent arg 'type': received 'direct' but current is 'topic'",
		"ignored exchange 'amq.own' in vhost '/': exchange name 'amq.own' contains reserved prefix 'amq.*'",
		"kept the existing queue 'old' in vhost '/': inequivalent arg 'x-max-length': received '9' but current is '5'",
		"ignored queue 'amq.left-over' in vhost '/': queue name 'amq.left-over' contains reserved prefix 'amq.*'",
		"ignored queue 'brief' in vhost '/': invalid property 'non-durable'",
		"ignored binding from 'x' to 'amq.left-over' in vhost '/': no queue 'amq.left-over' in vhost '/'",
		"ignored binding from 'amq.own' to 'new' in vhost '/': no exchange 'amq.own' in vhost '/'",
	}
	before := r.get("definitions").Body.String()
	for _, path := range []string{"dry-run/definitions", "dry-run/definitions/%2F"} {
		r.do(200, "POST "+path, document).exactly(string(ok(json.Marshal(dryRun{want, 10, objectCounts{Queues: 1, Exchanges: 1, Bindings: 1}, []string{access.Guest}}))))
		r.do(400, "POST "+path, `{"bindings":[{"vhost":"/","source":"x","destination":"none","destination_type":"queue"}]}`).says("no queue 'none'")
	}
	r.get("definitions").exactly(before)

	r.do(204, "POST definitions", document).warns(want...)
	r.get("definitions").has(`{"queues":[{"name":"new"},{"name":"old","arguments":{"x-max-length":5}}],
		"exchanges":[{"type":"topic"}],"bindings":[{"destination":"old"}]}`)
}

func TestAQueuesTypeComesFromItsArgumentsOrItsVHost(t *testing.T) {
	r := newRig(t)
	r.do(204, "POST definitions", `{"vhosts":[{"name":"v","metadata":{"default_queue_type":"quorum"}}], "queues":[
		{"vhost":"/","name":"a","type":"quorum"}, {"vhost":"/","name":"b","type":"rabbit_classic_queue"},
		{"vhost":"v","name":"c","type":"quorum"}, {"vhost":"v","name":"d","arguments":{"x-queue-type":"undefined"}},
		{"vhost":"v","name":"e","exclusive":true}]}`).warns(
		"queue 'a' in vhost '/': ignored the type 'quorum': by its argument x-queue-type, or else its vhost's default, it is classic",
		"queue 'd' in vhost 'v': took the x-queue-type 'undefined' for classic",
		"queue 'e' in vhost 'v': ignored 'exclusive', since no connection owns an imported queue")
	r.get("queues").has(`[{"type":"classic"},{"type":"classic"},{"type":"quorum"},{"type":"classic"},{"type":"classic"}]`)
	ok(ok(r.dial(access.Guest, "/").Channel()).QueueDeclare("a", true, false, false, false, nil))
}

func TestAnImportSaysWhatBecomesOfAPassword(t *testing.T) {
	r := newRig(t)
	r.addUser("ann")
	r.do(204, "POST definitions", `{"users":[{"name":"ann","tags":[" management "]}, {"name":"new"}, {"name":"odd","password_hash":"YWJj"}]}`).warns(
		"user 'ann': kept the password, which RabbitMQ would remove: an empty password_hash removes it",
		"user 'odd' has no password: the password hash has 3 bytes, and one by rabbit_password_hashing_sha256 has 36")
	r.as("ann", "GET whoami").is(200)
	r.get("users/odd").has(`{"password_hash":""}`)
	r.do(204, "POST definitions", `{"users":[{"name":"ann","tags":"management","password_hash":""}]}`).warns()
	r.as("ann", "GET whoami").is(401)
}

func TestAUserInRabbitMQsOtherSpellings(t *testing.T) {
	const settings = `"administrator":true,"limits":{"max-channels":3},"permissions":{"/":{"configure":"^c","write":"","read":""}}`
	for line, body := range map[string]string{"PUT users/u": "{" + settings + "}", "POST definitions": `{"users":[{"name":"u",` + settings + "}]}"} {
		r := newRig(t)
		r.as(access.Guest, line, body).warns()
		r.get("users/u").has(`{"tags":["administrator"],"limits":{"max-channels":3}}`)
		equal(t, len(r.do(204, line, strings.Replace(body, "^c", ".*", 1)).warnings()), 1)
		r.get("permissions/%2F/u").has(`{"configure":"^c"}`)
	}
}

func TestAProtectedUserIsChangedOnlyByAnImport(t *testing.T) {
	r := newRig(t)
	r.addUser("plain")
	r.do(201, "PUT users/u", `{"tags":"protected"}`)
	r.do(400, "PUT users/u", `{"tags":""}`).says("Protected users")
	r.do(400, "DELETE users/u").says("Protected users")
	r.do(400, "POST users/bulk-delete", `{"users":["plain","u"]}`).says("Protected users")
	r.get("users/plain")
	r.do(204, "POST definitions", `{"users":[{"name":"u"}]}`)
	r.do(204, "DELETE users/u")
}

func TestAnImportIntoOneVHostSaysThatItDoesNotProtectIt(t *testing.T) {
	r := newRig(t)
	const export = `{"metadata":{"protected_from_deletion":true},"limits":[]}`
	equal(t, len(r.do(204, "POST definitions/%2F", export).warnings()), 1)
	r.do(204, "POST vhosts/%2F/deletion/protection")
	r.do(204, "POST definitions/%2F", export).warns()
}

// upload sends a form of files, less some bytes at its end.
func (r *rig) upload(cut int, files ...string) reply {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	must(r.t, form.WriteField("username", "other"))
	for i, text := range files {
		ok(ok(form.CreateFormFile("file", fmt.Sprint(i, ".json"))).Write([]byte(text)))
	}
	must(r.t, form.Close())
	request := requestAs(access.Guest, "POST definitions", body.String()[:body.Len()-cut])
	request.Header.Set("Content-Type", form.FormDataContentType())
	return r.send(request)
}

func TestAFormsFilesAreImportedTogether(t *testing.T) {
	r := newRig(t)
	const first = `{"vhosts":[{"name":"v","metadata":{"protected_from_deletion":true}}],"users":[{"name":"u","password":"guest"}]}`
	const second = "\uFEFF" + `{"vhosts":[{"name":"v"}],"users":[{"name":"u","tags":"management"}],"queues":[{"vhost":"v","name":"q"}]}`
	r.upload(0).is(400).says("no file")
	r.upload(0, first, "{").is(400).says("1.json: invalid JSON at line 1")
	r.upload(20, first, second).is(400).says("cannot read the body")
	r.upload(0, strings.Repeat(" ", maxDefinitionsSize)).is(413)
	r.do(404, "GET vhosts/v")

	r.upload(0, first, second).is(204)
	r.as("u", "GET whoami").is(200)
	r.get("queues/v/q")
	r.do(412, "DELETE vhosts/v")
}

func TestManyWarningsFitTheHeadersThatClientsTake(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"amq.q", "amq." + strings.Repeat("é", 100)} {
		document := `{"queues":[` + strings.Repeat(`{"vhost":"/","name":"`+name+`"},`, 200) + `{"vhost":"/","name":"q"}]}`
		got := r.do(204, "POST definitions", document)
		var headers bytes.Buffer
		must(t, got.Header().Write(&headers))
		warnings := got.warnings()
		equal(t, headers.Len() < 15<<10 && len(warnings) < 95, true)
		equal(t, warnings[len(warnings)-1], fmt.Sprintf("and %d more, which are in the broker's log", 201-len(warnings)))
	}
}

func TestAnExportByItsOldNameAndAsADownload(t *testing.T) {
	r := newRig(t)
	r.do(204, "POST all-configuration", `{"vhosts":[{"name":"v"}]}`)
	got := r.get("all-configuration?download=my%20broker.json").has(`{"vhosts":[{},{"name":"v"}]}`)
	equal(t, got.Header().Get("Content-Disposition"), `attachment; filename="my broker.json"`)
}

func TestADryRunTellsOfAnEmptyDocumentAndOfWhoWouldAdminister(t *testing.T) {
	r := newRig(t)
	for _, document := range []string{`{}`, `{"name":"shop","files":["index.js"]}`, `{"error":"not_authorized","reason":"Login failed"}`} {
		r.do(200, "POST dry-run/definitions", document).has(`{"found":0}`)
		r.do(204, "POST definitions", document)
	}
	for users, want := range map[string]string{
		`{"name":"guest","tags":"management"}`:                                             `[]`,
		`{"name":"guest","tags":"administrator","password_hash":""}`:                       `[]`,
		`{"name":"ann","tags":"administrator"}`:                                            `["guest"]`,
		`{"name":"guest","tags":""}, {"name":"ann","tags":"administrator","password":"p"}`: `["ann"]`,
	} {
		r.do(200, "POST dry-run/definitions", `{"users":[`+users+`]}`).has(`{"administrators":` + want + `}`)
	}
}

package shovel

import (
	"fmt"
	"strings"
	"testing"
)

func withMembers(members string) string {
	return `{"src-uri": "amqp://", "dest-uri": "amqp://", "src-queue": "from", ` + members + `}`
}

func TestAValueThatCannotWorkIsRefusedOrWarnedOfByName(t *testing.T) {
	for members, mention := range map[string]string{
		`"dest-queu": "to"`:                                  "error: 'dest-queu' is no key",
		`"src-exchange": "events"`:                           "error: give src-queue or src-exchange, not both",
		`"src-queue": ""`:                                    "error: give src-queue or src-exchange",
		`"dest-uri": "http://ann:hunter2@host"`:              "error: dest-uri: expected amqp://",
		`"dest-uri": []`:                                     "error: dest-uri: expected amqp://",
		`"src-delete-after": -1`:                             "error: src-delete-after must be",
		`"prefetch-count": 70000`:                            "error: prefetch-count must be",
		`"publish-properties": {"delivery_mode": 3}`:         "error: dest-publish-properties: 'delivery_mode'",
		`"dest-verbatim": true`:                              "error: dest-verbatim needs a dest-queue",
		`"ack-mode": "no-ack"`:                               "warning: took the ack-mode 'no-ack'",
		`"dest-protocol": "amqp10"`:                          "warning: kept a shovel that cannot run",
		`"dest-uri": "amqp://ann:hunter2@/shop"`:             "warning: dest-uri: ignored the login",
		`"dest-uri": "amqps://host?verify=verify_none"`:      "warning: dest-uri: ignored the option 'verify'",
		`"dest-queue-args": {"x-queue-type": "quorum"}`:      "warning: ignored dest-queue-args",
		`"dest-uri": "amqps://host?password=hunter2&x=%zz "`: "warning: dest-uri: ignored the option 'password'",
	} {
		_, warnings, err := Parse(withMembers(members))
		said := "warning: " + strings.Join(warnings, "; ")
		if err != nil {
			said = fmt.Sprint("error: ", err)
		}
		if !strings.HasPrefix(said, mention) || strings.Contains(said+WithoutSecrets(withMembers(members)), "hunter2") {
			t.Errorf("%s: %s", members, said)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(withMembers(`"dest-uri": ["amqps://a:b@c:1/d?heartbeat=3"], "dest-publish-properties": {"headers": {"a": 1}, "priority": 2}`))
	f.Add("null")
	f.Fuzz(func(t *testing.T, value string) {
		if config, _, err := Parse(value); err == nil && strings.Contains(strings.SplitN(config.Source.URI(), "/", 4)[2], "@") {
			t.Errorf("%s shows a login", config.Source.URI())
		}
	})
}

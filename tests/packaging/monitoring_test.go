package packaging

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

const folder = "../../packaging/monitoring/"

func read(t *testing.T, name string) string {
	text, err := os.ReadFile(folder + name)
	harness.Must(t, err)
	return string(text)
}

func promtool(t *testing.T, arguments ...string) {
	harness.NeedTool(t, "install Prometheus, which has promtool", "promtool", "--version")
	if output, err := exec.CommandContext(t.Context(), "promtool", arguments...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

func TestEachAlertFiresWhenItShould(t *testing.T) {
	t.Parallel()
	cases := read(t, "alerts_test.yaml")
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, "alerts.yaml"), -1) {
		if !strings.Contains(cases, "alertname: "+alert[1]+"\n") {
			t.Errorf("%s has no test", alert[1])
		}
	}
	promtool(t, "test", "rules", folder+"alerts_test.yaml")
}

func TestTheDashboardsQueriesAreValid(t *testing.T) {
	t.Parallel()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	harness.Must(t, json.Unmarshal([]byte(read(t, "dashboard.json")), &dashboard))
	rules := "groups:\n- name: panels\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: panel_%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	promtool(t, "check", "rules", harness.FileOf(t, rules))
}

func TestTheAlertsAndTheDashboardUseOnlyMetricsThatExist(t *testing.T) {
	c := harness.StartShards(t, 3)
	c.Insist(c.Nodes[0], "PUT /api/parameters/shovel/%2F/s", `{"value": {"src-uri": "amqp://", "src-queue": "from", "dest-uri": "amqp://", "dest-queue": "to"}}`)
	names := regexp.MustCompile(`\b(cairnmq|rabbitmq|process)_\w+`).FindAllString(read(t, "alerts.yaml")+read(t, "dashboard.json"), -1)
	// A shard's metrics are missing for a moment when its leader changes.
	harness.Eventually(t, func() error {
		var scraped strings.Builder
		for _, node := range c.Nodes {
			_, own := node.AsGuest(t).Try("GET /metrics/node", "")
			scraped.WriteString(own)
		}
		for _, name := range names {
			if !strings.Contains(scraped.String(), "\n"+name+" ") && !strings.Contains(scraped.String(), "\n"+name+"{") {
				return fmt.Errorf("there is no %s", name)
			}
		}
		return nil
	})
}

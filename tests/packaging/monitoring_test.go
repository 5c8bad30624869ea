package packaging

import (
	"encoding/json"
	"fmt"
	"net/http"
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
	c := harness.StartCluster(t)
	leader := c.AwaitWhole()
	leader.Console(t).Run("shovels set s --src-queue from --dest-queue to")
	leader.AsGuest(t).Await("/api/shovels", `"state":"running"`)
	scraped := leader.AsGuest(t).Want(http.StatusOK, "GET /metrics/node")
	for _, name := range regexp.MustCompile(`\b(cairnmq|rabbitmq|process)_\w+`).FindAllString(read(t, "alerts.yaml")+read(t, "dashboard.json"), -1) {
		if !strings.Contains(scraped, "\n"+name+" ") && !strings.Contains(scraped, "\n"+name+"{") {
			t.Errorf("there is no %s", name)
		}
	}
}

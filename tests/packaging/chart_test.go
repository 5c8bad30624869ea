package packaging

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/cairnmq/cairnmq/tests/harness"
)

const chart = "../../packaging/helm/cairnmq"

type probe struct {
	Get struct{ Path string } `yaml:"httpGet"`
}

type container struct {
	Args []string
	Env  []struct {
		Name, Value string
		From        struct {
			Secret struct{ Key string } `yaml:"secretKeyRef"`
			Field  struct {
				Path string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
		} `yaml:"valueFrom"`
	}
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
}

// render returns the chart's container.
func render(t *testing.T, values string) container {
	// The go command does not see what Helm reads, and would replay an old result after a change of the chart.
	harness.Must(t, filepath.WalkDir(chart, func(path string, _ fs.DirEntry, _ error) error { return harness.ErrOf(os.Stat(path)) }))
	harness.NeedTool(t, "install Helm; .ci/environment.yml has the version", "helm", "version")
	text, err := exec.CommandContext(t.Context(), "helm", "template", "mq", chart, "--namespace", "shop", "--set", "image=cairnmq,"+values).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var object struct {
			Kind string
			Spec struct {
				Template struct {
					Spec struct{ Containers []container }
				}
			}
		}
		harness.Must(t, documents.Decode(&object))
		if object.Kind == "StatefulSet" {
			return object.Spec.Template.Spec.Containers[0]
		}
	}
}

// pods stands in for Kubernetes. It gives each pod a loopback address, and files in the place of its volumes.
type pods struct {
	*harness.Cluster
	container
	files map[string]string
}

var podName = regexp.MustCompile(`mq-cairnmq-(\d)\.mq-cairnmq-nodes\.shop\.svc`)

func (p pods) host(index string) string { return p.Subnet + string(index[0]+1) }

func (p pods) start(index int) {
	n, host := p.Nodes[index], p.host(fmt.Sprint(index))
	var env []string
	for _, v := range p.Env {
		value := podName.ReplaceAllStringFunc(v.Value, func(name string) string { return p.host(podName.FindStringSubmatch(name)[1]) })
		switch {
		case v.From.Field.Path == "metadata.name":
			value = fmt.Sprint("mq-cairnmq-", index)
		case v.From.Secret.Key != "":
			value = map[string]string{"username": "admin", "password": "secret"}[v.From.Secret.Key]
		case strings.HasPrefix(value, ":"):
			value = host + value
		case strings.HasPrefix(value, "/data/"):
			value = n.DataDir + value
		}
		env = append(env, v.Name+"="+cmp.Or(p.files[value], value))
	}
	harness.Must(p.T, n.Launch(p.container.Args, env...))
}

func (p pods) await(index int, check probe) {
	harness.Eventually(p.T, func() error {
		response, err := harness.Impatient.Get("http://" + net.JoinHostPort(p.host(fmt.Sprint(index)), "15672") + check.Get.Path)
		if err == nil && (response.Body.Close() != nil || response.StatusCode != http.StatusOK) {
			return fmt.Errorf("%s of pod %d answers %d", check.Get.Path, index, response.StatusCode)
		}
		return err
	})
}

func TestTheChartsClusterStartsAndRollsAsItsProbesAllow(t *testing.T) {
	c := harness.PlannedCluster(t)
	own := harness.NewIdentity(t, "broker", nil)
	p := pods{c, render(t, "tls.secretName=certificate"), map[string]string{
		"/secrets/cluster/cluster-secret": c.Secret, "/secrets/tls/tls.crt": own.CertFile, "/secrets/tls/tls.key": own.KeyFile,
	}}
	p.start(2)
	p.await(2, p.Liveness) // alone, it must not be killed for waiting
	p.start(0)
	p.start(1)
	admin := func(index int) harness.Caller { return c.Nodes[index].As(t, "admin", "secret") }
	for index := range c.Nodes {
		p.await(index, p.Readiness)
	}
	admin(0).Want(http.StatusCreated, "PUT /api/queues/%2F/work", `{"durable": true}`)
	for index := len(c.Nodes) - 1; index >= 0; index-- {
		c.Nodes[index].Stop(t, syscall.SIGTERM)
		// The others serve meanwhile, which they could not if the pod before had been called ready too soon.
		other := (index + 1) % len(c.Nodes)
		p.await(other, p.Readiness)
		admin(other).Want(http.StatusOK, "POST /api/exchanges/%2F/amq.default/publish",
			`{"routing_key": "work", "payload": "a", "payload_encoding": "string", "properties": {"delivery_mode": 2}}`)
		if index == 1 { // as if its volume were lost
			c.Nodes[index].DataDir = t.TempDir()
		}
		p.start(index)
		p.await(index, p.Readiness)
	}
	admin(0).Await("/api/queues/%2F/work", `"messages":3`)
	harness.Equal(t, "listeners", slices.Sorted(maps.Keys(c.Nodes[0].Process.Addresses)), []string{"amqps", "cluster", "http", "https", "mqtts"})
}

func TestTheChartsSingleNodeStarts(t *testing.T) {
	c := harness.PlannedCluster(t)
	p := pods{Cluster: c, container: render(t, "replicas=1,env.CAIRNMQ_MQTT_OFFLINE_MESSAGES=5000000")}
	p.start(0)
	p.await(0, p.Readiness)
	harness.Must(t, c.Nodes[0].Login("admin", "secret", "/"))
}

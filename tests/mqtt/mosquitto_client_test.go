package mqtt

import (
	"bufio"
	"context"
	"crypto/rand"
	"net"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// mosquitto runs mosquitto_pub and mosquitto_sub as guest, in one version of the protocol.
type mosquitto struct {
	harness.Fleet
	protocol, listener string
}

func needMosquitto(t *testing.T) {
	t.Helper()
	harness.NeedTool(t, "install Debian's mosquitto-clients", "sh", "-c", "command -v mosquitto_pub && command -v mosquitto_sub")
}

func eachMosquitto(t *testing.T, test func(*testing.T, mosquitto), flags ...string) {
	needMosquitto(t)
	harness.Each(t, map[string]string{"3.1": "mqttv31", "3.1.1": "mqttv311", "5.0": "mqttv5"}, func(t *testing.T, protocol string) {
		test(t, mosquitto{harness.FleetOf5(t, flags...), protocol, "mqtt"})
	})
}

func mosquittoOf5(t *testing.T, flags ...string) mosquitto {
	needMosquitto(t)
	return mosquitto{harness.FleetOf5(t, flags...), "mqttv5", "mqtt"}
}

// command takes a line such as "pub -t a -m b", whose words have no spaces.
func (m mosquitto) command(line string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(m.T.Context(), harness.Patience)
	m.T.Cleanup(cancel)
	host, port, err := net.SplitHostPort(m.Process.Addresses[m.listener])
	harness.Must(m.T, err)
	words := strings.Fields(line)
	if anonymous := slices.Index(words, "anonymously"); anonymous >= 0 {
		words = slices.Delete(words, anonymous, anonymous+1)
	} else if !slices.Contains(words, "-u") {
		words = append(words, "-u", "guest", "-P", "guest")
	}
	if words[0] == "sub" && !slices.Contains(words, "-F") {
		words = append(words, "-F", "%t %p %q %r")
	}
	return exec.CommandContext(ctx, "mosquitto_"+words[0], append(words[1:], "-h", host, "-p", port, "-V", m.protocol)...)
}

func (m mosquitto) run(line string, want ...string) {
	m.T.Helper()
	out, err := m.command(line).CombinedOutput()
	if err != nil {
		m.T.Fatalf("mosquitto_%s: %v\n%s", line, err, out)
	}
	harness.Equal(m.T, "output of "+line, strings.TrimSpace(string(out)), strings.Join(want, "\n"))
}

// says runs a command, whether it succeeds or not, and looks for texts in what it prints, in any case.
func (m mosquitto) says(line string, texts ...string) string {
	m.T.Helper()
	out, err := m.command(line).CombinedOutput()
	for _, text := range texts {
		if !strings.Contains(strings.ToLower(string(out)), strings.ToLower(text)) {
			m.T.Fatalf("mosquitto_%s ended with %v, and did not say %q:\n%s", line, err, text, out)
		}
	}
	return string(out)
}

// subscriber is a mosquitto_sub that goes on running.
type subscriber struct {
	*exec.Cmd
	t     *testing.T
	lines *bufio.Scanner
}

// listen returns once the subscriptions are in place, which a retained message shows.
func (m mosquitto) listen(line string) subscriber {
	m.T.Helper()
	ready := "$" + rand.Text()
	m.run("pub -m x -q 1 -r -t " + ready)
	cmd := m.command(line + " -t " + ready)
	out, err := cmd.StdoutPipe()
	harness.Must(m.T, err)
	harness.Must(m.T, cmd.Start())
	s := subscriber{cmd, m.T, bufio.NewScanner(out)}
	m.T.Cleanup(s.kill)
	if first := s.next(); !strings.HasPrefix(first, ready) {
		m.T.Fatalf("mosquitto_%s began with %q", line, first)
	}
	return s
}

func (s subscriber) next() string {
	s.t.Helper()
	if !s.lines.Scan() {
		s.t.Fatal("mosquitto_sub ended, or gave up waiting")
	}
	return s.lines.Text()
}

func (s subscriber) want(lines ...string) {
	s.t.Helper()
	for _, want := range lines {
		harness.Equal(s.t, "line from mosquitto_sub", s.next(), want)
	}
}

func (s subscriber) kill() {
	_ = s.Process.Kill() // it may have ended
	_ = s.Wait()
}

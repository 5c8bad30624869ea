package tests

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func fileOf(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// login returns why a user cannot connect to a vhost, or nil.
func (b *broker) login(user, password, vhost string) error {
	conn, err := amqp.DialConfig(b.url, amqp.Config{
		SASL: []amqp.Authentication{&amqp.PlainAuth{Username: user, Password: password}}, Vhost: vhost,
	})
	if err != nil {
		return err
	}
	return conn.Close()
}

func TestFlagsBeatVariablesBeatTheFile(t *testing.T) {
	type sources struct {
		flags, variables []string
		want             int
	}
	variable := []string{"CAIRNMQ_MAX_MESSAGE_SIZE=2KiB"}
	each(t, map[string]sources{
		"file":     {nil, nil, 1 << 10},
		"variable": {nil, variable, 2 << 10},
		"flag":     {[]string{"--max-message-size", "3KiB"}, variable, 3 << 10},
	}, func(t *testing.T, row sources) {
		b := unstarted(t, append(row.flags, "--config", fileOf(t, `max-message-size = "1KiB"`))...)
		must(t, b.launch(b.serveArgs(), row.variables...))
		b.connect(t).wantSizeLimit(row.want)
	})
}

func TestWindowsFileNamedByAVariableConfiguresEverything(t *testing.T) {
	b := unstarted(t)
	file := fileOf(t, "\ufeff"+strings.Join([]string{
		"data-dir = '" + b.dataDir + "'", `amqp = "127.0.0.1:0"`, `http = "" # off`, "max-message-size = 1024", "public-metrics = true",
		`default-user = "Zoë"`, `default-password = "pâté"`, `memory-limit = "1.5 gib"`, `ws-origins = ["shop.example"]`, "mqtt-offline-messages = 5",
	}, "\r\n"))
	// The flag keeps a file that is not read from leading to the default port.
	must(t, b.launch([]string{"serve", "--amqp", anyPort, "--mqtt="}, "CAIRNMQ_CONFIG="+file))
	equal(t, "listeners", len(b.process.addresses), 1)
	b.wantLogged(t, "1.5 GiB")
	b.url = strings.Replace(b.url, "guest:guest", url.UserPassword("Zoë", "pâté").String(), 1)
	b.connect(t).wantSizeLimit(1024)
}

func TestBadConfigurationNamesItsCause(t *testing.T) {
	each(t, map[string][]string{
		"unknown key":         {`colour = "red"`, `unknown key "colour"`},
		"underscore":          {`log_level = "warn"`, `"log_level"`, "log-level"},
		"table":               {"[tls]\ncert = 'a'", `unknown key "tls"`},
		"another file":        {`config = "b.toml"`, `unknown key "config"`},
		"number for text":     {"amqp = 5672", `"amqp"`, "string"},
		"text for a boolean":  {`public-metrics = "no"`, `"public-metrics"`, "true or false"},
		"no size":             {`memory-limit = "plenty"`, `"memory-limit"`, "512MiB"},
		"no level":            {`log-level = "chatty"`, `"log-level"`, "debug"},
		"no quotes":           {"\nlog-level = warn", "line 2"},
		"key in capitals":     {`Log-Level = "warn"`, `unknown key "Log-Level"`, "log-level"},
		"level in capitals":   {`log-level = "WARN"`, `"WARN"`, "warn"},
		"curly quotes":        {"log-level = “warn”", "line 1", "straight quotes"},
		"decimal comma":       {`memory-limit = "1,5GB"`, `"memory-limit"`, "comma"},
		"days":                {`mqtt-session-expiry = "7d"`, `"mqtt-session-expiry"`, "168h"},
		"number in a list":    {`ws-origins = ["shop.example", 80]`, `"ws-origins"`, "string"},
		"Windows path":        {`data-dir = "C:\temp\new"`, `"data-dir"`, "single quotes"},
		"home folder":         {`data-dir = "~/data"`, `"data-dir"`, "whole path"},
		"Latin-1":             {"default-user = 'Zo\xeb'", "UTF-8"},
		"UTF-16 with no mark": {"a\x00=\x001\x00", "UTF-8"},
		"UTF-16":              {"\xff\xfea\x00", "UTF-8"},
	}, func(t *testing.T, row []string) {
		file := fileOf(t, row[0])
		wantFailure(t, unstarted(t, "--config", file).serveArgs(), append(row[1:], file)...)
	})
}

func TestFlagsThatMakeNoSenseAreRefused(t *testing.T) {
	each(t, map[string][]string{
		"every listener is off": {"--amqp", "", "--http", "", "--mqtt", ""},
		"need --tls-cert":       {"--amqps", anyPort},
		"secure nothing":        {"--tls-cert", "a", "--tls-key", "b"},
		"needs --tls-client-ca": {"--tls-require-client-cert"},
		"both or neither":       {"--default-user", "admin"},
		"name a folder":         {"--data-dir", ""},
		"is not an origin":      {"--ws-origins", "a.example, b.example"},
		"absent.pem":            {"--https", anyPort, "--tls-cert", "absent.pem", "--tls-key", "absent.pem"},
		"absent.toml":           {"--config", "absent.toml"},
		"absent.json":           {"--definitions", "absent.json"},
	}, func(t *testing.T, flags []string) {
		mention := strings.ReplaceAll(filepath.Base(t.Name()), "_", " ")
		wantFailure(t, unstarted(t, flags...).serveArgs(), mention)
	})
}

func TestAddressInUseNamesItsFlag(t *testing.T) {
	taken := private(t).process.addresses["http"]
	second := broker{dataDir: t.TempDir(), flags: []string{"--http", taken}}
	wantFailure(t, second.serveArgs(), "--http", taken)
}

func TestDefaultUserReplacesGuestAtFirstStartOnly(t *testing.T) {
	b := private(t, "--default-user", "admin", "--default-password", "first")
	must(t, b.login("admin", "first", "/"))
	equal(t, "guest's login", replyCode(b.login("guest", "guest", "/")), amqp.AccessRefused)

	b.flags = []string{"--default-user", "other", "--default-password", "second"}
	b.restart(t, syscall.SIGTERM)
	must(t, b.login("admin", "first", "/"))
	b.wantLogged(t, "the default user was not created")
}

func TestEveryFlagOfServeIsInTheManual(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/configuration.md")
	must(t, err)
	help, _ := run(t, "serve", "--help")
	for _, flag := range regexp.MustCompile(`(?m)^\s+--([a-z-]+)`).FindAllStringSubmatch(help, -1) {
		variable := "CAIRNMQ_" + strings.ToUpper(strings.ReplaceAll(flag[1], "-", "_"))
		if !strings.Contains(string(page), "`--"+flag[1]) || !strings.Contains(string(page), "`"+variable+"`") {
			t.Errorf("the page lacks --%s or %s", flag[1], variable)
		}
	}
}

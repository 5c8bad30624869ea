package server

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestFlagsBeatVariablesBeatTheFile(t *testing.T) {
	type sources struct {
		flags, variables []string
		want             int
	}
	variable := []string{"CAIRNMQ_MAX_MESSAGE_SIZE=2KiB"}
	harness.Each(t, map[string]sources{
		"file":     {nil, nil, 1 << 10},
		"variable": {nil, variable, 2 << 10},
		"flag":     {[]string{"--max-message-size", "3KiB"}, variable, 3 << 10},
	}, func(t *testing.T, row sources) {
		b := harness.Unstarted(t, append(row.flags, "--config", harness.FileOf(t, `max-message-size = "1KiB"`))...)
		harness.Must(t, b.Launch(b.ServeArgs(), row.variables...))
		b.Connect(t).WantSizeLimit(row.want)
	})
}

func TestWindowsFileNamedByAVariableConfiguresEverything(t *testing.T) {
	b := harness.Unstarted(t)
	file := harness.FileOf(t, "\ufeff"+strings.Join([]string{
		"data-dir = '" + b.DataDir + "'", `amqp = "127.0.0.1:0"`, `http = "" # off`, "max-message-size = 1024", "public-metrics = true",
		`default-user = "Zoë"`, `default-password = "pâté"`, `memory-limit = "1.5 gib"`, `ws-origins = ["shop.example"]`, "mqtt-offline-messages = 5",
	}, "\r\n"))
	// If the file were not read, the broker would take the default port. The flag prevents that.
	harness.Must(t, b.Launch([]string{"serve", "--amqp", harness.AnyPort, "--mqtt="}, "CAIRNMQ_CONFIG="+file))
	harness.Equal(t, "listeners", len(b.Process.Addresses), 1)
	b.WantLogged(t, "1.5 GiB")
	b.URL = strings.Replace(b.URL, "guest:guest", url.UserPassword("Zoë", "pâté").String(), 1)
	b.Connect(t).WantSizeLimit(1024)
}

func TestBadConfigurationNamesItsCause(t *testing.T) {
	harness.Each(t, map[string][]string{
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
		file := harness.FileOf(t, row[0])
		harness.WantFailure(t, harness.Unstarted(t, "--config", file).ServeArgs(), append(row[1:], file)...)
	})
}

func TestFlagsThatMakeNoSenseAreRefused(t *testing.T) {
	harness.Each(t, map[string][]string{
		"every listener is off": {"--amqp", "", "--http", "", "--mqtt", ""},
		"need --tls-cert":       {"--amqps", harness.AnyPort},
		"secure nothing":        {"--tls-cert", "a", "--tls-key", "b"},
		"needs --tls-client-ca": {"--tls-require-client-cert"},
		"both or neither":       {"--default-user", "admin"},
		"name a folder":         {"--data-dir", ""},
		"is not an origin":      {"--ws-origins", "a.example, b.example"},
		"absent.pem":            {"--https", harness.AnyPort, "--tls-cert", "absent.pem", "--tls-key", "absent.pem"},
		"absent.toml":           {"--config", "absent.toml"},
		"absent.json":           {"--definitions", "absent.json"},
	}, func(t *testing.T, flags []string) {
		mention := strings.ReplaceAll(filepath.Base(t.Name()), "_", " ")
		harness.WantFailure(t, harness.Unstarted(t, flags...).ServeArgs(), mention)
	})
}

func TestAddressInUseNamesItsFlag(t *testing.T) {
	taken := harness.Private(t).Process.Addresses["http"]
	second := harness.Broker{DataDir: t.TempDir(), Flags: []string{"--http", taken}}
	harness.WantFailure(t, second.ServeArgs(), "--http", taken)
}

func TestDefaultUserReplacesGuestAtFirstStartOnly(t *testing.T) {
	b := harness.Private(t, "--default-user", "admin", "--default-password", "first")
	harness.Must(t, b.Login("admin", "first", "/"))
	harness.Equal(t, "guest's login", harness.ReplyCode(b.Login("guest", "guest", "/")), amqp.AccessRefused)

	b.Flags = []string{"--default-user", "other", "--default-password", "second"}
	b.Restart(t, syscall.SIGTERM)
	harness.Must(t, b.Login("admin", "first", "/"))
	b.WantLogged(t, "the default user was not created")
}

func TestEveryFlagOfServeIsInTheManual(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/configuration.md")
	harness.Must(t, err)
	help, _ := harness.RunCommand(t, "serve", "--help")
	for _, flag := range regexp.MustCompile(`(?m)^\s+--([a-z-]+)`).FindAllStringSubmatch(help, -1) {
		variable := "CAIRNMQ_" + strings.ToUpper(strings.ReplaceAll(flag[1], "-", "_"))
		if !strings.Contains(string(page), "`--"+flag[1]) || !strings.Contains(string(page), "`"+variable+"`") {
			t.Errorf("the page lacks --%s or %s", flag[1], variable)
		}
	}
}

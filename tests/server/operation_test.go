package server

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestCertificatesAreReadAgainWhenTheirFilesChange(t *testing.T) {
	b := harness.Secured(t)
	renewed := harness.NewIdentity(t, "renewed", b.Authority)
	harness.Must(t, os.Rename(renewed.CertFile, b.Own.CertFile))
	b.WantLogged(t, "cannot reload the TLS files")
	b.WantCertificate(t, "broker")
	harness.Must(t, os.Rename(renewed.KeyFile, b.Own.KeyFile))
	b.WantLogged(t, "reloaded the TLS files")
	b.WantCertificate(t, "renewed")
}

func TestVHostsAndPoliciesHaveCommands(t *testing.T) {
	console, _ := harness.Operated(t)
	console.Run("vhosts add shop --queue-type quorum --description orders")
	console.WantFailure("exists", "vhosts add shop")
	console.WantShown("shop quorum 0 no - orders", "vhosts")
	console.Run("policies set short max-length=5 overflow=reject-publish --pattern ^a --vhost shop --priority 2")
	console.Run("policies set cap max-length=9 --pattern . --operator --vhost shop --apply-to queues")
	console.WantShown(`shop short ^a all 2 max-length=5 overflow="reject-publish"`, "policies --all-vhosts")
	console.Run("policies delete short --vhost shop")
	harness.Equal(t, "policies", console.Column("name", "policies --vhost shop"), nil)
	harness.Equal(t, "operator policies", console.Column("name", "policies --operator --vhost shop"), []string{"cap"})
	console.Run("vhosts delete shop")
	harness.Equal(t, "vhosts", console.Column("name", "vhosts"), []string{"/"})
}

func TestBashCompletesCommandsFlagsAndChoices(t *testing.T) {
	t.Parallel()
	harness.NeedTool(t, "install bash", "bash", "--version")
	program, err := harness.Command(t.Context(), nil)
	harness.Must(t, err)
	script := harness.Console{T: t}.Run("completion bash")
	for typed, want := range map[string]string{
		"sho": "shovels", "shovels --vhost stop st": "start stop", "queues --all": "--all-vhosts", "serve --log-level ": "debug info warn error", "comp": "completion",
	} {
		line := fmt.Sprintf(`COMP_LINE=%q; COMP_POINT=${#COMP_LINE}; _cairnmq; echo "${COMPREPLY[*]}"`, program.Path+" "+typed)
		output, err := exec.CommandContext(t.Context(), "bash", "-c", script+line).CombinedOutput()
		harness.Must(t, err)
		harness.Equal(t, typed, strings.TrimSpace(string(output)), want)
	}
}

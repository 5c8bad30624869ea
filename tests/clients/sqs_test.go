package clients

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

// sdkModule is a module of its own, so that those who import this one do not depend on AWS's SDK and gocloud.
const sdkModule = "awssdk"

// runOverSQS gives a program a broker of its own, and an access key, in the variables that AWS's SDKs read.
// A POST to RESTART_URL kills that broker, and is answered once it is back. The program must ask for that so many times.
func runOverSQS(t *testing.T, restarts int, program ...string) {
	b := harness.Private(t)
	endpoint := b.Endpoint(t)
	id, secret := b.Console(t).AccessKey("guest")
	restarted := make(chan error, restarts+1)
	restarter := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { restarted <- endpoint.Crash() }))
	defer restarter.Close()

	b.WantSuccess(t, slices.Concat([]string{
		"env", "AWS_ENDPOINT_URL=" + endpoint.URL, "AWS_ACCESS_KEY_ID=" + id, "AWS_SECRET_ACCESS_KEY=" + secret,
		"AWS_REGION=eu-west-1", "AWS_DEFAULT_REGION=eu-west-1", "AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"no_proxy=127.0.0.1", "RESTART_URL=" + restarter.URL,
	}, program)...)
	harness.Equal(t, "restarts", len(restarted), restarts)
	for range restarts {
		harness.Must(t, <-restarted)
	}
}

func skipIfShort(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out the clients of SQS, which are slow to start")
	}
}

func TestBoto3(t *testing.T) {
	skipIfShort(t)
	harness.NeedPython(t, "boto3")
	runOverSQS(t, 1, "python3", "sqs_boto3_client.py")
}

func TestCeleryOverSQS(t *testing.T) {
	skipIfShort(t)
	harness.NeedPython(t, "celery,boto3,pycurl")
	runOverSQS(t, 1, "python3", "sqs_celery_client.py", t.TempDir())
}

func TestSQSConsumer(t *testing.T) {
	skipIfShort(t)
	harness.NeedTool(t, "install Node.js, and run npm ci in the repository's root", "node", "-e", "require.resolve('sqs-consumer')")
	runOverSQS(t, 1, "node", "sqs_consumer_client.js")
}

// TestTheGoSDK runs the tests of sdkModule.
func TestTheGoSDK(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	harness.NeedTool(t, fmt.Sprintf("let go download the modules of tests/clients/%s", sdkModule), "go", "list", "-C", sdkModule, "-deps", "-test", ".")
	tests := filepath.Join(t.TempDir(), "tests")
	if out, err := exec.CommandContext(t.Context(), "go", "test", "-C", sdkModule, "-c", "-vet=off", "-o", tests).CombinedOutput(); err != nil {
		t.Fatalf("build %s: %v\n%s", sdkModule, err, out)
	}
	t.Run("work", func(t *testing.T) { runOverSQS(t, 1, tests, "-test.skip", "Gocloud") })
	t.Run("gocloud", func(t *testing.T) { runOverSQS(t, 0, tests, "-test.run", "Gocloud") })
}

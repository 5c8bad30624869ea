// Package mqtt tests MQTT, through Paho, mosquitto's clients and raw packets.
package mqtt

import (
	"testing"

	"github.com/cairnmq/cairnmq/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

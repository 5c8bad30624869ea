package poll

import (
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/cairnmq/cairnmq/proto/cairnmq/v1"
)

// FuzzCodecs checks that the count which guards the decoder misses no message, and that a refusal of JSON is short.
func FuzzCodecs(f *testing.F) {
	const sample = `{"routingKey": "jobs", "messages": [{"body": "aGk=", "delay": "1s", "headers": {"a": [1, {"b": null}]}}]}`
	var request pb.SendRequest
	if err := jsonCodec("json").Unmarshal([]byte(sample), &request); err != nil {
		f.Fatal(err)
	}
	encoded, _ := proto.Marshal(&request)
	f.Add([]byte(sample))
	f.Add(encoded)
	f.Fuzz(func(t *testing.T, data []byte) {
		var request pb.SendRequest
		if err := jsonCodec("json").Unmarshal(data, &request); err != nil && len([]rune(err.Error())) > 400 {
			t.Fatal(err)
		}
		if (binaryCodec{}).Unmarshal(data, &request) != nil {
			return
		}
		if count := countValues(data, request.ProtoReflect().Descriptor(), maxDepth); count < len(request.Messages) {
			t.Fatalf("%d values were counted in %d messages", count, len(request.Messages))
		}
	})
}

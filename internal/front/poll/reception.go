package poll

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/cairnmq/cairnmq/internal/broker"
	"github.com/cairnmq/cairnmq/internal/front"
	pb "github.com/cairnmq/cairnmq/proto/cairnmq/v1"
)

// This file is for a node of a cluster, which has to find a call's vhost before it can choose the broker for it.

// SmallRequest is the most that a call may have, unless it is a Send.
const SmallRequest = smallRequest

// vhostField is the number of that field in every request.
const vhostField = 1

// Matches reports whether a request is a call of the service.
func Matches(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/"+pb.QueueServiceName+"/") }

// Settles reports whether a call ends or extends leases.
func Settles(r *http.Request) bool { return settling[r.URL.Path] }

// LargestRequest returns the most that is read of any call.
func LargestRequest(maxMessageSize int64) int64 {
	return Options{MaxMessageSize: maxMessageSize}.largeRequest()
}

// Unavailable answers a call when there is no broker to serve it.
func Unavailable(w http.ResponseWriter, r *http.Request, why error) {
	var refusal error = connect.NewError(connect.CodeUnavailable, why)
	if errors.Is(why, front.ErrBusy) {
		refusal = exhausted(why)
	}
	_ = connect.NewErrorWriter().Write(w, r, refusal) // this fails only if the caller has gone
}

// VHostOf returns the one that a call names. It reads a compressed body through charged, which may cut that short.
// For a call that is malformed it returns the default vhost, whose broker then says what is wrong.
func VHostOf(header http.Header, body []byte, charged func(io.Reader) io.Reader) (string, error) {
	contentType, isCompressed := strings.ToLower(header.Get("Content-Type")), header.Get("Content-Encoding") == "gzip"
	// gRPC puts a flag and a length before each message.
	if prefix := 5; strings.HasPrefix(contentType, "application/grpc") && len(body) >= prefix {
		isCompressed, body = body[0]&1 != 0, body[prefix:]
	}
	if isCompressed {
		plain, err := gzip.NewReader(bytes.NewReader(body))
		if err == nil {
			body, err = io.ReadAll(charged(plain))
		}
		if errors.Is(err, front.ErrBusy) {
			return "", err
		}
	}
	var request struct{ VHost string }
	if strings.Contains(contentType, "json") {
		// A stream has only its first value decoded, so what follows that cannot hide the vhost.
		_ = json.NewDecoder(bytes.NewReader(body)).Decode(&request)
	} else {
		request.VHost = lastText(body, vhostField)
	}
	return cmp.Or(request.VHost, broker.DefaultVHost), nil
}

// lastText returns the value that protobuf gives a field of text, as far as the message can be read.
func lastText(encoded []byte, field protowire.Number) (text string) {
	for {
		number, kind, size := protowire.ConsumeField(encoded)
		if size < 0 {
			return text
		}
		if number == field && kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(encoded)
			text, _ = protowire.ConsumeString(encoded[tagSize:])
		}
		encoded = encoded[size:]
	}
}

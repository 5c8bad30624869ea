package harness

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

const pollService = "cairnmq.v1.QueueService"

// PollFunc makes a call whose request and reply are JSON. An error's text is "code: message".
type PollFunc func(ctx context.Context, method, request string) (reply []byte, err error)

// OverGRPC uses grpc-go, and knows only what reflection tells it.
func OverGRPC(t *testing.T, address string, config *tls.Config) PollFunc {
	t.Helper()
	security := insecure.NewCredentials()
	if config != nil {
		security = credentials.NewTLS(config)
	}
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(security))
	Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	asGuest := metadata.Pairs("authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("guest:guest")))
	methods := reflectService(metadata.NewOutgoingContext(t.Context(), asGuest), t, conn).Methods()
	return func(ctx context.Context, method, request string) ([]byte, error) {
		described := methods.ByName(protoreflect.Name(method))
		in, out := dynamicpb.NewMessage(described.Input()), dynamicpb.NewMessage(described.Output())
		if err := protojson.Unmarshal([]byte(request), in); err != nil {
			return nil, err
		}
		if err := conn.Invoke(metadata.NewOutgoingContext(ctx, asGuest), "/"+pollService+"/"+method, in, out); err != nil {
			code := strings.NewReplacer(codes.InvalidArgument.String(), "invalid_argument").Replace(status.Code(err).String())
			return nil, fmt.Errorf("%s: %s", code, status.Convert(err).Message())
		}
		return protojson.Marshal(out)
	}
}

func reflectService(ctx context.Context, t *testing.T, conn *grpc.ClientConn) protoreflect.ServiceDescriptor {
	t.Helper()
	stream, err := reflection.NewServerReflectionClient(conn).ServerReflectionInfo(ctx)
	Must(t, err)
	Must(t, stream.Send(&reflection.ServerReflectionRequest{
		MessageRequest: &reflection.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: pollService},
	}))
	reply, err := stream.Recv()
	Must(t, err)
	Must(t, stream.CloseSend())
	var set descriptorpb.FileDescriptorSet
	for _, encoded := range reply.GetFileDescriptorResponse().GetFileDescriptorProto() {
		file := &descriptorpb.FileDescriptorProto{}
		Must(t, proto.Unmarshal(encoded, file))
		set.File = append(set.File, file)
	}
	files, err := protodesc.NewFiles(&set)
	Must(t, err)
	service, err := files.FindDescriptorByName(pollService)
	Must(t, err)
	return service.(protoreflect.ServiceDescriptor)
}

func overCurl(t *testing.T, address string, flags ...string) PollFunc {
	t.Helper()
	NeedTool(t, "install curl", "curl", "--version")
	return func(ctx context.Context, method, request string) ([]byte, error) {
		cmd := exec.CommandContext(ctx, "curl", append([]string{
			"--silent", "--noproxy", "*", "--user", "guest:guest", "--header", "Content-Type: application/json", "--data-binary", "@-",
			"http://" + address + "/" + pollService + "/" + method,
		}, flags...)...)
		cmd.Stdin = strings.NewReader(request)
		reply, err := cmd.Output()
		var refusal struct{ Code, Message string }
		if json.Unmarshal(reply, &refusal) == nil && refusal.Code != "" {
			return nil, fmt.Errorf("%s: %s", refusal.Code, refusal.Message)
		}
		return reply, err
	}
}

// Poller calls the long poll. Its methods take a request as a format and arguments.
type Poller struct {
	T    *testing.T
	Call PollFunc
}

func (b *Broker) Curl(t *testing.T, flags ...string) Poller {
	return Poller{t, overCurl(t, b.Process.Addresses["http"], flags...)}
}

func (b *Broker) GRPC(t *testing.T) Poller {
	return Poller{t, OverGRPC(t, b.Process.Addresses["http"], nil)}
}

type PollReply struct {
	Messages  []map[string]any
	Results   []struct{ Status, ID string }
	Failed    []struct{ Receipt, Reason string }
	Cancelled int
}

func (p Poller) Do(method, request string, args ...any) (reply PollReply) {
	p.T.Helper()
	text, err := p.Call(p.T.Context(), method, fmt.Sprintf(request, args...))
	Must(p.T, err)
	Must(p.T, json.Unmarshal(text, &reply))
	return reply
}

func (p Poller) WantRefused(code, mention, method, request string, args ...any) {
	p.T.Helper()
	reply, err := p.Call(p.T.Context(), method, fmt.Sprintf(request, args...))
	if err == nil || !strings.HasPrefix(err.Error(), code+": ") || !strings.Contains(err.Error(), mention) {
		p.T.Errorf("%s %.200s: got %s, %v; want %s about %q", method, request, reply, err, code, mention)
	}
}

// ReceiveOne returns a message's receipt, and the rest of it but for the time that it entered its queue.
func (p Poller) ReceiveOne(queue string) (receipt string, rest map[string]any) {
	p.T.Helper()
	messages := p.Do("Receive", `{"queue": %q, "invisibleDuration": "3600s"}`, queue).Messages
	Equal(p.T, "messages", len(messages), 1)
	receipt = messages[0]["receipt"].(string)
	Must(p.T, ErrOf(time.Parse(time.RFC3339, fmt.Sprint(messages[0]["enteredAt"]))))
	delete(messages[0], "receipt")
	delete(messages[0], "enteredAt")
	return receipt, messages[0]
}

// Settle returns the first word of why a receipt failed, or "".
func (p Poller) Settle(method, queue, receipt, more string) (failure string) {
	p.T.Helper()
	for _, failed := range p.Do(method, `{"queue": %q, "receipts": [%q] %s}`, queue, receipt, more).Failed {
		Equal(p.T, "the failed receipt", failed.Receipt, receipt)
		failure, _, _ = strings.Cut(failed.Reason, ":")
	}
	return failure
}

// Park starts a Receive, and returns once it is waiting at the broker. Its reply or error comes on the channel.
func (p Poller) Park(ctx context.Context, c *Client, queue string) <-chan string {
	done := make(chan string, 1)
	go func() {
		reply, err := p.Call(ctx, "Receive", fmt.Sprintf(`{"queue": %q, "wait": "60s"}`, queue))
		done <- fmt.Sprintf("%s %v", reply, err)
	}()
	c.WantConsumerCount(queue, 1)
	return done
}

// Package front has what the protocols share above their sockets. The protocols are
// its subpackages amqp, mqtt, poll and sqs, and package socket has what lies below.
//
// A front only translates. It decodes requests into calls of the broker, and encodes what
// comes back. It decides nothing about messages, so a feature is written once and every protocol has it.
//
// # Adding a protocol
//
// Make a package beside the others, with a codec (bytes to requests and back, with a fuzz
// target) and a mapping (its messages to message.Message, and the kinds in package fault and
// broker.ErrNoRoom to its error codes). Start it from internal/server. The rest is here.
//
// A protocol of requests and replies over HTTP follows package poll. For each request:
//
//  1. Log the caller in with httplogin, and admit its socket.Slot.
//  2. Charge the request to the memory of [Calls], until the reply has been written.
//  3. If it publishes, ask [AdmitPublisher] before reading its body.
//  4. Get a session from Broker.ConnectAs. Send with [PublishAll], and receive and
//     settle with the session's leases, which outlast the request.
//
// A protocol with lasting connections follows package mqtt. A socket.Roster runs one goroutine for each:
//
//  1. In the socket.Lobby, shake hands, [Login] and [Attach]. Close the session when the connection ends.
//  2. Handle all the requests that one read has brought as one [Burst].
//  3. Before each publish ask [AdmitPublisher], and stop reading for as long as it says. Then call the
//     burst's Pace, which lets others at the gate, and its Screen, which checks slow rights with the gate free.
//  4. Give each publish's answer to [Confirms], which sends it when the message is safe.
//  5. Send everything through a socket.Outbox, and ask that to admit each delivery.
//
// # The one rule
//
// An open batch holds the broker's gate, which every commit needs. So does the broker while it calls a
// consumer's Deliver. Until the gate is free a front must not log, write to a socket or wait for anything.
// It appends to its outbox instead, and calls [Burst.End] before all else.
package front

package mqtt

import (
	"cmp"
	"crypto/rand"
	"math"
	"time"

	"github.com/cairnmq/cairnmq/internal/front/mqtt/packet"
)

// negotiate settles the terms of the connection, and returns the properties of
// its CONNACK. It comes before the session is touched, so a client that is
// refused here has taken over nothing and leaves no will.
func (c *connection) negotiate(connect *packet.Connect) (packet.Properties, error) {
	asked := connect.Properties
	persistentBefore5 := c.version != packet.V5 && !connect.CleanStart
	_, extended := asked.Get(packet.AuthMethod)
	_, hasAuthData := asked.Get(packet.AuthData)
	switch {
	case hasAuthData && !extended:
		return nil, packet.ProtocolError.Errorf("authentication data needs a method")
	case extended:
		return nil, packet.BadAuthMethod.Errorf("there is no extended authentication: send a user name and a password")
	case len(connect.ClientID) > maxClientID:
		return nil, packet.ClientIDNotValid.Errorf("a client id may have %d bytes", maxClientID)
	case connect.ClientID == "" && persistentBefore5:
		return nil, packet.ClientIDNotValid.Errorf("a persistent session needs a client id")
	}
	c.clientID = cmp.Or(connect.ClientID, "cairnmq-"+rand.Text())
	c.wantsProblems = asked.Number(packet.RequestProblemInfo, 1) == 1
	c.expiry = c.server.capExpiry(asked.Number(packet.SessionExpiry, 0))
	if persistentBefore5 {
		c.expiry = c.server.MaxSessionExpiry
	}
	offered, err := c.offer(connect)
	// A client that cannot be told a limit is not held to one.
	c.maxUnreleased = int(offered.Number(packet.ReceiveMaximum, math.MaxUint16))
	return offered, err
}

// offer returns as many of CONNACK's properties as fit in a packet that the client takes.
func (c *connection) offer(connect *packet.Connect) (offered packet.Properties, err error) {
	if c.version != packet.V5 {
		return nil, nil
	}
	if seconds := uint32(c.expiry / time.Second); seconds != connect.Properties.Number(packet.SessionExpiry, 0) {
		offered = append(offered, packet.Property{ID: packet.SessionExpiry, Number: seconds})
	}
	if connect.ClientID == "" {
		offered = append(offered, packet.Property{ID: packet.AssignedClientID, Text: c.clientID})
	}
	// The client has to learn those two, but can do without the limits.
	required := len(offered)
	offered = append(offered,
		packet.Property{ID: packet.ReceiveMaximum, Number: receiveMaximum},
		packet.Property{ID: packet.MaximumPacketSize, Number: uint32(c.server.maxPacket())},
		packet.Property{ID: packet.TopicAliasMaximum, Number: maxTopicAlias},
	)
	for {
		size := len(packet.AppendConnAck(nil, c.version, false, packet.Success, offered))
		if size <= c.maxPacket {
			return offered, nil
		}
		if len(offered) == required {
			return nil, packet.PacketTooLarge.Errorf("CONNACK needs %d bytes, and the client takes %d", size, c.maxPacket)
		}
		offered = offered[:len(offered)-1]
	}
}

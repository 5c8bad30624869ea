package client

import (
	"bufio"
	"net"
	"sync"
)

const corkBuffer = 64 << 10

// cork lets the messages of a batch share their writes to the socket. amqp091-go
// makes one for each message, which costs more than all else that it does.
type cork struct {
	net.Conn
	mu sync.Mutex
	// holders counts the batches that are writing. Unless there is one, nothing is buffered.
	holders int
	buffer  *bufio.Writer
}

func (c *cork) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holders == 0 {
		return c.Conn.Write(p)
	}
	return c.buffer.Write(p)
}

// hold delays everybody's writes, so until release the caller must wait for nothing but the socket.
func (c *cork) hold() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.buffer == nil {
		c.buffer = bufio.NewWriterSize(c.Conn, corkBuffer)
	}
	c.holders++
}

func (c *cork) release() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.holders--
	return c.buffer.Flush()
}

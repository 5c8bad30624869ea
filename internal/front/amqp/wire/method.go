package wire

import "fmt"

// Method is a class id in the high half and a method id in the low half.
type Method uint32

// The classes.
const (
	ClassConnection = 10
	ClassChannel    = 20
	ClassAccess     = 30
	ClassExchange   = 40
	ClassQueue      = 50
	ClassBasic      = 60
	ClassConfirm    = 85
	ClassTx         = 90
)

// The methods.
const (
	ConnectionStart          Method = ClassConnection<<16 | 10
	ConnectionStartOk        Method = ClassConnection<<16 | 11
	ConnectionSecure         Method = ClassConnection<<16 | 20
	ConnectionSecureOk       Method = ClassConnection<<16 | 21
	ConnectionTune           Method = ClassConnection<<16 | 30
	ConnectionTuneOk         Method = ClassConnection<<16 | 31
	ConnectionOpen           Method = ClassConnection<<16 | 40
	ConnectionOpenOk         Method = ClassConnection<<16 | 41
	ConnectionClose          Method = ClassConnection<<16 | 50
	ConnectionCloseOk        Method = ClassConnection<<16 | 51
	ConnectionBlocked        Method = ClassConnection<<16 | 60
	ConnectionUnblocked      Method = ClassConnection<<16 | 61
	ConnectionUpdateSecret   Method = ClassConnection<<16 | 70
	ConnectionUpdateSecretOk Method = ClassConnection<<16 | 71

	ChannelOpen    Method = ClassChannel<<16 | 10
	ChannelOpenOk  Method = ClassChannel<<16 | 11
	ChannelFlow    Method = ClassChannel<<16 | 20
	ChannelFlowOk  Method = ClassChannel<<16 | 21
	ChannelClose   Method = ClassChannel<<16 | 40
	ChannelCloseOk Method = ClassChannel<<16 | 41

	AccessRequest   Method = ClassAccess<<16 | 10
	AccessRequestOk Method = ClassAccess<<16 | 11

	ExchangeDeclare   Method = ClassExchange<<16 | 10
	ExchangeDeclareOk Method = ClassExchange<<16 | 11
	ExchangeDelete    Method = ClassExchange<<16 | 20
	ExchangeDeleteOk  Method = ClassExchange<<16 | 21
	ExchangeBind      Method = ClassExchange<<16 | 30
	ExchangeBindOk    Method = ClassExchange<<16 | 31
	ExchangeUnbind    Method = ClassExchange<<16 | 40
	ExchangeUnbindOk  Method = ClassExchange<<16 | 51

	QueueDeclare   Method = ClassQueue<<16 | 10
	QueueDeclareOk Method = ClassQueue<<16 | 11
	QueueBind      Method = ClassQueue<<16 | 20
	QueueBindOk    Method = ClassQueue<<16 | 21
	QueuePurge     Method = ClassQueue<<16 | 30
	QueuePurgeOk   Method = ClassQueue<<16 | 31
	QueueDelete    Method = ClassQueue<<16 | 40
	QueueDeleteOk  Method = ClassQueue<<16 | 41
	QueueUnbind    Method = ClassQueue<<16 | 50
	QueueUnbindOk  Method = ClassQueue<<16 | 51

	BasicQos          Method = ClassBasic<<16 | 10
	BasicQosOk        Method = ClassBasic<<16 | 11
	BasicConsume      Method = ClassBasic<<16 | 20
	BasicConsumeOk    Method = ClassBasic<<16 | 21
	BasicCancel       Method = ClassBasic<<16 | 30
	BasicCancelOk     Method = ClassBasic<<16 | 31
	BasicPublish      Method = ClassBasic<<16 | 40
	BasicReturn       Method = ClassBasic<<16 | 50
	BasicDeliver      Method = ClassBasic<<16 | 60
	BasicGet          Method = ClassBasic<<16 | 70
	BasicGetOk        Method = ClassBasic<<16 | 71
	BasicGetEmpty     Method = ClassBasic<<16 | 72
	BasicAck          Method = ClassBasic<<16 | 80
	BasicReject       Method = ClassBasic<<16 | 90
	BasicRecoverAsync Method = ClassBasic<<16 | 100
	BasicRecover      Method = ClassBasic<<16 | 110
	BasicRecoverOk    Method = ClassBasic<<16 | 111
	BasicNack         Method = ClassBasic<<16 | 120

	ConfirmSelect   Method = ClassConfirm<<16 | 10
	ConfirmSelectOk Method = ClassConfirm<<16 | 11

	TxSelect     Method = ClassTx<<16 | 10
	TxSelectOk   Method = ClassTx<<16 | 11
	TxCommit     Method = ClassTx<<16 | 20
	TxCommitOk   Method = ClassTx<<16 | 21
	TxRollback   Method = ClassTx<<16 | 30
	TxRollbackOk Method = ClassTx<<16 | 31
)

var methodNames = map[Method]string{
	ConnectionStart: "connection.start", ConnectionStartOk: "connection.start-ok",
	ConnectionSecure: "connection.secure", ConnectionSecureOk: "connection.secure-ok",
	ConnectionTune: "connection.tune", ConnectionTuneOk: "connection.tune-ok",
	ConnectionOpen: "connection.open", ConnectionOpenOk: "connection.open-ok",
	ConnectionClose: "connection.close", ConnectionCloseOk: "connection.close-ok",
	ConnectionBlocked: "connection.blocked", ConnectionUnblocked: "connection.unblocked",
	ConnectionUpdateSecret: "connection.update-secret", ConnectionUpdateSecretOk: "connection.update-secret-ok",
	ChannelOpen: "channel.open", ChannelOpenOk: "channel.open-ok",
	ChannelFlow: "channel.flow", ChannelFlowOk: "channel.flow-ok",
	ChannelClose: "channel.close", ChannelCloseOk: "channel.close-ok",
	AccessRequest: "access.request", AccessRequestOk: "access.request-ok",
	ExchangeDeclare: "exchange.declare", ExchangeDeclareOk: "exchange.declare-ok",
	ExchangeDelete: "exchange.delete", ExchangeDeleteOk: "exchange.delete-ok",
	ExchangeBind: "exchange.bind", ExchangeBindOk: "exchange.bind-ok",
	ExchangeUnbind: "exchange.unbind", ExchangeUnbindOk: "exchange.unbind-ok",
	QueueDeclare: "queue.declare", QueueDeclareOk: "queue.declare-ok",
	QueueBind: "queue.bind", QueueBindOk: "queue.bind-ok",
	QueuePurge: "queue.purge", QueuePurgeOk: "queue.purge-ok",
	QueueDelete: "queue.delete", QueueDeleteOk: "queue.delete-ok",
	QueueUnbind: "queue.unbind", QueueUnbindOk: "queue.unbind-ok",
	BasicQos: "basic.qos", BasicQosOk: "basic.qos-ok",
	BasicConsume: "basic.consume", BasicConsumeOk: "basic.consume-ok",
	BasicCancel: "basic.cancel", BasicCancelOk: "basic.cancel-ok",
	BasicPublish: "basic.publish", BasicReturn: "basic.return",
	BasicDeliver: "basic.deliver", BasicGet: "basic.get",
	BasicGetOk: "basic.get-ok", BasicGetEmpty: "basic.get-empty",
	BasicAck: "basic.ack", BasicReject: "basic.reject",
	BasicRecoverAsync: "basic.recover-async", BasicRecover: "basic.recover",
	BasicRecoverOk: "basic.recover-ok", BasicNack: "basic.nack",
	ConfirmSelect: "confirm.select", ConfirmSelectOk: "confirm.select-ok",
	TxSelect: "tx.select", TxSelectOk: "tx.select-ok",
	TxCommit: "tx.commit", TxCommitOk: "tx.commit-ok",
	TxRollback: "tx.rollback", TxRollbackOk: "tx.rollback-ok",
}

// Class returns the method's class id.
func (m Method) Class() uint16 { return uint16(m >> 16) }

// Known reports whether the protocol has this method.
func (m Method) Known() bool { return methodNames[m] != "" }

func (m Method) String() string {
	if m.Known() {
		return methodNames[m]
	}
	return fmt.Sprintf("method %d of class %d", uint16(m), m.Class())
}

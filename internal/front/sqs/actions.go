package sqs

const (
	// maxMessageBytes is the most that SQS takes in one message, and in one batch.
	maxMessageBytes = 1 << 20
	// smallRequest bounds every request that sends no message. It has room for the longest policy with the most tags.
	smallRequest = 256 << 10
	// largeRequest bounds the others. JSON may spell one byte with six, and some SDKs do so for each < and ".
	largeRequest = 6*maxMessageBytes + smallRequest

	// unknownAction stands in the metrics for whatever is not in the table.
	unknownAction = "unknown"
)

// request is the arguments of an action. Its fields have the names that they have in JSON, and so have those of its reply.
type request interface {
	run(*call) (reply any, err error)
}

// emptyReply is that of an action which returns nothing.
type emptyReply struct{}

type action struct {
	newRequest func() request
	// sends is true if it adds messages. settles is true if it deletes them or changes their timeouts.
	sends, settles bool
	// batchOfSends has an error of its own for a request that is too large.
	batchOfSends bool
}

var actions = map[string]action{
	"SendMessage":                  {newRequest: of[sendMessage], sends: true},
	"SendMessageBatch":             {newRequest: of[sendMessageBatch], sends: true, batchOfSends: true},
	"ReceiveMessage":               {newRequest: of[receiveMessage]},
	"DeleteMessage":                {newRequest: of[deleteMessage], settles: true},
	"DeleteMessageBatch":           {newRequest: of[deleteMessageBatch], settles: true},
	"ChangeMessageVisibility":      {newRequest: of[changeVisibility], settles: true},
	"ChangeMessageVisibilityBatch": {newRequest: of[changeVisibilityBatch], settles: true},

	"CreateQueue":                {newRequest: of[createQueue]},
	"GetQueueUrl":                {newRequest: of[getQueueURL]},
	"DeleteQueue":                {newRequest: of[deleteQueue]},
	"PurgeQueue":                 {newRequest: of[purgeQueue]},
	"ListQueues":                 {newRequest: of[listQueues]},
	"ListDeadLetterSourceQueues": {newRequest: of[listDeadLetterSources]},

	"GetQueueAttributes": {newRequest: of[getQueueAttributes]},
	"SetQueueAttributes": {newRequest: of[setQueueAttributes]},
	"TagQueue":           {newRequest: of[tagQueue]},
	"UntagQueue":         {newRequest: of[untagQueue]},
	"ListQueueTags":      {newRequest: of[listQueueTags]},
	"AddPermission":      {newRequest: of[addPermission]},
	"RemovePermission":   {newRequest: of[removePermission]},

	"StartMessageMoveTask":  {newRequest: of[startMoveTask]},
	"ListMessageMoveTasks":  {newRequest: of[listMoveTasks]},
	"CancelMessageMoveTask": {newRequest: of[cancelMoveTask]},
}

func of[T any, Pointer interface {
	*T
	request
}]() request {
	return Pointer(new(T))
}

func (a action) sizeLimit() int64 {
	if a.sends {
		return largeRequest
	}
	return smallRequest
}

func (a action) tooLarge() error {
	switch {
	case a.batchOfSends:
		return batchRequestTooLong.errorf("Batch requests cannot be longer than %d bytes.", maxMessageBytes)
	case a.sends:
		return messageTooLong(maxMessageBytes)
	default:
		return invalidParameter.errorf("The request is longer than %d bytes.", smallRequest)
	}
}

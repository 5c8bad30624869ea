package budget

// Usage is what one share holds at a moment, for an operator to read.
type Usage struct {
	Key, Name string
	// Limit is 0 for none.
	Used, Limit int64
	// Advice says what to do when it holds too much.
	Advice string
}

// otherKey stands for the memory that is in no share.
const otherKey = "other"

var adviceByKey = map[string]string{
	"messages":   "Consume or purge the queues, or raise --memory-limit.",
	"lanes":      "Consume or purge the queues that have messages at many priorities, or raise --memory-limit.",
	"topology":   "Delete the queues, bindings or MQTT sessions that are not needed, or raise --memory-limit.",
	"clients":    "Close the connections that are not needed, or raise --memory-limit.",
	"deliveries": "Have consumers ack, give them a lower prefetch, or close their connections.",
	"outboxes":   "Close the connections of consumers that do not read.",
	"partials":   "Close the connections that leave messages half sent or transactions open.",
	"calls":      "End tails, and make fewer large calls at once.",
	"samples":    "Delete the queues that are not needed, or raise --memory-limit.",
	"keys":       "Consume or purge the queues that have many keys waiting, or raise --memory-limit.",
	"ids":        "Shorten the queues' de-duplication windows, or raise --memory-limit.",
	"scheduled":  "Cancel the scheduled messages of queues that are gone, or raise --memory-limit.",
	"shovels":    "Stop the shovels that are not needed, or raise --memory-limit.",
	"audit":      "Raise --memory-limit.",
	"relays":     "Have clients call the nodes that lead their shards, or raise --memory-limit.",
	otherKey:     "Raise --memory-limit. If it grows while the shares do not, report that as a bug.",
}

// Held returns the bytes that all shares hold together. Nil Shares hold nothing.
func (s *Shares) Held() (bytes int64) {
	if s == nil {
		return 0
	}
	for _, share := range s.All() {
		bytes += share.Held()
	}
	return bytes
}

// Usage divides the live memory of the process among the shares, in the order of All, and
// ends with what is in none of them. With nil Shares that last part is all there is.
func (s *Shares) Usage(live int64) (parts []Usage) {
	if s != nil {
		for _, share := range s.All() {
			used := max(share.Held(), 0)
			parts = append(parts, Usage{share.Key, share.Name, used, share.Limit, adviceByKey[share.Key]})
			live -= used
		}
	}
	// Charges are estimates, and live is as old as the last garbage collection, so the rest may come out below zero.
	return append(parts, Usage{otherKey, "data that is in no share", max(live, 0), 0, adviceByKey[otherKey]})
}

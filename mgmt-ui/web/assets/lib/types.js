/**
 * @typedef {object} Page
 * @property {string} title
 * @property {() => Promise<() => import("./dom.js").Child>} load Asks the broker, and returns the view of its answers.
 * @property {() => void} [leave] Called when another takes its place.
 */

// The parts of the API's answers that the UI reads. /api/openapi.json has the whole.

/** @typedef {Record<string, any>} Table */
/** @typedef {{rate: number, samples?: {sample: number, timestamp: number}[]}} Details */
/** @typedef {{name: string, tags: string[]}} User */

/**
 * @template T
 * @typedef {{items: T[], page: number, page_size: number, page_count: number, filtered_count: number, total_count: number}} Paged
 */

/**
 * @typedef {object} Lengths
 * @property {number} messages
 * @property {Details} messages_details
 * @property {number} messages_ready
 * @property {Details} messages_ready_details
 * @property {number} messages_unacknowledged
 * @property {Details} messages_unacknowledged_details
 * @property {number} messages_delayed
 */

/** @typedef {Record<`${"publish" | "deliver_get" | "ack" | "get_no_ack" | "dead_letter"}_details`, Details>} Flow */

/** @typedef {{messages_in_streams: number, messages_in_streams_details: Details}} InStreams */

/**
 * @typedef {object} Overview
 * @property {string} cluster_name
 * @property {string} product_version
 * @property {Lengths & InStreams & {messages_scheduled: number}} queue_totals
 * @property {Flow & Record<`${"drop" | "return"}_unroutable_details`, Details>} message_stats
 * @property {Record<"queues" | "connections" | "consumers", number>} object_totals
 */

/** @typedef {{share: string, holds: string, used: number, limit?: number, advice: string}} MemoryShare */
/** @typedef {{name: string, address?: string, role: string, running: boolean, leader: boolean, lag: number, shards: number[], leads: number[], leaving: boolean, uptime: number, mem_used: number, mem_limit: number, mem_alarm: boolean, memory_shares?: MemoryShare[], disk_used: number, disk_free?: number, disk_free_limit: number, disk_free_alarm: boolean, sockets_used: number, sockets_total?: number}} BrokerNode */
/** @typedef {{id: number, state: string, leader: string | null, nodes: string[], vhosts: string[], arriving?: {vhost: string, from: number, copied_bytes: number}}} Shard */

/**
 * @typedef {object} QueueFields
 * @property {string} name
 * @property {string} vhost
 * @property {string} type
 * @property {boolean} durable
 * @property {boolean} exclusive
 * @property {boolean} auto_delete
 * @property {boolean} paused
 * @property {number} consumers
 * @property {number} messages_held
 * @property {number} messages_stranded
 * @property {number} messages_scheduled
 * @property {number} oldest_message_age_seconds
 * @property {number} messages_dead_lettered
 * @property {boolean} [counting_dead_letters]
 * @property {string} [dead_letter_problem]
 * @property {number} long_poll_workers
 * @property {number} consumers_stalled_ms
 * @property {{groups: number, max_lag: number, missed: number, unattended: number}} [group_totals]
 * @property {number} message_bytes_ready
 * @property {Table} arguments
 * @property {Table} effective_policy_definition
 * @property {string | null} policy
 * @property {string | null} operator_policy
 * @property {SQS} [sqs]
 * @property {Limit} [at_limit]
 * @property {Record<Limit, number>} [limited_ms]
 * @property {{keys: number, in_retry: number, most_waiting: number}} [key_totals]
 * @property {TopKey[]} [top_keys]
 * @property {boolean} [keys_full]
 * @property {number} [deduplication_ids]
 * @property {boolean} [ids_full]
 * @property {Flow & {drop_repeat: number, drop_repeat_details: Details}} message_stats
 * @property {Consumer[]} consumer_details
 * @property {QueueSetting[]} effective_settings
 * @property {QueueSetting[]} default_settings
 * @property {QueueSetting[]} ignored_settings
 */
/** @typedef {{name: string, value: any, source: string, reason?: string}} QueueSetting Only an ignored one has a reason. */
/** @typedef {{fifo: boolean, fair: boolean, dead_letter_queue?: string, attributes?: Record<string, string>, tags?: Record<string, string>}} SQS A list has no attributes or tags. */
/** @typedef {"rate" | "concurrency" | "keys"} Limit */
/** @typedef {{key: string, messages_ready: number, messages_unacknowledged: number, messages_delayed: number, waits_for: "concurrency" | "retry" | "rate" | "turn"}} TopKey */
/** @typedef {QueueFields & Lengths} Queue */

/**
 * @typedef {object} Consumer
 * @property {string} consumer_tag
 * @property {number} prefetch_count
 * @property {number} messages_unacknowledged
 * @property {boolean} ack_required
 * @property {boolean} active
 * @property {boolean} [unbound]
 * @property {{name: string, vhost: string}} queue
 * @property {{name: string, number: number, connection_name: string, connection_shown_name: string, user: string}} channel_details
 */

/**
 * @typedef {object} Exchange
 * @property {string} name
 * @property {string} vhost
 * @property {string} type
 * @property {boolean} durable
 * @property {boolean} internal
 * @property {boolean} auto_delete
 * @property {Table} arguments
 * @property {string | null} policy
 * @property {number} messages_scheduled
 * @property {Record<`publish_${"in" | "out"}_details`, Details>} message_stats
 */

/** @typedef {{source: string, destination: string, destination_type: string, routing_key: string, arguments: Table}} Route */
/** @typedef {Route & {vhost: string, properties_key: string}} Binding */
/** @typedef {Omit<Route, "source"> & {kind: string, exchange: string, text: string}} Step */
/** @typedef {{queues: string[], steps: Step[]}} Explanation */

/**
 * @typedef {object} Message
 * @property {string} id
 * @property {string} exchange
 * @property {string} routing_key
 * @property {Table} properties
 * @property {string} payload
 * @property {"string" | "base64"} payload_encoding
 * @property {number} payload_bytes
 * @property {number} [attempts]
 * @property {boolean} [dead_lettered]
 * @property {string} [due_at]
 * @property {string} [name]
 * @property {Recurrence} [recurrence]
 * @property {string} [entered_at]
 * @property {MessageHolder} [holder]
 * @property {string} [delivered_at]
 * @property {number} [partition]
 * @property {number} [offset]
 */
/** @typedef {{kind: "consumer" | "get" | "lease", connection?: string, channel?: number, consumer_tag?: string, user?: string}} MessageHolder */
/** @typedef {{items: Message[], next: string | null, scanned?: number, total_count?: number, hidden_count?: number}} Messages */

/**
 * @typedef {object} Recurrence
 * @property {string} text
 * @property {string} [cron]
 * @property {string} [zone]
 * @property {"latest" | "all" | "skip"} missed
 * @property {string[]} next_runs
 * @property {"operator" | "permission" | "alarm"} [paused]
 * @property {number} runs
 * @property {number} runs_unroutable
 */

/** @typedef {"ready" | "unacked" | "retrying" | "held" | "stranded"} State */
/** @typedef {"delete" | "move" | "retry" | "replay"} Action */
/** @typedef {{cause: string, count: number, text: string}} Skip */

/**
 * @typedef {object} Task
 * @property {string} id
 * @property {string} vhost
 * @property {string} queue
 * @property {Action} action
 * @property {string} user
 * @property {"running" | "done" | "cancelled" | "failed"} state
 * @property {boolean} [paused]
 * @property {string} started_at
 * @property {number} total
 * @property {number} scanned
 * @property {number} done
 * @property {Skip[]} [skipped_because]
 * @property {string} [error]
 */

/**
 * @typedef {object} Connection
 * @property {string} name
 * @property {string} shown_name
 * @property {string} peer_host
 * @property {string} [user_provided_name]
 * @property {string} [client_id]
 * @property {number} [messages_dropped]
 * @property {string} user
 * @property {string} vhost
 * @property {string} state
 * @property {string} protocol
 * @property {boolean} ssl
 * @property {number} channels
 * @property {number} connected_at
 * @property {number} timeout
 * @property {Table} client_properties
 * @property {number} recv_oct
 * @property {Details} recv_oct_details
 * @property {number} send_oct
 * @property {Details} send_oct_details
 */

/** @typedef {{publish: number, publish_details: Details, deliver_get: number, deliver_get_details: Details}} ClientFlow */
/** @typedef {{expiry: number, has_will: boolean, messages_ready: number}} MQTTSession */
/** @typedef {Connection & {messages_unacknowledged: number, message_stats: ClientFlow, mqtt_session?: MQTTSession}} ConnectionDetail */
/** @typedef {{filter: string, qos: number}} Subscription */

/**
 * @typedef {object} Channel
 * @property {number} number
 * @property {boolean} confirm
 * @property {boolean} transactional
 * @property {number} consumer_count
 * @property {number} prefetch_count
 * @property {number} global_prefetch_count
 * @property {number} messages_unacknowledged
 * @property {number} messages_unconfirmed
 * @property {ClientFlow} message_stats
 */

/**
 * @typedef {object} Group
 * @property {string} name
 * @property {number} lag
 * @property {number} missed
 * @property {{consumer_tag: string, partitions: number[]}[]} members
 * @property {{partition: number, offset: number, lag: number}[]} positions
 */

/** @typedef {{shard: number, name: string, description: string, default_queue_type: string, tags: string[], protected_from_deletion: boolean, messages: number, messages_scheduled: number, mqtt_sessions: number, messages_in_mqtt_sessions: number}} VHost */
/** @typedef {{user: string, vhost: string, configure: string, write: string, read: string}} Permission */
/** @typedef {{name: string, vhost: string, pattern: string, "apply-to": string, priority: number, definition: Table}} Policy */

export {};

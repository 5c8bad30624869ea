// Package tests checks CairnMQ from the outside: it builds the cairnmq binary
// and talks to it through amqp091-go and through bare sockets. It imports none
// of the broker's code, so a mistake in the codec cannot cancel itself out.
//
// Each folder is a package of tests, but for harness, which has what they share:
//
//	amqp       AMQP 0-9-1: routing, queues, streams, delays, dead letters and bad frames
//	mqtt       MQTT 3.1.1 and 5
//	poll       the long poll, over gRPC and curl
//	sqs        SQS's API, by plain signed requests
//	api        the HTTP API, through the admin commands; definitions and metrics
//	access     tokens, the audit trail, proxies and the reset of a password
//	shovel     shovels and migrations
//	ui         the web UI, in Chromium
//	clients    the Go client, pika, amqplib, Celery and AWS's SDKs
//	server     the process: flags, TLS, signals, closing, and the limit of descriptors
//	storage    restarts, kill -9, full disks, backups and repairs
//	cluster    clusters of real processes, through faults
//	packaging  the Helm chart, the alerts and the dashboard
//	docs       the examples of the manual, run from their pages
//
// With CAIRNMQ_TEST_URL set to an amqp:// URL, the conformance tests run
// against that broker instead, which is how they are held to RabbitMQ's
// behaviour. Tests that need a process of their own, or that pin a choice only
// CairnMQ makes, are then skipped.
//
// The programs in clients/ put other languages' client libraries to work. A test
// whose library is not installed is skipped, and says what to install; with
// CAIRNMQ_TEST_REQUIRE_TOOLS=1, as under .ci/run, it fails. AWS's SDK for Go and
// gocloud are in clients/awssdk, a module of its own that depends on this one, so
// run "go mod tidy" there too after a change of go.mod.
package tests

// Puts @aws-sdk/client-sqs and sqs-consumer to work, with the broker in AWS_ENDPOINT_URL. A POST to RESTART_URL restarts that.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { QueueDoesNotExist, SQS } from "@aws-sdk/client-sqs";
import { Consumer } from "sqs-consumer";

/** @import { Message } from "@aws-sdk/client-sqs" */

const patience = 30_000;
const orders = 60;
/** The consumer restarts the broker while it holds this order, and fails every seventh once. */
const restartAt = 25;

/**
 * @param {string} name
 * @returns {string}
 */
function variable(name) {
  return process.env[name] ?? assert.fail(`${name} is not set`);
}

// The other orders of its batch are being deleted during the restart, which three attempts may not outlast.
const sqs = new SQS({ endpoint: variable("AWS_ENDPOINT_URL"), maxAttempts: 10 });
await assert.rejects(sqs.getQueueUrl({ QueueName: "orders" }), QueueDoesNotExist);
const { QueueUrl } = await sqs.createQueue({ QueueName: "orders", Attributes: { VisibilityTimeout: "3600" } });
assert.ok(QueueUrl);

/**
 * Sends ten orders. The SDK checks the digest of each.
 * @param {number} first
 */
async function sendTen(first) {
  const Entries = Array.from({ length: 10 }, (_, i) => ({
    Id: String(i),
    MessageBody: JSON.stringify({ order: first + i, note: "crème brûlée 🍮" }),
    MessageAttributes: { order: { DataType: "Number", StringValue: String(first + i) } },
  }));
  const { Successful } = await sqs.sendMessageBatch({ QueueUrl, Entries });
  assert.equal(Successful?.length, Entries.length);
}

/** @returns {Promise<boolean>} */
async function queueIsEmpty() {
  const { Attributes } = await sqs.getQueueAttributes({ QueueUrl, AttributeNames: ["All"] });
  return Attributes?.ApproximateNumberOfMessages === "0" && Attributes.ApproximateNumberOfMessagesNotVisible === "0";
}

/** @type {number[][]} The receive counts with which each order came. */
const receives = Array.from({ length: orders }, () => []);

/**
 * @param {Message} message
 * @returns {Promise<Message>} The message, for the consumer to delete.
 */
async function handleMessage(message) {
  const { order, note } = JSON.parse(message.Body ?? "");
  const count = Number(message.Attributes?.ApproximateReceiveCount);
  assert.deepEqual([note, message.MessageAttributes?.order.StringValue], ["crème brûlée 🍮", String(order)]);
  receives[order].push(count);
  if (order === restartAt) {
    await fetch(variable("RESTART_URL"), { method: "POST" });
  }
  if (order % 7 === 0 && count === 1) {
    throw new Error("out of stock");
  }
  return message;
}

const consumer = Consumer.create({
  sqs,
  queueUrl: QueueUrl,
  handleMessage,
  batchSize: 10,
  terminateVisibilityTimeout: true,
  messageAttributeNames: ["All"],
  messageSystemAttributeNames: ["ApproximateReceiveCount"],
});
consumer.on("error", assert.ifError);
consumer.on("processing_error", (error) => assert.match(error.message, /out of stock/));

for (let first = 0; first < orders; first += 10) {
  await sendTen(first);
}
consumer.start();
const deadline = AbortSignal.timeout(patience);
while (!(await queueIsEmpty())) {
  await sleep(50, undefined, { signal: deadline });
}
// The receive that is cut off is reported as an error.
consumer.removeAllListeners("error").on("error", () => {});
consumer.stop({ abort: true });
assert.deepEqual(
  receives,
  receives.map((_, order) => (order % 7 === 0 ? [1, 2] : [1])),
);

"""Puts boto3 to work on SQS, with the broker in AWS_ENDPOINT_URL. A POST to RESTART_URL restarts that.

An order fails until it is a dead letter, and is then moved back. The restart comes while it is in flight.
"""

import json
import os
import time
import urllib.request
import uuid
from typing import Any

import boto3

PATIENCE = 30
HOUR = 3600
ATTRIBUTES = {
    "customer": {"DataType": "String", "StringValue": "Zoë"},
    "total": {"DataType": "Number.euro", "StringValue": "19.95"},
    "seal": {"DataType": "Binary", "BinaryValue": b"\x00\xff"},
}

Message = dict[str, Any]

sqs = boto3.client("sqs", endpoint_url=os.environ["AWS_ENDPOINT_URL"])


def equal(got: object, want: object) -> None:
    if got != want:
        raise AssertionError(f"got {got!r}, want {want!r}")


def attribute(url: str, name: str) -> str:
    value: str = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=[name])["Attributes"][name]
    return value


def counts(url: str) -> list[int]:
    """Returns how many messages are visible, in flight and delayed."""
    return [int(attribute(url, f"ApproximateNumberOfMessages{kind}")) for kind in ("", "NotVisible", "Delayed")]


def receive(url: str, wait: int = 20) -> list[Message]:
    reply = sqs.receive_message(
        QueueUrl=url,
        MaxNumberOfMessages=10,
        WaitTimeSeconds=wait,
        MessageAttributeNames=["All"],
        MessageSystemAttributeNames=["All"],
    )
    messages: list[Message] = reply.get("Messages", [])
    return messages


def give_back(url: str, message: Message) -> None:
    sqs.change_message_visibility(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"], VisibilityTimeout=0)


def create_queues() -> tuple[str, str]:
    failed = sqs.create_queue(QueueName="orders-failed")["QueueUrl"]
    redrive = json.dumps({"deadLetterTargetArn": attribute(failed, "QueueArn"), "maxReceiveCount": 2})
    attributes = {"VisibilityTimeout": str(HOUR), "RedrivePolicy": redrive}
    return sqs.create_queue(QueueName="orders", Attributes=attributes, tags={"team": "shop"})["QueueUrl"], failed


def check_definitions(orders: str, failed: str) -> None:
    pages = sqs.get_paginator("list_queues").paginate(QueueNamePrefix="orders", PaginationConfig={"PageSize": 1})
    equal([page["QueueUrls"] for page in pages], [[orders], [failed]])
    equal(sqs.list_queue_tags(QueueUrl=orders)["Tags"], {"team": "shop"})
    equal(sqs.list_dead_letter_source_queues(QueueUrl=failed)["queueUrls"], [orders])
    try:
        sqs.get_queue_url(QueueName="returns")
    except sqs.exceptions.QueueDoesNotExist as error:
        equal(error.response["Error"]["Code"], "AWS.SimpleQueueService.NonExistentQueue")
    else:
        raise AssertionError("a queue that was never made has a URL")


def move_back(failed: str) -> None:
    source = attribute(failed, "QueueArn")
    sqs.start_message_move_task(SourceArn=source)
    deadline = time.monotonic() + PATIENCE
    while True:
        [task] = sqs.list_message_move_tasks(SourceArn=source)["Results"]
        if task["Status"] != "RUNNING" or time.monotonic() > deadline:
            break
        time.sleep(0.05)
    equal((task["Status"], task["ApproximateNumberOfMessagesMoved"]), ("COMPLETED", 1))


def main() -> None:
    orders, failed = create_queues()
    sqs.send_message(QueueUrl=orders, MessageBody="a reminder", DelaySeconds=900)
    sent = sqs.send_message(QueueUrl=orders, MessageBody="2 \N{HOT BEVERAGE}\r\n", MessageAttributes=ATTRIBUTES)
    uuid.UUID(sent["MessageId"])

    def check(message: Message, receives: int) -> None:
        equal((message["MessageId"], message["Body"]), (sent["MessageId"], "2 \N{HOT BEVERAGE}\r\n"))
        equal(message["MessageAttributes"], ATTRIBUTES)
        equal(message["MD5OfMessageAttributes"], sent["MD5OfMessageAttributes"])
        equal(message["Attributes"]["ApproximateReceiveCount"], str(receives))

    [order] = receive(orders)
    check(order, 1)

    urllib.request.urlopen(os.environ["RESTART_URL"], data=b"").close()

    check_definitions(orders, failed)
    equal(counts(orders), [0, 1, 1])
    equal(receive(orders, wait=0), [])
    give_back(orders, order)
    [order] = receive(orders)
    check(order, 2)
    give_back(orders, order)
    equal(receive(orders, wait=0), [])

    [letter] = receive(failed)
    check(letter, 3)
    equal(letter["Attributes"]["DeadLetterQueueSourceArn"], attribute(orders, "QueueArn"))
    give_back(failed, letter)
    move_back(failed)
    [order] = receive(orders)
    equal((order["Body"], order["MessageAttributes"]), (letter["Body"], ATTRIBUTES))
    sqs.delete_message(QueueUrl=orders, ReceiptHandle=order["ReceiptHandle"])
    equal((counts(orders), counts(failed)), ([0, 0, 1], [0, 0, 0]))
    sqs.purge_queue(QueueUrl=orders)
    equal(counts(orders), [0, 0, 0])


if __name__ == "__main__":
    main()

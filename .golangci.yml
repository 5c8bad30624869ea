version: "2"

linters:
  default: standard
  enable: [copyloopvar, depguard, errorlint, forbidigo, misspell, nolintlint, revive, unconvert, usestdlibvars]
  settings:
    misspell:
      ignore-rules: [mosquitto]
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: error-strings
        - name: receiver-naming
        - name: var-naming
    forbidigo:
      forbid:
        - pattern: \.Gate\b
          msg: only the shard takes the gate; use its View, Batch or Change
    # Imports point one way, down the layers that docs/architecture.md shows.
    depguard:
      rules:
        only-kv-knows-pebble:
          files: ["!**/store/kv/*.go", "!**/internal/enginetest/*.go", "!**/scripts/measure/speed_disk.go", "!$test"]
          deny:
            - pkg: github.com/cockroachdb/pebble
        kv-knows-no-messages:
          files: ["**/store/kv/*.go"]
          deny:
            - pkg: github.com/cairnmq/cairnmq/store
            - pkg: github.com/cairnmq/cairnmq/internal/base/message
        fronts-go-through-the-broker:
          files: ["**/internal/front/**", "**/internal/shovel/**", "!$test"]
          deny:
            - pkg: github.com/cairnmq/cairnmq/internal/server
            - pkg: github.com/cairnmq/cairnmq/internal/tool
            - pkg: github.com/cairnmq/cairnmq/internal/cluster
            - pkg: github.com/cairnmq/cairnmq/internal/sharding
            - pkg: github.com/cairnmq/cairnmq/mgmt-ui
            - pkg: github.com/cairnmq/cairnmq/internal/shard$
            - pkg: github.com/cairnmq/cairnmq/store
        amqp-knows-no-other-protocol:
          files: ["**/internal/front/amqp/**", "!$test"]
          deny:
            - pkg: github.com/cairnmq/cairnmq/internal/front/mqtt
            - pkg: github.com/cairnmq/cairnmq/internal/front/poll
            - pkg: github.com/cairnmq/cairnmq/internal/front/sqs
        mqtt-knows-no-other-protocol:
          files: ["**/internal/front/mqtt/**", "!$test"]
          deny:
            - pkg: github.com/cairnmq/cairnmq/internal/front/amqp
            - pkg: github.com/cairnmq/cairnmq/internal/front/poll
            - pkg: github.com/cairnmq/cairnmq/internal/front/sqs
        poll-knows-no-other-protocol:
          files: ["**/internal/front/poll/**", "!$test"]
          deny:
            - pkg: github.com/cairnmq/cairnmq/internal/front/amqp
            - pkg: github.com/cairnmq/cairnmq/internal/front/mqtt
            - pkg: github.com/cairnmq/cairnmq/internal/front/sqs
        sqs-knows-no-other-protocol:
          files: ["**/internal/front/sqs/**", "!$test"]
          deny:
            - pkg: github.com/cairnmq/cairnmq/internal/front/amqp
            - pkg: github.com/cairnmq/cairnmq/internal/front/mqtt
            - pkg: github.com/cairnmq/cairnmq/internal/front/poll
        the-api-goes-through-the-broker:
          files: ["**/mgmt-ui/**", "!$test"]
          deny:
            - pkg: github.com/cairnmq/cairnmq/internal/server
            - pkg: github.com/cairnmq/cairnmq/internal/tool
            - pkg: github.com/cairnmq/cairnmq/internal/shard$
            - pkg: github.com/cairnmq/cairnmq/store
        the-broker-knows-no-protocol:
          files: ["**/internal/broker/*.go", "!$test"]
          deny:
            - pkg: github.com/cairnmq/cairnmq/internal/server
            - pkg: github.com/cairnmq/cairnmq/internal/tool
            - pkg: github.com/cairnmq/cairnmq/internal/cluster
            - pkg: github.com/cairnmq/cairnmq/internal/sharding
            - pkg: github.com/cairnmq/cairnmq/mgmt-ui
            - pkg: github.com/cairnmq/cairnmq/internal/front
            - pkg: github.com/cairnmq/cairnmq/proto
        sessions-are-below-the-broker:
          files: ["**/internal/mqttsession/*.go", "!$test"]
          deny:
            - pkg: github.com/cairnmq/cairnmq/internal/server
            - pkg: github.com/cairnmq/cairnmq/internal/tool
            - pkg: github.com/cairnmq/cairnmq/internal/cluster
            - pkg: github.com/cairnmq/cairnmq/internal/sharding
            - pkg: github.com/cairnmq/cairnmq/mgmt-ui
            - pkg: github.com/cairnmq/cairnmq/internal/front
            - pkg: github.com/cairnmq/cairnmq/internal/broker
        the-shard-knows-only-destinations:
          files: ["**/internal/shard/*.go", "!$test"]
          deny:
            - pkg: github.com/cairnmq/cairnmq/internal/server
            - pkg: github.com/cairnmq/cairnmq/internal/tool
            - pkg: github.com/cairnmq/cairnmq/internal/cluster
            - pkg: github.com/cairnmq/cairnmq/internal/sharding
            - pkg: github.com/cairnmq/cairnmq/mgmt-ui
            - pkg: github.com/cairnmq/cairnmq/internal/front
            - pkg: github.com/cairnmq/cairnmq/internal/broker
            - pkg: github.com/cairnmq/cairnmq/internal/mqttsession
            - pkg: github.com/cairnmq/cairnmq/internal/mailbox
        engines-are-below-the-shard:
          files: ["**/queue/*.go", "**/store/*.go", "**/internal/schedule/*.go", "**/internal/stream/*.go", "**/internal/mailbox/*.go", "**/internal/attribute/*.go", "!$test"]
          deny:
            - pkg: github.com/cairnmq/cairnmq/internal/server
            - pkg: github.com/cairnmq/cairnmq/internal/tool
            - pkg: github.com/cairnmq/cairnmq/internal/cluster
            - pkg: github.com/cairnmq/cairnmq/internal/sharding
            - pkg: github.com/cairnmq/cairnmq/mgmt-ui
            - pkg: github.com/cairnmq/cairnmq/internal/front
            - pkg: github.com/cairnmq/cairnmq/internal/broker
            - pkg: github.com/cairnmq/cairnmq/internal/mqttsession
            - pkg: github.com/cairnmq/cairnmq/internal/shard$
            - pkg: github.com/cairnmq/cairnmq/internal/access
            - pkg: github.com/cairnmq/cairnmq/exchange
        the-cluster-knows-no-messages:
          files: ["**/internal/cluster/*.go", "!$test"]
          deny:
            - pkg: github.com/cairnmq/cairnmq/internal/broker
            - pkg: github.com/cairnmq/cairnmq/internal/shard$
            - pkg: github.com/cairnmq/cairnmq/internal/sharding
            - pkg: github.com/cairnmq/cairnmq/internal/base/message
        sharding-goes-through-the-broker:
          files: ["**/internal/sharding/*.go", "!$test"]
          deny:
            - pkg: github.com/cairnmq/cairnmq/internal/server
            - pkg: github.com/cairnmq/cairnmq/internal/tool
            - pkg: github.com/cairnmq/cairnmq/mgmt-ui
            - pkg: github.com/cairnmq/cairnmq/internal/shard$
        routing-is-pure:
          files: ["**/binding/*.go", "**/exchange/*.go", "**/dlx/*.go", "!$test"]
          allow: [$gostd, github.com/cairnmq/cairnmq/internal/base, github.com/cairnmq/cairnmq/binding]
        access-and-base-are-at-the-bottom:
          files: ["**/internal/access/**", "**/internal/base/**", "!$test"]
          list-mode: lax
          allow: [github.com/cairnmq/cairnmq/internal/base, github.com/cairnmq/cairnmq/internal/access]
          deny:
            - pkg: github.com/cairnmq/cairnmq
        tests-are-black-box:
          files: ["**/tests/**/*.go"]
          deny:
            - pkg: github.com/cairnmq/cairnmq/internal
  exclusions:
    rules:
      # The store seals under the gate, the shard hands it on, and tests of the engines stand in for the shard.
      - path: ^(store/|internal/shard/shard\.go|internal/enginetest/)|_test\.go$
        linters: [forbidigo]
      # The harness is test code, whose names are exported only to reach the other folders.
      - path: ^tests/harness/
        text: "^exported: exported .* should have comment"

formatters:
  enable: [gofmt]

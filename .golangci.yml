version: "2"

linters:
  default: standard
  enable: [copyloopvar, depguard, errorlint, misspell, nolintlint, revive, unconvert, usestdlibvars]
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
    # Imports point one way: protocols, broker, then the engine packages.
    depguard:
      rules:
        only-kv-knows-pebble:
          files: ["!**/store/kv/*.go", "!**/internal/enginetest/*.go", "!$test"]
          deny:
            - pkg: github.com/cockroachdb/pebble
        kv-knows-no-messages:
          files: ["**/store/kv/*.go"]
          deny:
            - pkg: github.com/cairnmq/cairnmq/store
            - pkg: github.com/cairnmq/cairnmq/internal/base/message
        only-protocols-know-protocols:
          files: ["**/internal/broker/*.go"]
          deny:
            - pkg: github.com/cairnmq/cairnmq/internal/front/amqp
            - pkg: github.com/cairnmq/cairnmq/internal/front/poll
            - pkg: github.com/cairnmq/cairnmq/internal/front/mqtt
            - pkg: github.com/cairnmq/cairnmq/internal/server
            - pkg: github.com/cairnmq/cairnmq/proto
        protocols-go-through-the-broker:
          files: ["**/internal/front/amqp/*.go", "**/internal/front/mqtt/*.go", "**/internal/front/poll/*.go", "!$test"]
          deny:
            - pkg: github.com/cairnmq/cairnmq/store
        the-long-poll-knows-no-other-protocol:
          files: ["**/internal/front/poll/*.go"]
          deny:
            - pkg: github.com/cairnmq/cairnmq/internal/front/amqp
            - pkg: github.com/cairnmq/cairnmq/mgmt-ui
        the-engine-is-below-the-broker:
          files: ["**/queue/*.go", "**/store/*.go", "**/internal/schedule/*.go", "**/internal/stream/*.go", "**/internal/mailbox/*.go"]
          deny:
            - pkg: github.com/cairnmq/cairnmq/internal/front/amqp
            - pkg: github.com/cairnmq/cairnmq/internal/broker
            - pkg: github.com/cairnmq/cairnmq/exchange
        the-cluster-knows-no-messages:
          files: ["**/internal/cluster/*.go", "!$test"]
          deny:
            - pkg: github.com/cairnmq/cairnmq/internal/broker
            - pkg: github.com/cairnmq/cairnmq/internal/base/message
        routing-is-pure:
          files: ["**/binding/*.go", "**/exchange/*.go", "**/dlx/*.go"]
          deny:
            - pkg: github.com/cairnmq/cairnmq/internal/front/amqp
            - pkg: github.com/cairnmq/cairnmq/internal/broker
            - pkg: github.com/cairnmq/cairnmq/queue
            - pkg: github.com/cairnmq/cairnmq/store
        tests-are-black-box:
          files: ["**/tests/**/*.go"]
          deny:
            - pkg: github.com/cairnmq/cairnmq/internal
  exclusions:
    rules:
      # The harness is test code, whose names are exported only to reach the other folders.
      - path: ^tests/harness/
        text: "^exported: exported .* should have comment"

formatters:
  enable: [gofmt]

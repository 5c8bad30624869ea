FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
# With .git, from which the binary learns its version.
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /cairnmq ./cmd/cairnmq && mkdir /empty

FROM scratch
COPY --from=build /cairnmq /usr/bin/cairnmq
# For a provider of tokens, and for shovels over TLS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /empty /data
COPY --from=build --chown=65532:65532 /empty /tmp
USER 65532:65532
ENV PATH=/usr/bin CAIRNMQ_DATA_DIR=/data CAIRNMQ_AMQP=:5672 CAIRNMQ_HTTP=:15672 CAIRNMQ_MQTT=:1883
VOLUME /data
EXPOSE 5672 15672 1883
HEALTHCHECK --interval=10s --start-period=1m CMD ["/usr/bin/cairnmq", "health"]
ENTRYPOINT ["/usr/bin/cairnmq"]
CMD ["serve"]

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
      -ldflags "-s -w -X github.com/amqd/amqd/internal/release.version=$VERSION" -o /out/amqd ./cmd/amqd \
    && packaging/notices.sh >/out/THIRD-PARTY.txt \
    && mkdir /out/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/amqd /usr/bin/
COPY --from=build /src/LICENSE /out/THIRD-PARTY.txt /usr/share/doc/amqd/
COPY --from=build --chown=65532:65532 /out/data /data
COPY packaging/image/amqd.yaml /etc/amqd/
# The listeners are in the file, since variables would open them beside those of a file that replaces it.
ENV AMQD_CONFIG=/etc/amqd/amqd.yaml AMQD_DATA=/data
USER 65532:65532
WORKDIR /etc/amqd
VOLUME /data
EXPOSE 61616 61613 8161
ENTRYPOINT ["/usr/bin/amqd"]
CMD ["serve"]

# `make image` builds the same image with no Docker engine.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
# This copies .git too, because Go stamps the version from it.
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags='-s -w' -o /out/ ./cmd/...
# Every cloud runs the agent for amd64.
RUN [ "$TARGETARCH" = amd64 ] || CGO_ENABLED=0 GOOS=linux GOARCH=amd64 go build -trimpath -ldflags='-s -w' -o /out/nebula-agent-amd64 ./cmd/nebula-agent

# The programs need no base image: they are static, and nebula has the time zones and the CA roots in it.
FROM scratch
COPY --from=build /out/ /usr/bin/
USER 65532:65532
ENV PATH=/usr/bin
ENTRYPOINT ["nebula"]

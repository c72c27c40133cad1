# Build from the repository's root, since the controller uses the library beside it:
#
#   docker build -f examples/controller/Dockerfile -t flowsched-controller:dev .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
COPY examples/controller/go.mod examples/controller/go.sum examples/controller/
RUN go -C examples/controller mod download
COPY . .
RUN CGO_ENABLED=0 go -C examples/controller build -trimpath -buildvcs=false -ldflags=-s -o /controller .

FROM scratch
COPY --from=build /controller /controller
USER 65532:65532
ENTRYPOINT ["/controller"]

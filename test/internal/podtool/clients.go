package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/gorilla/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
)

const clientTimeout = 20 * time.Second

// load sends requests to a model server until its standard input ends, and never tries one again.
// It prints a line for each: the Pod that answered, or the failure.
func load(address string) {
	const workers = 4
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for ctx.Err() == nil {
				pod, err := complete(address)
				if err != nil {
					fmt.Println("failed:", time.Now().Format(time.StampMilli), err)
					time.Sleep(100 * time.Millisecond)
					continue
				}
				fmt.Println(pod)
			}
		})
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	stop()
	running.Wait()
}

// complete makes one request, on a connection of its own.
func complete(address string) (pod string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), clientTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+"/v1/completions", strings.NewReader("{}"))
	if err != nil {
		return "", err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var answer struct{ ID string }
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer.ID, err
}

// tryProtocols prints what a model server answers in each of its other protocols.
func tryProtocols(address string) {
	for _, try := range []func(context.Context, string) (string, error){tryWebSocket, tryGRPC, tryHalfClose} {
		ctx, cancel := context.WithTimeout(context.Background(), clientTimeout)
		answer, err := try(ctx, address)
		cancel()
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(answer)
	}
}

func tryWebSocket(ctx context.Context, address string) (string, error) {
	socket, _, err := websocket.DefaultDialer.DialContext(ctx, "ws://"+address+"/socket", nil) //nolint:bodyclose // The socket has the connection.
	if err != nil {
		return "", err
	}
	defer socket.Close()
	if err := socket.WriteMessage(websocket.TextMessage, []byte("hello")); err != nil {
		return "", err
	}
	_, message, err := socket.ReadMessage()
	return "WebSocket: " + string(message), err
}

// tryGRPC makes a call that streams.
func tryGRPC(ctx context.Context, address string) (string, error) {
	connection, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return "", err
	}
	defer connection.Close()
	stream, err := healthv1.NewHealthClient(connection).Watch(ctx, &healthv1.HealthCheckRequest{})
	if err != nil {
		return "", err
	}
	answer, err := stream.Recv()
	return "gRPC: " + answer.GetStatus().String(), err
}

func tryHalfClose(ctx context.Context, address string) (string, error) {
	connection, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return "", err
	}
	defer connection.Close()
	_, writeErr := io.WriteString(connection, "GET /count HTTP/1.1\r\nHost: model\r\n\r\n"+strings.Repeat("x", 1_000_000))
	closeErr := connection.(*net.TCPConn).CloseWrite()
	count, readErr := io.ReadAll(connection)
	return "half-closed: " + string(count), errors.Join(writeErr, closeErr, readErr)
}

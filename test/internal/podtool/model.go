package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/gorilla/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
)

// unreadyFile fails the model server's health check for as long as it exists.
const unreadyFile = "/tmp/unready"

// serveModel imitates `vllm serve MODEL --port PORT`, and speaks some more protocols on that port.
// At SIGTERM it stops listening at once, as most servers do, and finishes the requests that it has.
func serveModel(args []string) {
	portAt := slices.Index(args, "--port") + 1
	if len(args) < 2 || args[0] != "serve" || portAt == 0 || portAt == len(args) {
		log.Fatal("usage: vllm serve MODEL --port PORT")
	}
	checks := grpc.NewServer()
	healthv1.RegisterHealthServer(checks, health.NewServer())

	routes := http.NewServeMux()
	routes.HandleFunc("GET /health", answerHealth)
	routes.Handle("POST /v1/completions", completions(args[1]))
	routes.HandleFunc("GET /slow", answerSlowly)
	routes.HandleFunc("GET /socket", echoMessages)
	routes.HandleFunc("GET /count", countUntilClosed)
	routes.Handle("/grpc.health.v1.Health/", checks)
	server := &http.Server{Addr: ":" + args[portAt], Handler: routes, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)

	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	go func() {
		if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
			log.Fatal(err)
		}
	}()
	<-terminated.Done()
	fmt.Println("shutting down")
	_ = server.Shutdown(context.Background())
}

func answerHealth(w http.ResponseWriter, _ *http.Request) {
	if _, err := os.Stat(unreadyFile); err == nil {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

// completions answers with the name of the Pod for its id.
func completions(model string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Model string }
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil || request.Model != "" && request.Model != model {
			http.Error(w, "no such model", http.StatusNotFound)
			return
		}
		time.Sleep(50 * time.Millisecond)
		_ = json.NewEncoder(w).Encode(map[string]string{"object": "text_completion", "model": model, "id": os.Getenv("HOSTNAME")})
	}
}

// answerSlowly prints a line a second, for longer than a deleted Pod is left alone.
func answerSlowly(w http.ResponseWriter, _ *http.Request) {
	for second := range 10 {
		fmt.Fprintln(w, "token", second)
		_ = http.NewResponseController(w).Flush()
		time.Sleep(time.Second)
	}
	fmt.Fprintln(w, "done")
}

func echoMessages(w http.ResponseWriter, r *http.Request) {
	socket, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer socket.Close()
	for {
		kind, message, err := socket.ReadMessage()
		if err != nil || socket.WriteMessage(kind, message) != nil {
			return
		}
	}
}

// countUntilClosed answers with the number of bytes after the request, once the client has closed its half.
func countUntilClosed(w http.ResponseWriter, _ *http.Request) {
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	count, _ := io.Copy(io.Discard, buffered)
	fmt.Fprint(client, count)
}

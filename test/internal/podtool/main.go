// Podtool is the servers, the clients and the setuid program that busybox lacks, for the Pods of the tests.
package main

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"k8s.io/client-go/util/cert"
)

func main() {
	switch {
	case filepath.Base(os.Args[0]) == "vllm":
		serveModel(os.Args[1:])
	case len(os.Args) == 2 && os.Args[1] == "euid":
		fmt.Println("euid", os.Geteuid())
	case len(os.Args) == 3 && os.Args[1] == "load":
		load(os.Args[2])
	case len(os.Args) == 3 && os.Args[1] == "protocols":
		tryProtocols(os.Args[2])
	default:
		serve()
	}
}

func serve() {
	servers := map[string]func(net.Listener) error{"grpc": serveHealth, "https": serveTLS, "count": serveCount, "zeros": serveZeros}
	if len(os.Args) != 3 || servers[os.Args[1]] == nil {
		log.Fatal("usage: podtool grpc|https|count|zeros PORT, podtool load|protocols ADDRESS, or podtool euid")
	}
	listener, err := net.Listen("tcp", ":"+os.Args[2]) //nolint:noctx // The server lasts as long as the process.
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("listening")
	log.Fatal(servers[os.Args[1]](listener))
}

// serveHealth has one service that serves, and one that does not.
func serveHealth(listener net.Listener) error {
	checks := health.NewServer()
	checks.SetServingStatus("model", healthv1.HealthCheckResponse_SERVING)
	checks.SetServingStatus("loading", healthv1.HealthCheckResponse_NOT_SERVING)
	server := grpc.NewServer()
	healthv1.RegisterHealthServer(server, checks)
	return server.Serve(listener)
}

// serveTLS passes only a request with the right host, query and header, and only after a redirect.
func serveTLS(listener net.Listener) error {
	chain, key, err := cert.GenerateSelfSignedCertKey("nobody.invalid", nil, nil)
	if err != nil {
		return err
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.Handle("/old", http.RedirectHandler("/health?deep=1", http.StatusFound))
	routes.HandleFunc("/health", func(w http.ResponseWriter, r *http.Request) {
		if r.Host != "model.invalid" || r.URL.RawQuery != "deep=1" || r.Header.Get("X-Token") != "yes" {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	return http.Serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{certificate}}), routes)
}

// serveCount answers with the number of bytes that it got, once the client has closed its half.
func serveCount(listener net.Listener) error {
	return serveEach(listener, func(client net.Conn) {
		count, _ := io.Copy(io.Discard, client)
		fmt.Fprint(client, count)
	})
}

// serveZeros sends for as long as the client reads.
func serveZeros(listener net.Listener) error {
	zeros := make([]byte, 1<<20)
	return serveEach(listener, func(client net.Conn) {
		for {
			if _, err := client.Write(zeros); err != nil {
				fmt.Println("a client has gone")
				return
			}
		}
	})
}

func serveEach(listener net.Listener, serve func(net.Conn)) error {
	for {
		client, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer client.Close()
			serve(client)
		}()
	}
}

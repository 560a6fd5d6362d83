package stack

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
)

// Get returns the body of a page. Any status but 200 is an error.
func Get(ctx context.Context, client *http.Client, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	return send(client, request)
}

func send(client *http.Client, request *http.Request) (string, error) {
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()

	body, err := io.ReadAll(response.Body)
	if err != nil {
		return string(body), err
	}
	if response.StatusCode != http.StatusOK {
		return string(body), fmt.Errorf("%s %s: %s: %s", request.Method, request.URL, response.Status, body)
	}
	return string(body), nil
}

// Insecure returns a client that checks no certificate, like a kubelet's probe.
func Insecure() *http.Client {
	return &http.Client{Transport: &http.Transport{
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true},
		DisableKeepAlives: true,
	}}
}

// answers returns a check that passes when the URL answers 200.
func answers(client *http.Client, url string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := Get(ctx, client, url)
		return err
	}
}

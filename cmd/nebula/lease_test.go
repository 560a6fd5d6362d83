package main

import (
	"context"
	"strings"
	"testing"
)

func TestALostLeaseDoesNotWaitForTheManagersShutdown(t *testing.T) {
	term, loseLease := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	err := workDuring(t.Context(), term, func(ctx context.Context) error {
		loseLease()
		<-ctx.Done()
		close(stopped)
		// This shutdown takes until the test has ended.
		<-t.Context().Done()
		return nil
	})
	if err == nil || !strings.Contains(err.Error(), "the lease was lost") {
		t.Errorf("the error is %v", err)
	}
	<-stopped
}
